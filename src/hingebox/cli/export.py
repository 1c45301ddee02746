"""``hingebox export``."""

import re
from pathlib import Path
from typing import Any

import click

from hingebox.cli import console
from hingebox.cli.options import (
    PATH,
    check_selection_usage,
    levels_option,
    overwrite_option,
    selection_options,
    weights_option,
)


def _size(ctx: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,5})\s*[x×]\s*([1-9]\d{0,5})\s*", text.lower())):
        raise click.BadParameter("give a width and a height in pixels, such as 640x480")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("model", type=PATH)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE.onnx",
    type=click.Path(path_type=Path),
    help="The file to write.",
)
@click.option(
    "--size",
    default="640x480",
    show_default=True,
    metavar="WxH",
    callback=_size,
    help="The size of the images that it will take.",
)
@selection_options
@weights_option
@levels_option
@overwrite_option
def export(
    model: str, output: Path, size: tuple[int, int], weights: str | None, overwrite: bool, **selection: Any
) -> None:
    """Write a detector as one ONNX file, from the image to the final boxes, that runs without Python."""
    check_selection_usage(selection)

    import hingebox as hb
    from hingebox.report.saving import check_places

    detector = hb.load(model, weights=weights)
    network = [Path(weights), *Path(weights).rglob("*")] if weights else []
    check_places([output], [model, *map(str, network)], overwrite)
    hb.export_onnx(detector, output, size, **selection)
    console.note(
        f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB), for images of {size[0]}x{size[1]} pixels."
    )
