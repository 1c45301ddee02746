"""``hingebox show``."""

from pathlib import Path

import click

from hingebox.cli import console
from hingebox.cli.options import PATH, classes_option, overwrite_option


@click.command()
@click.argument("model", type=PATH)
@click.option(
    "-o", "--output", type=PATH, metavar="FILE.png", help="Default: the model's name with .png, here."
)
@classes_option
@overwrite_option
def show(model: str, output: str | None, classes: list[str] | None, overwrite: bool) -> None:
    """Describe a model, and draw its filters, the layout of its parts, and what moving them costs."""
    from hingebox.detector.loading import read_detector
    from hingebox.report.saving import PICTURE_SUFFIXES, check_places, save_picture
    from hingebox.report.tables import detector_rows

    path = Path(output or f"{Path(model).stem}.png")
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise click.UsageError("-o takes a .png or .jpg file")
    detector, _ = read_detector(model)
    console.say_table(detector_rows(detector))
    check_places([path], [model], overwrite)
    save_picture(detector.draw_filters(classes), path)
    console.note(f"Wrote {path}.")
