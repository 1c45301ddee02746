"""``hingebox train``."""

import time
from contextlib import suppress
from dataclasses import Field, fields
from itertools import count
from pathlib import Path
from typing import Any

import click

from hingebox.cli import console
from hingebox.cli.options import (
    PATH,
    Command,
    classes_option,
    data_options,
    device_option,
    read_validation_data,
    scheduler_option,
    threads_option,
)
from hingebox.errors import HingeboxError
from hingebox.training.methods import METHODS, value_type

_RATE = click.FloatRange(0, 1, min_open=True)


def method_flags(command: Command) -> Command:
    """A flag for each option of any method. One left out is ``None``, so the method's own default stands."""
    users: dict[str, dict[str, Field[Any]]] = {}
    for name, method in METHODS.items():
        for option in fields(method.options):
            users.setdefault(option.name, {})[name] = option
    for name, by_method in reversed(users.items()):
        option, flag = next(iter(by_method.values())), "--" + name.replace("_", "-")
        kind, choices = value_type(option), option.metadata.get("choices")
        only = "" if len(by_method) == len(METHODS) else f" [{', '.join(by_method)}]"
        flags = [f"{flag}/--no-{flag[2:]}"] if kind is bool else ["-C", flag] if name == "C" else [flag]
        kind = click.Choice(choices) if choices else kind
        command = click.option(*flags, name, type=kind, default=None, help=option.metadata["help"] + only)(
            command
        )
    return command


def _destination(output: str | None) -> str:
    """A mistyped or missing ``-o`` must not cost the user a label file or an earlier model."""
    from hingebox.detector.model_file import is_replaceable

    if output is None:
        names = (f"model{f'-{number}' if number > 1 else ''}.safetensors" for number in count(1))
        return next(name for name in names if not Path(name).exists())
    path = Path(output)
    if path.is_file() and not is_replaceable(path):
        raise HingeboxError(f"{path} exists and is not a hingebox model; choose another name for -o")
    return output


def _changed_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


@click.command()
@click.argument("paths", type=PATH, metavar="DATA...", nargs=-1)
@click.option(
    "-o", "--output", type=PATH, metavar="MODEL", help="Default: model.safetensors, numbered if that exists."
)
@click.option("--method", type=click.Choice(list(METHODS)), help="Default: parts, or pooled with a network.")
@click.option(
    "--features",
    type=PATH,
    metavar="NAME",
    help="hog, words, or a pretrained network: dinov2 (the most accurate), resnet18 (faster), or the path of "
    "their weights or of an ONNX file. Default: the method's own.",
)
@device_option
@classes_option
@click.option("--val", type=PATH, metavar="DATA", help="Validate on this set instead of on held-out images.")
@click.option("--no-val", is_flag=True, help="Skip validation, and use the fallback settings.")
@click.option(
    "--negatives", type=PATH, metavar="DIR", multiple=True, help="A folder of images with no objects."
)
@click.option(
    "--crops", type=PATH, metavar="DIR", multiple=True, help="A folder of images that are each one object."
)
@data_options
@click.option("--seed", type=click.IntRange(min=0), default=0, help="One seed gives one model.")
@click.option("--memory", metavar="SIZE", default="2GB", show_default=True, help="A cap on the caches.")
@click.option(
    "--time-limit", metavar="TIME", help="Stop after this long, such as 5m, with the best model so far."
)
@click.option(
    "--resume", is_flag=True, help="Go on from the checkpoint that an interrupted run left beside MODEL."
)
@scheduler_option
@threads_option
@click.option(
    "--context", is_flag=True, help="Rescore detections by the other classes in the image, and by place."
)
@click.option("--threshold", type=float, help="The default threshold to store.")
@click.option("--precision", type=_RATE, help="Store the threshold that gives this held-out precision.")
@click.option("--recall", type=_RATE, help="Store the threshold that gives this held-out recall.")
@click.option(
    "--overlap", type=click.FloatRange(0, 1), help="The IoU above which the weaker of two detections goes."
)
@click.option("--exclusive/--no-exclusive", default=None, help="Whether one object gets only one label.")
@method_flags
def train(
    paths: tuple[str, ...],
    output: str | None,
    classes: list[str] | None,
    val: str | None,
    no_val: bool,
    negatives: tuple[str, ...],
    crops: tuple[str, ...],
    split: str | None,
    images: str | None,
    format: str | None,
    page: int | None,
    **settings: Any,
) -> None:
    """Train a detector on labelled images. Whatever you leave out is chosen from the data, and printed."""
    from hingebox.data.checking import short_report
    from hingebox.data.problems import files_failed
    from hingebox.data.reading import read_training_data
    from hingebox.data.writing import refuse_inputs
    from hingebox.storage import check_writable
    from hingebox.training.train import train as train_detector

    if val and no_val:
        raise click.UsageError("give either --val or --no-val")
    if sum(settings[name] is not None for name in ("threshold", "precision", "recall")) > 1:
        raise click.UsageError("give only one of --threshold, --precision and --recall")
    start = time.monotonic()
    output = _destination(output)
    check_writable(output)
    checkpoint = Path(f"{output}.checkpoint")
    earlier = _changed_at(checkpoint)
    data = read_training_data(paths, split, images, format, page, negatives, crops, console.note)
    refuse_inputs([output], [*map(str, data.images), *paths, *filter(None, [val])])
    contents, *problems = short_report(data)
    console.note(contents)
    for problem in problems:
        console.warn(problem)
    held_out = read_validation_data(val, images, format, page) if val else not no_val
    with console.terminal_progress() as progress:
        detector = train_detector(
            data, classes=classes, val=held_out, checkpoint=checkpoint, progress=progress, **settings
        )
    detector.save(output)
    # A checkpoint stays if it holds work that this model does not.
    untouched = _changed_at(checkpoint) == earlier and not settings["resume"]
    if detector.training.get("cut_short") and checkpoint.exists():
        console.note(f"Kept {checkpoint}; -o {output} --resume goes on from it.")
    elif not untouched:
        with suppress(OSError):
            checkpoint.unlink()
    console.note(f"Wrote {output} in {time.monotonic() - start:.0f} s.")
    if files_failed(data.problems) or detector.training["images"] < len(data):
        raise click.exceptions.Exit(1)
