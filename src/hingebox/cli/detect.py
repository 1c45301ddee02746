"""``hingebox detect``."""

import sys
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hingebox.cli import console
from hingebox.cli.options import (
    PATH,
    WRITABLE_FORMATS,
    check_selection_usage,
    device_option,
    fast_option,
    levels_option,
    overwrite_option,
    page_option,
    scheduler_option,
    selection_options,
    threads_option,
    weights_option,
)

if TYPE_CHECKING:
    from hingebox.detector.streaming import Result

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
@click.argument("model", type=PATH)
@click.argument("sources", type=PATH, metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=PATH, metavar="OUT", help="A file or folder. Default: CSV on standard output."
)
@click.option(
    "--to",
    type=click.Choice(WRITABLE_FORMATS, case_sensitive=False),
    help="The format of OUT. Default: csv for a .csv file, coco for a .json file.",
)
@selection_options
@click.option("--count", is_flag=True, help="Write how many of each class each image has, instead of boxes.")
@fast_option
@levels_option
@click.option(
    "--region", callback=_region, metavar="X0,Y0,X1,Y1", help="Search this part of each image only."
)
@click.option(
    "--draw", type=PATH, metavar="DIR", help="Save each image or video here with its detections drawn."
)
@page_option
@overwrite_option
@threads_option
@scheduler_option
@device_option
@weights_option
def detect(
    model: str,
    sources: tuple[str, ...],
    output: str | None,
    to: str | None,
    draw: str | None,
    count: bool,
    overwrite: bool,
    threads: int | None,
    executor: str | None,
    device: str | None,
    weights: str | None,
    **search: Any,
) -> None:
    """Find objects in images, videos, folders and patterns such as 'photos/**/*.jpg'.

    A file that cannot be read is reported, the rest are written, and the exit status is 1.
    """
    output = None if output == "-" else output
    format = _output_format(output, to)
    if count and format != "csv":
        raise click.UsageError("--count writes CSV")
    check_selection_usage(search)

    from hingebox import load
    from hingebox.cli.detections import Destination
    from hingebox.data.sources import find_sources
    from hingebox.data.writing import relative_names
    from hingebox.detector.streaming import Result, check_options, detect_each

    files, absent = find_sources(sources, skipping=draw)
    if not files:
        for message in absent.values():
            console.error(message)
        raise SystemExit(1)
    detector, names = (
        load(model, device=device, weights=weights),
        dict(zip(files, relative_names(files), strict=True)),
    )
    destination = Destination(output, format, names, detector.classes, model, overwrite)
    check_options(detector, files, search)
    results = detect_each(detector, files, search, threads, executor)
    if draw:
        from hingebox.cli.drawings import Drawings

        results = Drawings(draw, names, detector, search["page"], overwrite).saving(results, threads)
    missing = [Result(source, None, message) for source, message in absent.items()]
    failures: list[str] = []
    # Rows on the same terminal would tear the bar, and show progress themselves.
    bar = bool(output) or not sys.stdout.isatty()
    # Closing them at once removes a half-written video after Ctrl-C.
    with closing(results), closing(_reported(chain(missing, results), files, failures, bar)) as found:
        (destination.write_counts if count else destination.write)(found)
    if failures:
        raise SystemExit(1)


def _reported(
    results: Iterable["Result"], files: list[str], failures: list[str], bar: bool
) -> Generator["Result", None, None]:
    from hingebox.data.video import frame_count, is_video

    with console.terminal_progress(bar) as progress:
        progress.expect(sum(frame_count(file) if is_video(file) else 1 for file in files))
        for result in results:
            progress.advance("detecting")
            if result.error:
                failures.append(result.source)
                console.error(result.error)
            yield result


def _output_format(output: str | None, to: str | None) -> str:
    if output is None:
        if to not in (None, "csv"):
            raise click.UsageError(f"--to {to} needs -o OUT")
        return "csv"
    if format := to or _FORMAT_OF_SUFFIX.get(Path(output).suffix.lower()):
        return format
    raise click.UsageError(f"say which format {output} should have, with --to")
