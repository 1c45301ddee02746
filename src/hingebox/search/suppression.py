"""Greedy non-maximum suppression."""

from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array, area, sides
from hingebox.jit import kernel

LEAST_VOTING_OVERLAP = 0.4
SAME_OBJECT = 0.55
"""The IoU from which boxes of two classes are taken to claim one object."""
BACKGROUND_SCORE = -1.1
"""Training holds background just under the margin at −1."""


@dataclass(frozen=True)
class Suppression:
    """When a kept box of class ``i`` removes a weaker one of class ``j``. A limit of 1 never does."""

    overlap: Array
    """``[i, j]``: their intersection over union is above this."""
    cover: Array
    """``[i, j]``: or their intersection is above this share of the weaker box."""
    voting: float = 0.0
    """A removed box of the same class pulls the kept one's edges towards its own, if it falls short of the
    kept one's score by less than this share of that score's height above the background."""

    def vote_range(self, scores: Array) -> Array:
        """How far below each kept score its voters reach."""
        return self.voting * np.maximum(scores - BACKGROUND_SCORE, 0.1)

    def keep(self, xyxy: Array, classes: Array) -> Array:
        """Which boxes survive. They must come best first."""
        return self.removers(xyxy, classes) == np.arange(len(xyxy))

    def merge(self, xyxy: Array, classes: Array, scores: Array, removers: Array) -> tuple[Array, Array]:
        """The rows that survive, and their boxes after the votes, which fall between the search's steps."""
        kept = np.flatnonzero(removers == np.arange(len(xyxy)))
        if not self.voting:
            return kept, xyxy[kept]
        votes = self.vote_range(scores[removers]) - (scores[removers] - scores)
        voters = np.flatnonzero((votes > 0) & (classes[removers] == classes))
        own, winners = xyxy[voters], removers[voters]
        shared = area(
            np.hstack([np.maximum(own, xyxy[winners])[:, :2], np.minimum(own, xyxy[winners])[:, 2:]])
        )
        near = shared >= LEAST_VOTING_OVERLAP * (area(own) + area(xyxy[winners]) - shared)
        weights = near * votes[voters]
        sums = np.array([np.bincount(winners, weights * column, len(xyxy))[kept] for column in (*own.T, 1)])
        return kept, (sums[:4] / sums[4]).T

    def removers(self, xyxy: Array, classes: Array) -> Array:
        """For each box, the row that removes it, or else its own."""
        xyxy, removers = np.ascontiguousarray(xyxy, float), np.arange(len(xyxy))
        if len(xyxy):
            # Kept boxes are filed in a grid of bins about one box wide, so each box meets only its neighbours.
            corners = xyxy - np.tile(xyxy[:, :2].min(axis=0), 2)
            side = max(np.sqrt(area(xyxy).mean()), corners.max() / np.sqrt(4 * len(xyxy)), 1e-9)
            bins = np.maximum(corners / side, 0).astype(np.int64)
            entries = np.empty((int((sides(bins) + 1).prod(axis=1).sum()), 2), np.int64)
            heads = np.full((bins[:, 3].max() + 1, bins[:, 2].max() + 1), -1)
            _suppress(
                xyxy, classes.astype(np.int64), bins, self.overlap, self.cover, heads, entries, removers
            )
        return removers


def keep_distinct(xyxy: Array, overlap: float, cover: float = 1.0) -> Array:
    """Which boxes of one class, best first, survive."""
    return Suppression(np.full((1, 1), overlap), np.full((1, 1), cover)).keep(xyxy, np.zeros(len(xyxy), int))


@kernel
def _suppress(
    boxes: Array,
    classes: Array,
    bins: Array,
    overlap: Array,
    cover: Array,
    heads: Array,
    entries: Array,
    removers: Array,
) -> None:
    """``heads`` and ``entries`` make a linked list of kept rows for each bin."""
    filed = 0
    for row in range(len(boxes)):
        x0, y0, x1, y1 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        own = (x1 - x0) * (y1 - y0)
        for y in range(bins[row, 1], bins[row, 3] + 1):
            for x in range(bins[row, 0], bins[row, 2] + 1):
                entry = heads[y, x]
                while entry >= 0:
                    kept, entry = entries[entry, 0], entries[entry, 1]
                    left, top, right, bottom = boxes[kept, 0], boxes[kept, 1], boxes[kept, 2], boxes[kept, 3]
                    shared = max(min(x1, right) - max(x0, left), 0.0) * max(
                        min(y1, bottom) - max(y0, top), 0.0
                    )
                    union, pair = (
                        own + (right - left) * (bottom - top) - shared,
                        (classes[kept], classes[row]),
                    )
                    if shared > overlap[pair] * union + 1e-9 or shared > cover[pair] * own + 1e-9:
                        removers[row] = min(removers[row], kept)
        if removers[row] == row:
            for y in range(bins[row, 1], bins[row, 3] + 1):
                for x in range(bins[row, 0], bins[row, 2] + 1):
                    entries[filed, 0], entries[filed, 1], heads[y, x] = row, heads[y, x], filed
                    filed += 1


def best_of(indices: Array, scores: Array, count: int) -> Array:
    return (
        indices if len(indices) <= count else indices[np.argpartition(-scores.flat[indices], count)[:count]]
    )
