"""Cutting a long axis into pieces that overlap."""

from itertools import pairwise
from typing import NamedTuple


class Cut(NamedTuple):
    whole: range
    """The cells that a piece reads."""
    core: range
    """Those that it answers for. The cores of an axis do not overlap."""

    @property
    def inner(self) -> slice:
        """The core, counted from the piece's first cell."""
        return slice(self.core.start - self.whole.start, self.core.stop - self.whole.start)


def cuts(cells: int, most: int, margin: int, multiple: int = 1) -> list[Cut]:
    """The fewest pieces of about ``most`` cells at most. With ``margin``, they start at multiples of ``multiple``."""
    count = 1 if cells <= most else -(-(cells - 2 * margin) // (most - 2 * margin))
    seams = [(margin + (cells - 2 * margin) * k // count) // multiple * multiple for k in range(1, count)]
    return [
        Cut(range(max(start - margin, 0), min(stop + margin, cells)), range(start, stop))
        for start, stop in pairwise([0, *seams, cells])
    ]
