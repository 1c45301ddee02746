"""The first guesses: every window of a set of shapes, scored at once by matrix products on the class maps."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.pooled.algebra import NUMPY, Values
from hingebox.methods.pooled.sheet import MAPS, Sheet

EDGES = np.array([-0.3, 0, 1 / 3, 2 / 3, 1, 1.3], np.float32)
"""Where a window's bins meet, as shares of its side: three within it, and one of context at either end."""
BINS = len(EDGES) - 1
_CHANNELS = 16
"""Network channels that windows are scored on, beside the maps."""
WINDOW_FEATURES = BINS * BINS * (2 * MAPS + _CHANNELS) + 2
_LENGTH_STEP = 2**0.45
_SHORTEST = 0.9
_OVERLAP = 0.55
_LEAST_SCORE = 0.08
_CELLS_A_WINDOW = 20
_LIKELY = 0.4
"""A window whose IoU with an object is expected to be above this is kept however many others are."""


class Spans(NamedTuple):
    """The intervals that windows cover on one axis."""

    ends: Array
    kinds: Array
    """The index of each one's length in ``lengths``."""
    lengths: Array
    pooling: Array
    """``[span, bin, cell]``: the weights that average a bin."""
    neighbours: Array
    """``[2, span]``: the span of the same length before it and after it, or else itself."""


@lru_cache(32)
def spans(cells: int, longest: float) -> Spans:
    longest = min(longest, cells)
    count = max(int(np.ceil(np.log(longest / _SHORTEST) / np.log(_LENGTH_STEP))), 0)
    lengths = np.minimum(_SHORTEST * _LENGTH_STEP ** np.arange(count + 1), cells)
    starts = []
    for length in lengths:
        step = max(2.0 ** np.round(np.log2(length / 5)), 0.5)
        starts.append(np.unique(np.minimum(np.arange(0, cells - length + step, step), cells - length)))
    kinds = np.repeat(np.arange(len(lengths)), list(map(len, starts)))
    first = np.concatenate(starts)
    edges = first[:, None] + lengths[kinds, None] * EDGES
    covered = np.diff((edges[:, :, None] - np.arange(cells)).clip(0, 1), axis=1)
    own = np.arange(len(kinds))
    beside = np.array([own - 1, own + 1]).clip(0, len(own) - 1)
    return Spans(
        np.column_stack([first, first + lengths[kinds]]).astype(np.float32),
        kinds,
        lengths,
        (covered / np.diff(edges)[:, :, None]).astype(np.float32),
        np.where(kinds[beside] == kinds, beside, own),
    )


def oddness(shapes: Array, widths: Array, heights: Array) -> Array:
    """How unlike a class's boxes these are, from 0 to 1.

    The last axis of ``shapes`` holds the mean log size, the mean log aspect, and the spread of each.
    """
    size, aspect = np.log(widths * heights) / 2, np.log(widths / heights)
    distance = ((size - shapes[..., 0]) / shapes[..., 2]) ** 2 + (
        (aspect - shapes[..., 1]) / shapes[..., 3]
    ) ** 2
    return np.asarray(distance / (distance + 8), np.float32)


def window_features(sheet: Sheet, xyxy: Array, labels: Array, shapes: Array) -> Array:
    """What `best_windows` weighs, for any boxes."""
    widths, heights = (xyxy[:, 2:] - xyxy[:, :2]).T
    across, along = xyxy[:, :1] + widths[:, None] * EDGES, xyxy[:, 1:2] + heights[:, None] * EDGES
    areas = (widths * heights)[:, None, None, None] * np.outer(np.diff(EDGES), np.diff(EDGES))[:, :, None]

    def means(grids: Array, which: Array) -> Array:
        corners = NUMPY.lattice(grids.cumsum(1).cumsum(2), which, across, along, 0)
        return np.diff(np.diff(corners, axis=0), axis=2).transpose(1, 0, 2, 3) / areas

    pooled = np.concatenate([means(sheet.maps, labels), means(_common(sheet)[None], 0 * labels)], 3)
    odd = oddness(shapes[labels], widths, heights)
    return np.column_stack([pooled.reshape(len(xyxy), WINDOW_FEATURES - 2), odd, np.ones_like(odd)])


def _common(sheet: Sheet) -> Values:
    return sheet.xp.join([sheet.maps[sheet.any_object], sheet.padded[:, :, :_CHANNELS]], 2)


def best_windows(sheet: Sheet, weights: Array, shapes: Array, sizes: Array) -> tuple[Values, Values, Values]:
    """The best distinct windows and all likely ones, with their classes and scores.

    ``sizes[class]`` is the least and greatest size to try, in cells.
    """
    xp, rows, columns = sheet.xp, sheet.rows, sheet.columns
    longest = 1 + float((sizes[:, 1] * np.exp((abs(shapes[:, 1]) + 2 * shapes[:, 3]) / 2)).max())
    down, across = spans(rows, np.ceil(longest)), spans(columns, np.ceil(longest))
    filters = weights[:-2].reshape(BINS * BINS, -1).T
    common = _common(sheet)[1:-1, 1:-1].reshape(rows * columns, -1) @ filters[MAPS:]
    widths, heights = np.meshgrid(across.lengths, down.lengths)
    size, by_class = np.sqrt(widths * heights), []
    for label, (least, greatest) in enumerate(sizes):
        responses = sheet.maps[label, 1:-1, 1:-1].reshape(-1, MAPS) @ filters[:MAPS] + common
        responses = (
            responses.reshape(rows, columns, BINS, BINS).transpose(2, 0, 3, 1).reshape(BINS * rows, -1)
        )
        scores = (down.pooling.reshape(-1, BINS * rows) @ responses) @ across.pooling.reshape(
            -1, BINS * columns
        ).T
        prior = weights[-2] * oddness(shapes[label], widths, heights) + weights[-1]
        prior[(size * _LENGTH_STEP < least) | (size > greatest * _LENGTH_STEP)] = -9
        by_class.append(
            (scores + xp.constant(prior).take(across.kinds, axis=1).take(down.kinds, axis=0))[None]
        )
    stacked = xp.join(by_class, 0)
    best = stacked.max(0)
    # The best window always passes, so that no later step meets an empty array.
    peaks = best >= best.reshape(-1).max(0).clip(-1e9, _LEAST_SCORE)
    for axis, each in enumerate((down, across)):
        for beside in each.neighbours:
            peaks = peaks & (best + 1e-5 >= best.take(beside, axis=axis))
    places = xp.nonzero(peaks.reshape(-1))
    ys = xp.constant(down.ends).take(places // len(across.ends), axis=0)
    xs = xp.constant(across.ends).take(places % len(across.ends), axis=0)
    xyxy, scores = (
        xp.join([xs[:, :1], ys[:, :1], xs[:, 1:], ys[:, 1:]], 1),
        best.reshape(-1).take(places, axis=0),
    )
    kept = xp.distinct(xyxy, scores, _OVERLAP)
    kept = kept.take(
        xp.nonzero(
            (xp.count(kept) < 20 + rows * columns // _CELLS_A_WINDOW) | (scores.take(kept, axis=0) > _LIKELY)
        ),
        axis=0,
    )
    labels = stacked.reshape(len(sizes), -1).take(places.take(kept, axis=0), axis=1).argmax(0)
    return xyxy.take(kept, axis=0), labels, scores.take(kept, axis=0)
