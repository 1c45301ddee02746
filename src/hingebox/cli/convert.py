"""``hingebox convert``."""

import click

from hingebox.cli import console
from hingebox.cli.options import PATH, WRITABLE_FORMATS, data_options, overwrite_option, warn_of_problems


@click.command()
@click.argument("path", type=PATH, metavar="DATA")
@click.option(
    "-o",
    "--output",
    required=True,
    type=PATH,
    metavar="OUT",
    help="A folder, or a file for a one-file format.",
)
@click.option("--to", required=True, type=click.Choice(WRITABLE_FORMATS, case_sensitive=False))
@click.option("--labels-only", is_flag=True, help="Do not copy the images into OUT.")
@overwrite_option
@data_options
def convert(
    path: str,
    output: str,
    to: str,
    labels_only: bool,
    overwrite: bool,
    split: str | None,
    images: str | None,
    format: str | None,
    page: int | None,
) -> None:
    """Write a dataset in another format, with its splits, and say what that format cannot hold."""
    from hingebox.data.label_set import LabelSet
    from hingebox.data.problems import files_failed
    from hingebox.data.writing import write_dataset

    labels = LabelSet(path, images, format, page)
    data, splits = labels.read(split)
    for message in labels.notes:
        console.note(message)
    warn_of_problems(data)
    for loss in write_dataset(
        data,
        output,
        to,
        splits if split in (None, "all") and not labels.given_split else None,
        copy_images=not labels_only,
        overwrite=overwrite,
        inputs=labels.inputs,
    ):
        console.warn(loss)
    console.note(f"Wrote the labels of {len(data)} images, {sum(map(len, data.boxes))} boxes, to {output}.")
    if files_failed(data.problems):
        raise SystemExit(1)
