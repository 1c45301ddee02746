"""Box scores ``Σ g_k(h_k)`` over a box's word counts ``h``, as additive kernels give, and their bound."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.jit import inline, kernel
from hingebox.search.box_sets import Box, BoxSet, largest, smallest
from hingebox.search.cell_scores import occupied_cells

MOST_TABLE_BYTES = 4 << 30
_CHUNK = 256


class CountTables(NamedTuple):
    integrals: Array
    """``(rows + 1, columns + 1, words)``: an integral image for each word that occurs."""
    starts: Array
    """Where each word's entries begin in ``parts``."""
    parts: Array
    """``(entries, 2)``: each ``g_k`` as a rising part plus a falling part."""
    scratch: Array
    normalised: bool


class AdditiveScores:
    """A box scores ``Σ g_k(h_k)``, divided by ``√(Σ h_k)`` if ``normalised``.

    ``words`` is ``(rows, columns, depth)``: the words in each cell, padded with −1.
    ``tabulate(words, counts)`` gives ``g_k(1), …, g_k(count)`` for each word in turn, as one
    flat array; ``g_k(0)`` is 0. A box must hold at least one word.
    """

    def __init__(
        self, words: ArrayLike, tabulate: Callable[[Array, Array], Array], normalised: bool = False
    ) -> None:
        self.words = np.asarray(words)
        if self.words.ndim != 3 or self.words.dtype.kind != "i":
            raise HingeboxError(
                "words must be signed integers of shape (rows, columns, depth), "
                f"not {self.words.dtype} of shape {self.words.shape}"
            )
        self.tabulate, self.normalised = tabulate, normalised
        self.shape = self.words.shape[:2]
        self.occupied = occupied_cells(np.ascontiguousarray(self.words))

    def tables(self, window: Box, kept: Array | None) -> CountTables:
        """For the cells of ``window``; those not ``kept`` count for nothing."""
        left, top, right, bottom = window
        words = self.words[top:bottom, left:right].astype(np.int32, order="C")
        if kept is not None:
            words[~kept] = -1
        counts = np.bincount(words[words >= 0])
        present = np.flatnonzero(counts)
        slots = np.cumsum(counts > 0) - 1
        counts = counts[present]
        shape = (bottom - top + 1, right - left + 1, len(present))
        narrow = np.dtype(np.uint16 if counts.max(initial=0) < 1 << 16 else np.uint32)
        if np.prod(shape) * narrow.itemsize > MOST_TABLE_BYTES:
            raise HingeboxError(
                f"{len(present)} words on {right - left}×{bottom - top} cells need over 4 GB to search; "
                "use larger cells, fewer words or a limit on the size of boxes"
            )
        integrals = np.zeros(shape, narrow)
        _integrate(words, slots, integrals)
        values = np.ascontiguousarray(self.tabulate(present, counts), float)
        if values.shape != (counts.sum(),) or not np.isfinite(values).all():
            raise HingeboxError("tabulate must give one finite value for each count of each word")
        starts = (np.cumsum(counts + 1) - counts - 1).astype(np.uint32)
        scratch = np.empty((2, _CHUNK), np.uint32)
        return CountTables(integrals, starts, _monotone_parts(values, counts), scratch, self.normalised)


@kernel
def _integrate(words: Array, slots: Array, integrals: Array) -> None:
    along = np.zeros(integrals.shape[2], integrals.dtype)
    for y in range(words.shape[0]):
        along[:] = 0
        for x in range(words.shape[1]):
            for word in words[y, x]:
                if word >= 0:
                    along[slots[word]] += 1
            above, here = integrals[y, x + 1], integrals[y + 1, x + 1]
            for slot in range(len(along)):
                here[slot] = above[slot] + along[slot]


@kernel
def _monotone_parts(values: Array, counts: Array) -> Array:
    parts = np.zeros((len(values) + len(counts), 2))
    entry = 0
    for word in range(len(counts)):
        previous, rising = 0.0, 0.0
        for _ in range(counts[word]):
            rising += max(values[entry] - previous, 0.0)
            previous = values[entry]
            entry += 1
            parts[entry + word, 0], parts[entry + word, 1] = rising, previous - rising
    return parts


@inline
def _locate(tables: CountTables, box: Box, first: int, length: int, side: int) -> Any:
    """Note in ``scratch[side]`` the entries for a chunk of the box's counts, and return their total."""
    integrals = tables.integrals
    left, top, right, bottom = np.uintp(box[0]), np.uintp(box[1]), np.uintp(box[2]), np.uintp(box[3])
    total = np.uint32(0)
    for offset in range(length):
        slot = np.uintp(first + offset)
        count = np.uint32(
            integrals[bottom, right, slot]
            + integrals[top, left, slot]
            - integrals[bottom, left, slot]
            - integrals[top, right, slot]
        )
        tables.scratch[side, offset] = tables.starts[slot] + count
        total = np.uint32(total + count)
    return np.int64(total)


@inline
def additive_bound(boxes: BoxSet, tables: CountTables) -> float:
    """Each rising part at the largest box's count, and each falling part at the smallest box's."""
    words = len(tables.starts)
    gains, losses, most, fewest = 0.0, 0.0, 0, 0
    # Counting first and looking up afterwards lets the counting run in vector lanes.
    for first in range(0, words, _CHUNK):
        length = min(_CHUNK, words - first)
        most += _locate(tables, largest(boxes), first, length, 0)
        fewest += _locate(tables, smallest(boxes), first, length, 1)
        for offset in range(length):
            gains += tables.parts[tables.scratch[0, offset], 0]
            losses += tables.parts[tables.scratch[1, offset], 1]
    total = gains + losses
    if tables.normalised:
        total /= np.sqrt(max(fewest if total > 0 else most, 1))
    return total
