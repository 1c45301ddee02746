"""Box scores that are sums over cells, with or without a spatial pyramid, and their bound."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.jit import inline, kernel
from hingebox.search.box_sets import Box, BoxSet


class SumTables(NamedTuple):
    integrals: Array
    """``(rows + 1, columns + 1, bins, 2)``: integral images of the positive and the negative scores."""
    levels: Array


class CellScores:
    """A box scores the sum of its cells.

    ``scores`` is ``(rows, columns)``. For a spatial pyramid it is ``(rows, columns, bins)``: each
    of ``levels`` cuts the box into that many bins a side, counted in reading order, and a cell
    adds its score for the bin it falls in. A box must hold one ``occupied`` cell, if those are given.
    """

    def __init__(
        self, scores: ArrayLike, levels: Sequence[int] = (1,), occupied: ArrayLike | None = None
    ) -> None:
        grid = np.asarray(scores, dtype=float)
        self.scores = grid[..., None] if grid.ndim == 2 else grid
        self.levels = tuple(levels)
        if min(self.levels, default=0) < 1:
            raise HingeboxError(f"pyramid levels must be 1 or more bins a side, not {self.levels}")
        if self.scores.ndim != 3 or self.scores.shape[2] != bin_count(levels):
            raise HingeboxError(
                f"scores for levels {self.levels} must be (rows, columns, {bin_count(levels)}), "
                f"not {grid.shape}"
            )
        self.shape = self.scores.shape[:2]
        self.occupied = None if occupied is None else np.asarray(occupied, bool)
        if self.occupied is not None and self.occupied.shape != self.shape:
            raise HingeboxError(f"occupied must be {self.shape} as the scores are, not {self.occupied.shape}")

    def within(self, window: Box) -> Array:
        """The scores of one window's cells. A subclass may compute them only now."""
        return self.scores[window[1] : window[3], window[0] : window[2]]

    def tables(self, window: Box, kept: Array | None) -> SumTables:
        """For the cells of ``window``; those not ``kept`` count for nothing."""
        left, top, right, bottom = window
        scores = self.within(window)
        if kept is not None:
            scores = scores * kept[..., None]
        integrals = np.empty((bottom - top + 1, right - left + 1, scores.shape[2], 2))
        _integrate(np.ascontiguousarray(scores), integrals)
        if not np.isfinite(integrals[-1, -1]).all():
            raise HingeboxError("cell scores must be finite numbers")
        return SumTables(integrals, np.array(self.levels, np.int64))


def bin_count(levels: Sequence[int]) -> int:
    return sum(level * level for level in levels)


@inline
def bin_edge(start: int, end: int, step: int, level: int) -> int:
    """The cell border nearest to ``step / level`` of the way. It never falls as either end grows."""
    # The quarter keeps halves off the rounding point, where a reciprocal could go either way.
    return int(((level - step) * start + step * end + 0.25) * (1 / level) + 0.5)


@kernel
def _integrate(scores: Array, integrals: Array) -> None:
    rows, columns, bins = scores.shape
    integrals[0] = 0
    integrals[:, 0] = 0
    along = np.empty((bins, 2))
    for y in range(rows):
        if bins == 1:  # running sums in registers
            gains, losses = 0.0, 0.0
            for x in range(columns):
                gain = max(scores[y, x, 0], 0.0)
                gains += gain
                losses += scores[y, x, 0] - gain
                integrals[y + 1, x + 1, 0, 0] = integrals[y, x + 1, 0, 0] + gains
                integrals[y + 1, x + 1, 0, 1] = integrals[y, x + 1, 0, 1] + losses
            continue
        along[:] = 0
        for x in range(columns):
            for b in range(bins):
                gain = max(scores[y, x, b], 0.0)
                along[b, 0] += gain
                along[b, 1] += scores[y, x, b] - gain
                integrals[y + 1, x + 1, b, 0] = integrals[y, x + 1, b, 0] + along[b, 0]
                integrals[y + 1, x + 1, b, 1] = integrals[y, x + 1, b, 1] + along[b, 1]


@inline
def _part_sum(integrals: Array, left: int, top: int, right: int, bottom: int, b: int, sign: int) -> float:
    x0, y0, x1, y1 = np.uintp(left), np.uintp(top), np.uintp(right), np.uintp(bottom)
    at = np.uintp(b)
    return (integrals[y1, x1, at, sign] - integrals[y1, x0, at, sign]) - (
        integrals[y0, x1, at, sign] - integrals[y0, x0, at, sign]
    )


@inline
def sum_bound(boxes: BoxSet, tables: SumTables) -> float:
    """For each bin, the positive scores of its largest extent and the negative ones of its smallest."""
    left0, top0, right0, bottom0, left1, top1, right1, bottom1 = boxes
    integrals = tables.integrals
    total, b = 0.0, 0
    for index in range(len(tables.levels)):
        level = tables.levels[index]
        above0, above1 = top0, top1
        for y in range(1, level + 1):
            below0, below1 = bin_edge(top0, bottom0, y, level), bin_edge(top1, bottom1, y, level)
            before0, before1 = left0, left1
            for x in range(1, level + 1):
                after0, after1 = bin_edge(left0, right0, x, level), bin_edge(left1, right1, x, level)
                total += _part_sum(integrals, before0, above0, after1, below1, b, 0)
                total += _part_sum(
                    integrals, before1, above1, max(after0, before1), max(below0, above1), b, 1
                )
                before0, before1 = after0, after1
                b += 1
            above0, above1 = below0, below1
    return total


def point_scores(shape: tuple[int, int], cells: Array, words: Array, weights: Array) -> Array:
    """Scores for `CellScores`, from points that each add their word's row of ``(words, bins)`` weights.

    ``cells`` holds each point's ``row * columns + column``. Negative words are skipped.
    """
    scores = np.zeros((shape[0] * shape[1], weights.shape[1]))
    if len(cells) != len(words) or not _scatter(cells, words, np.ascontiguousarray(weights, float), scores):
        raise HingeboxError(f"each point needs a cell of the {shape} grid and a word below {len(weights)}")
    return scores.reshape(*shape, weights.shape[1])


@kernel
def _scatter(cells: Array, words: Array, weights: Array, scores: Array) -> bool:
    for point in range(len(words)):
        cell, word = np.uintp(cells[point]), np.uintp(words[point])
        if words[point] >= 0:
            if cell >= len(scores) or word >= len(weights):
                return False
            for b in range(weights.shape[1]):
                scores[cell, b] += weights[word, b]
    return True


@kernel
def occupied_cells(words: Array) -> Array:
    """Which cells of ``(rows, columns, depth)`` words hold one that is not negative."""
    occupied = np.zeros(words.shape[:2], np.bool_)
    for y in range(words.shape[0]):
        for x in range(words.shape[1]):
            for index in range(words.shape[2]):
                if words[y, x, index] >= 0:
                    occupied[y, x] = True
                    break
    return occupied
