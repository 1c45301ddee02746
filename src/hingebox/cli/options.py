"""Options that several commands share."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hingebox.cli import console
from hingebox.errors import HingeboxError

if TYPE_CHECKING:
    from hingebox.data.dataset import Dataset
    from hingebox.data.label_set import LabelSet

Command = TypeVar("Command", bound=Callable[..., Any])
# Spelled out so that --help need not import NumPy.
WRITABLE_FORMATS = ("voc", "coco", "yolo", "darknet", "labelme", "cvat", "imglab", "csv")
READABLE_FORMATS = (*WRITABLE_FORMATS, "pascal")

PATH = click.Path(readable=False)
"""It makes shells complete file names. Our own messages say what is wrong with a file."""

fast_option = click.option(
    "--fast", is_flag=True, help="Skip hopeless positions, or run a pooled model's DINOv2 in 8 bits."
)
device_option = click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), help="Where a pretrained network runs. Default: cpu."
)
weights_option = click.option(
    "--weights",
    type=PATH,
    metavar="PATH",
    help="The model's pretrained network, instead of the cached or published one.",
)
levels_option = click.option(
    "--levels-per-octave",
    type=click.IntRange(1, 32),
    metavar="N",
    help="Scales searched for each doubling of size; fewer is quicker. Default: the model's.",
)
scheduler_option = click.option(
    "--scheduler", "executor", metavar="ADDRESS", help="Spread the work over this Dask cluster."
)
classes_option = click.option(
    "--classes",
    metavar="A,B",
    callback=lambda _context, _parameter, text: [name.strip() for name in text.split(",")] if text else None,
    help="Only these classes.",
)
threshold_option = click.option(
    "--threshold", type=float, metavar="SCORE", help="Keep scores above this. Default: the model's."
)
confidence_option = click.option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Instead of a threshold, keep what is at least this likely to be right.",
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="Threads to use. Default: every usable core."
)
page_option = click.option(
    "--page", type=click.IntRange(min=0), metavar="N", help="The page to take from image stacks, from 0."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
overwrite_option = click.option(
    "--overwrite", "--force", is_flag=True, help="Replace files that exist. Inputs are never replaced."
)


def selection_options(command: Command) -> Command:
    """Adds ``threshold``, ``all``, ``min_confidence``, ``min_size`` and ``max_size``."""
    pixels = click.FloatRange(min=0, min_open=True)
    for option in (
        click.option("--max-size", type=pixels, metavar="PIXELS", help="The largest object."),
        click.option(
            "--min-size", type=pixels, metavar="PIXELS", help="The smallest object: the root of its area."
        ),
        confidence_option,
        click.option("--all", is_flag=True, help="Keep weak detections too, down to the model's floor."),
        threshold_option,
    ):
        command = option(command)
    return command


def check_selection_usage(options: Mapping[str, Any]) -> None:
    """For a command that has some of the `selection_options`."""
    given = [options.get("all") or None, options["threshold"], options["min_confidence"]]
    if sum(value is not None for value in given) > 1:
        raise click.UsageError(
            "give only one of --threshold, --min-confidence" + " and --all" * ("all" in options)
        )
    for name, value in options.items():
        if isinstance(value, float) and math.isnan(value):
            raise click.UsageError(f"--{name.replace('_', '-')} takes a number")
    if (options.get("min_size") or 0) > (options.get("max_size") or math.inf):
        raise click.UsageError("--min-size is above --max-size")


def data_options(command: Command) -> Command:
    """Adds the parameters ``split``, ``images``, ``format`` and ``page``."""
    formats = click.Choice(READABLE_FORMATS, case_sensitive=False)
    for option in (
        page_option,
        click.option("--format", type=formats, help="The labels' format, where a folder holds several."),
        click.option("--images", type=PATH, metavar="DIR", help="The images' folder, if they lie elsewhere."),
        click.option("--split", metavar="NAME", help="train, val, test, trainval or all."),
    ):
        command = option(command)
    return command


def read_validation_data(path: str, images: str | None, format: str | None, page: int | None) -> "Dataset":
    """The validation split of a set that has several; a test split must be pointed at."""
    from hingebox.data.label_set import LabelSet

    labels = LabelSet(path, images, format, page)
    if len(labels.splits) > 1 and "val" not in labels.splits:
        raise HingeboxError(f"{path} has no val split; give --val the file or folder of the split you mean")
    return read_labels(labels, "val" if "val" in labels.splits else None, testing=False)


def read_labels(labels: "LabelSet", split: str | None, testing: bool) -> "Dataset":
    """Read a split, printing what was chosen and what was left out."""
    from hingebox.data.reading import read_split

    data = read_split(labels, split, console.note, testing)
    warn_of_problems(data)
    return data


def warn_of_problems(data: "Dataset") -> None:
    from hingebox.data.checking import find_problems
    from hingebox.data.problems import UNREADABLE_IMAGES, summarise

    # An image that cannot be read is named when the command comes to need it.
    found = [problem for problem in find_problems(data) if problem.kind != UNREADABLE_IMAGES]
    for line in summarise(data.problems + found):
        console.warn(line)
