"""What commands print. Results go to standard output, and all else to standard error."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hingebox.progress import Progress

# A terminal would act on these if they came in a label or a file name.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _plain(text: str) -> str:
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def say(text: str = "") -> None:
    print(_plain(text), flush=True)


def note(message: str) -> None:
    # Looked up now, since a progress bar stands in for it to keep notes above itself.
    print(_plain(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"Warning: {message}")


def error(message: str) -> None:
    note(f"Error: {message}")


def say_json(value: Any) -> None:
    say(json.dumps(value, indent=2, allow_nan=False))


def say_table(rows: Sequence[Sequence[object]]) -> None:
    """The first column to the left and the rest to the right; never cut to the terminal's width."""
    from rich.cells import cell_len

    texts = [[_plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        say("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip())


class _Notes(Progress):
    def note(self, message: str) -> None:
        note(message)


class _Bar(_Notes):
    def __init__(self, display: Any) -> None:
        self._display, self._task = display, display.add_task("", total=None)
        self._total = self._done = 0.0

    def expect(self, steps: float) -> None:
        self._total += steps
        self.advance("", 0)

    def advance(self, activity: str, steps: float = 1) -> None:
        self._done += steps
        # Rich stops its clock for good once a task is complete, and more steps may yet be announced.
        total = max(self._total, self._done * 1.001) or None
        self._display.update(self._task, completed=self._done, total=total, description=activity or None)


@contextmanager
def terminal_progress(bar: bool = True) -> Iterator[Progress]:
    """Notes always print. The bar, with the time left, shows only on a terminal."""
    if not (bar and sys.stderr.isatty()):
        yield _Notes()
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("left"),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
        speed_estimate_period=120,
    ) as display:
        yield _Bar(display)
