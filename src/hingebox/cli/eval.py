"""``hingebox eval``."""

import math
from typing import TYPE_CHECKING

import click

from hingebox.cli import console
from hingebox.cli.options import data_options, json_option, read_data, threads_option

if TYPE_CHECKING:
    from hingebox.evaluation.evaluate import Evaluation, Figures


@click.command()
@click.argument("model")
@click.argument("path", metavar="DATA")
@data_options
@click.option(
    "--threshold", type=float, metavar="SCORE", help="For precision and recall. Default: the model's."
)
@click.option(
    "--max-detections", type=click.IntRange(min=1), metavar="N", help="COCO's maxDets. Default: no cap."
)
@json_option
@threads_option
def eval(
    model: str,
    path: str,
    split: str | None,
    images: str | None,
    format: str | None,
    page: int | None,
    threshold: float | None,
    max_detections: int | None,
    as_json: bool,
    threads: int | None,
) -> None:
    """Measure a detector on labelled images: by default, on DATA's test split."""
    from hingebox import evaluate, load
    from hingebox.data.problems import files_failed

    data, detector = read_data(path, split, images, format, page, testing=True), load(model)
    with console.terminal_progress() as progress:
        result = evaluate(
            detector, data, threads, threshold=threshold, max_detections=max_detections, progress=progress
        )
    if as_json:
        console.say_json(result.as_dict())
    else:
        say_evaluation(result)
    if result.unreadable or files_failed(data.problems):
        raise SystemExit(1)


def say_evaluation(result: "Evaluation") -> None:
    def row(name: str, figures: "Figures", threshold: float) -> list[object]:
        shares = (
            figures.ap50,
            figures.ap50_11point,
            figures.ap75,
            figures.coco_ap,
            figures.precision,
            figures.recall,
        )
        return [
            name,
            figures.objects,
            *(f"{v:.3f}" if math.isfinite(v) else "-" for v in (*shares, threshold)),
        ]

    header = ["class", "objects", "AP50", "11-point", "AP75", "COCO AP", "precision", "recall", "threshold"]
    rows = [row(name, figures, result.thresholds[name]) for name, figures in result.classes.items()]
    console.say_table([header, *rows, *([row("mean", result, math.nan)] if len(rows) > 1 else [])])
    absent = [name for name, figures in result.classes.items() if not figures.objects]
    console.say(
        f"{result.images} images." + (f" No objects, so not in the mean: {', '.join(absent)}." * bool(absent))
    )
