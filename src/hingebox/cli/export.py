"""``hingebox export``."""

import re
from pathlib import Path
from typing import Any

import click

from hingebox.cli import console
from hingebox.cli.options import overwrite_option
from hingebox.errors import HingeboxError


def _size(ctx: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d{0,5})\s*[x×]\s*([1-9]\d{0,5})\s*", text.lower())):
        raise click.BadParameter("give a width and a height in pixels, such as 640x480")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("model", type=click.Path())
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
@click.option("--threshold", type=float, metavar="SCORE", help="Replaces each class's own threshold.")
@click.option("--all", is_flag=True, help="Go down to the floors, to choose a threshold at run time.")
@click.option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Keep what is at least this likely to be right.",
)
@click.option("--min-size", type=float, metavar="PIXELS", help="Smallest object to find.")
@click.option("--max-size", type=float, metavar="PIXELS", help="Largest object to find.")
@overwrite_option
def export(model: str, output: Path, size: tuple[int, int], overwrite: bool, **selection: Any) -> None:
    """Write a detector as one ONNX file, from the image to the final boxes, that runs without Python."""
    import hingebox as hb

    detector = hb.load(model)
    if output.is_file():
        if Path(model).exists() and output.samefile(model):
            raise HingeboxError(f"{output} is the model itself; give -o another name")
        if not overwrite:
            raise HingeboxError(f"{output} exists; give -o another name, or add --overwrite")
    hb.export_onnx(detector, output, size, **selection)
    console.note(
        f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB), for images of {size[0]}x{size[1]} pixels."
    )
