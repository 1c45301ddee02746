"""``hingebox detect``."""

import math
import sys
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hingebox.cli import console
from hingebox.cli.options import WRITABLE_FORMATS, overwrite_option, page_option, threads_option
from hingebox.errors import HingeboxError

if TYPE_CHECKING:
    from hingebox.boxes import Boxes

_PIXELS = click.FloatRange(min=0, min_open=True)
_FORMAT_OF_SUFFIX = {".csv": "csv", ".json": "coco"}


def _region(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter("give four numbers, as in 0,0,640,480") from None
    if not (x0 < x1 and y0 < y1):
        raise click.BadParameter("give two corners, x0,y0,x1,y1, with x0 < x1 and y0 < y1")
    return [x0, y0, x1, y1]


@click.command()
@click.argument("model")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="OUT", help="A file or folder. Default: CSV on standard output.")
@click.option(
    "--to",
    type=click.Choice(WRITABLE_FORMATS, case_sensitive=False),
    help="The format of OUT. Default: csv for a .csv file, coco for a .json file.",
)
@click.option(
    "--threshold", type=float, metavar="SCORE", help="Keep scores above this. Default: the model's."
)
@click.option("--all", is_flag=True, help="Keep weak detections too, down to the model's floor.")
@click.option("--min-size", type=_PIXELS, metavar="PIXELS", help="The smallest object: the root of its area.")
@click.option("--max-size", type=_PIXELS, metavar="PIXELS", help="The largest object.")
@click.option(
    "--region", callback=_region, metavar="X0,Y0,X1,Y1", help="Search this part of each image only."
)
@click.option("--draw", metavar="DIR", help="Save each image here with its detections drawn.")
@page_option
@overwrite_option
@threads_option
def detect(
    model: str,
    sources: tuple[str, ...],
    output: str | None,
    to: str | None,
    draw: str | None,
    page: int | None,
    overwrite: bool,
    threads: int | None,
    **search: Any,
) -> None:
    """Find objects in image files, folders and patterns such as 'photos/**/*.jpg'.

    An image that cannot be read is reported, the rest are written, and the exit status is 1.
    """
    output = None if output == "-" else output
    format = _output_format(output, to)
    _check_search(**search)

    from hingebox import load
    from hingebox.cli.detections import Destination, Drawings
    from hingebox.data.images import read_image
    from hingebox.data.sources import find_images
    from hingebox.data.writing import relative_names
    from hingebox.parallel import Threads

    files, failures = find_images(sources, skipping=draw)
    for message in failures:
        console.error(message)
    if not files:
        raise SystemExit(1)
    detector, names = load(model), dict(zip(files, relative_names(files), strict=True))
    destination = Destination(output, format, names, detector.classes, model, overwrite)
    drawings = Drawings(draw, names, overwrite) if draw else None
    cores = Threads(threads).count
    workers = min(cores, len(files))

    def find(file: str) -> "Boxes | str":
        try:
            found = detector.detect(file, page=page, threads=cores // workers, **search)
            if drawings:
                drawings.save(file, read_image(file, detector.intensity, page), found)
        except HingeboxError as error:
            return str(error) if file in str(error) else f"{file}: {error}"
        return found

    def results() -> Generator[tuple[str, "Boxes"], None, None]:
        # Rows on the same terminal would tear the bar, and show progress themselves.
        with console.terminal_progress(bar=bool(output) or not sys.stdout.isatty()) as progress:
            progress.expect(len(files))
            for file, result in zip(files, Threads(workers).map(find, files), strict=True):
                progress.advance("detecting")
                if isinstance(result, str):
                    failures.append(result)
                    console.error(result)
                else:
                    yield file, result

    with closing(results()) as found:
        destination.write(found)
    if failures:
        raise SystemExit(1)


def _output_format(output: str | None, to: str | None) -> str:
    if output is None:
        if to not in (None, "csv"):
            raise click.UsageError(f"--to {to} needs -o OUT")
        return "csv"
    if format := to or _FORMAT_OF_SUFFIX.get(Path(output).suffix.lower()):
        return format
    raise click.UsageError(f"say which format {output} should have, with --to")


def _check_search(
    threshold: float | None, all: bool, min_size: float | None, max_size: float | None, region: object
) -> None:
    if all and threshold is not None:
        raise click.UsageError("give either --threshold or --all")
    if any(math.isnan(value or 0) for value in (threshold, min_size, max_size)):
        raise click.UsageError("--threshold, --min-size and --max-size take numbers")
    if min_size and max_size and min_size > max_size:
        raise click.UsageError("--min-size is above --max-size")
