"""What is wrong with a dataset, file by file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

MISSING_IMAGES = "images not found, left out"
UNREADABLE_IMAGES = "images that cannot be read"
UNREADABLE_LABELS = "label files that cannot be read"


@dataclass(frozen=True)
class Problem:
    """``kind`` is a fixed phrase that groups problems; ``detail`` is particular to ``file``."""

    kind: str
    file: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.file}: {self.detail}" if self.detail else self.file


def files_failed(problems: Iterable[Problem]) -> bool:
    return any(problem.kind in (MISSING_IMAGES, UNREADABLE_IMAGES, UNREADABLE_LABELS) for problem in problems)


def by_kind(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    kinds: dict[str, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        kinds.setdefault(problem.kind, []).append(problem)
    return kinds


def summarise(problems: Iterable[Problem]) -> list[str]:
    """One line for each kind, with its count and first few files."""
    return [f"{kind} ({len(same)}): {some_of(same, 3, '; ')}" for kind, same in by_kind(problems).items()]


def some_of(items: Sequence[object], most: int = 5, separator: str = ", ") -> str:
    rest = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join([*map(str, items[:most]), *rest])
