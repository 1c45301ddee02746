"""``hingebox eval``."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hingebox.cli import console
from hingebox.cli.options import (
    PATH,
    check_selection_usage,
    confidence_option,
    data_options,
    device_option,
    fast_option,
    json_option,
    levels_option,
    overwrite_option,
    read_labels,
    scheduler_option,
    threads_option,
    threshold_option,
    weights_option,
)

if TYPE_CHECKING:
    from hingebox.evaluation.evaluate import Evaluation


@click.command()
@click.argument("model", type=PATH)
@click.argument("path", type=PATH, metavar="DATA")
@data_options
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a page of curves and mistakes.")
@click.option(
    "--compare", "rival", type=PATH, metavar="MODEL", help="Measure this one too, and say which is better."
)
@threshold_option
@confidence_option
@click.option(
    "--max-detections", type=click.IntRange(min=1), metavar="N", help="COCO's maxDets. Default: no cap."
)
@fast_option
@levels_option
@json_option
@overwrite_option
@threads_option
@scheduler_option
@device_option
@weights_option
@click.option(
    "--compare-weights", "rival_weights", type=PATH, metavar="PATH", help="The same, for --compare."
)
def eval(
    model: str,
    path: str,
    split: str | None,
    images: str | None,
    format: str | None,
    page: int | None,
    report: str | None,
    rival: str | None,
    rival_weights: str | None,
    as_json: bool,
    overwrite: bool,
    device: str | None,
    weights: str | None,
    **settings: Any,
) -> None:
    """Measure a detector on labelled images: by default, on DATA's test split."""
    check_selection_usage(settings)
    if rival_weights and not rival:
        raise click.UsageError("--compare-weights needs --compare")

    from hingebox import compare, evaluate
    from hingebox.data.label_set import LabelSet
    from hingebox.data.problems import files_failed
    from hingebox.detector.loading import load_together
    from hingebox.report.saving import check_places
    from hingebox.report.tables import comparison_rows

    labels, models = LabelSet(path, images, format, page), [model, *filter(None, [rival])]
    data = read_labels(labels, split, testing=True)
    detectors = load_together(list(zip(models, [weights, rival_weights], strict=False)), device)
    for name, detector in zip(models, detectors, strict=True):
        if not labels.splits and detector.training.get("images") == len(data):
            console.warn(
                f"{name} was trained on {len(data)} images. If these are the same ones, the figures flatter it; "
                "`hingebox show` gives its held-out AP50. For a fair test, keep some images in a folder named test."
            )
    if report:
        check_places([Path(report)], [*models, path, *map(str, data.images)], overwrite)
    with console.terminal_progress() as progress:
        result, *others = (evaluate(each, data, progress=progress, **settings) for each in detectors)
    comparison = compare(result, *others) if others else None
    if as_json:
        more = {"other": others[0].as_dict(), "comparison": comparison.as_dict()} if comparison else {}
        console.say_json(result.as_dict() | more)
    elif comparison:
        for letter, name, each in zip("AB", models, [result, *others], strict=True):
            console.say(f"{letter}: {name}")
            say_evaluation(each)
            console.say()
        console.say_table(comparison_rows(comparison, "A", "B"))
    else:
        say_evaluation(result)
    if report:
        result.save_report(report, f"{Path(model).name} on {Path(path).resolve().name}")
        console.note(f"Wrote {report}.")
    if result.unreadable or files_failed(data.problems):
        raise SystemExit(1)


def say_evaluation(result: "Evaluation") -> None:
    from hingebox.report.tables import evaluation_rows

    console.say_table(evaluation_rows(result))
    sentences = [f"{result.images} images."]
    if math.isfinite(result.calibration_error):
        sentences.append(f"Expected calibration error {result.calibration_error:.3f}.")
    if absent := [name for name, figures in result.classes.items() if not figures.objects]:
        sentences.append(f"No objects, so not in the mean: {', '.join(absent)}.")
    console.say(" ".join(sentences))
