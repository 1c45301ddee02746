"""``hingebox check``."""

from dataclasses import asdict
from typing import Any

import click

from hingebox.cli import console
from hingebox.cli.options import PATH, data_options, json_option, threads_option


@click.command()
@click.argument("path", type=PATH, metavar="DATA")
@data_options
@json_option
@threads_option
def check(
    path: str,
    split: str | None,
    images: str | None,
    format: str | None,
    page: int | None,
    as_json: bool,
    threads: int | None,
) -> None:
    """Show a dataset's classes, splits and box sizes, and list each problem with its file.

    The exit status is 1 if a file is missing or cannot be read.
    """
    from hingebox.data.checking import describe_contents, find_copies, find_problems
    from hingebox.data.label_set import LabelSet
    from hingebox.data.problems import by_kind, files_failed

    labels = LabelSet(path, images, format, page, lenient=True)
    data, splits = labels.read(split)
    with console.terminal_progress() as progress:
        found = find_problems(data, True, threads, progress) + find_copies(data, splits, threads)
    problems, contents = by_kind(found), describe_contents(data, splits)
    if as_json:
        listed = [asdict(problem) for same in problems.values() for problem in same]
        console.say_json(
            {"format": labels.format.name, **contents, "notes": labels.notes, "problems": listed}
        )
    else:
        for message in labels.notes:
            console.say(message)
        _say_contents(labels.format.title, contents)
        for kind, same in problems.items():
            console.say("\n  ".join([f"\n{kind[0].upper()}{kind[1:]} ({len(same)}):", *map(str, same)]))
        if not problems:
            console.say("\nNo problems found.")
    if files_failed(found):
        raise SystemExit(1)


def _say_contents(title: str, contents: dict[str, Any]) -> None:
    def spread(sizes: dict[str, float] | None) -> str:
        return " / ".join(f"{size:.0f}" for size in sizes.values()) if sizes else "-"

    splits = contents["splits"]
    console.say(
        f"{title}: {contents['images']} images ({contents['background_images']} background), "
        f"{contents['boxes']} boxes\n"
    )
    if splits:
        console.say_table(
            [("split", "images", "boxes"), *((name, *row.values()) for name, row in splits.items())]
        )
        console.say()
    rows = [
        (
            name,
            row["boxes"],
            row["difficult"],
            *row["splits"].values(),
            spread(row["width"]),
            spread(row["height"]),
        )
        for name, row in contents["classes"].items()
    ]
    console.say_table([("class", "boxes", "difficult", *splits, "width min / median / max", "height"), *rows])
