"""Exact searches of sums whose cost does not depend on the scores. They finish where bounds fail.

Noise makes bounds useless, and a pyramid's many bins make them slow.
"""

from fractions import Fraction
from functools import cache

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.search.box_sets import Space, box_sum, loss_bound
from hingebox.search.cell_scores import SumTables, bin_edge

# Nanoseconds. Only their ratios matter, and only for speed.
_SPLIT, _SPLIT_A_BIN = 50, 20
_STRIP_CELL, _LOOK_UP, _CORNER = 2.0, 0.2, 4.0
_CHUNK = 256


def sweep_cost(sums: SumTables, space: Space) -> float:
    """How many sets branch and bound would split in the time that `sweep` takes."""
    rows, columns, bins, _ = sums.integrals.shape
    places = np.where(space.sizes.widths[:, 1], rows - np.arange(len(space.sizes.widths)), 0) * columns
    if _is_plain(sums, space):
        time = places.sum() * _STRIP_CELL
    else:
        edges = len(_corners(tuple(sums.levels.tolist()))[0])
        widths = space.sizes.widths[:, 1] - space.sizes.widths[:, 0] + 1
        time = (places * (widths + edges)).sum() * edges * _LOOK_UP + rows * columns * bins * _CORNER
    return float(time / (_SPLIT + bins * _SPLIT_A_BIN))


def sweep(sums: SumTables, space: Space, best: float, box: Array) -> float:
    """Improve on ``best`` and its ``box`` with every allowed box, one height at a time."""
    heights = [(height, *span) for height, span in enumerate(space.sizes.widths.tolist()) if span[1]]
    if _is_plain(sums, space):
        integral = sums.integrals[:, :, 0, 0] + sums.integrals[:, :, 0, 1]
        for sizes in heights:
            best = _sweep_strips(integral, space, *sizes, best, box)
        return best
    fractions, corners = _corners(tuple(sums.levels.tolist()))
    planes = _corner_planes(sums.integrals, corners, len(fractions))
    for sizes in heights:
        best = _sweep_places(planes, fractions, space, *sizes, best, box)
    return best


def _is_plain(sums: SumTables, space: Space) -> bool:
    return sums.integrals.shape[2] == 1 and not len(space.truth)


@cache
def _corners(levels: tuple[int, ...]) -> tuple[Array, Array]:
    """The fractions of a side at which bins have edges; and each bin's ``x0, y0, x1, y1`` among them."""
    fractions = sorted({Fraction(step, level) for level in levels for step in range(level + 1)})
    corners = [
        [fractions.index(Fraction(step, level)) for step in (x, y, x + 1, y + 1)]
        for level in levels
        for y, x in np.ndindex(level, level)
    ]
    return np.array([(each.numerator, each.denominator) for each in fractions]), np.array(corners)


@kernel
def _corner_planes(integrals: Array, corners: Array, edges: int) -> Array:
    """Bins that meet at a corner read their integral images at one place, so those add up beforehand."""
    rows, columns, bins, _ = integrals.shape
    planes = np.zeros((edges, edges, rows, columns))
    line = np.empty(columns)
    for y in range(rows):
        for b in range(bins):
            for x in range(columns):
                line[x] = integrals[y, x, b, 0] + integrals[y, x, b, 1]
            for down in range(2):
                for across in range(2):
                    plane = planes[corners[b, 1 + 2 * down], corners[b, 2 * across], y]
                    sign = 1.0 if down == across else -1.0
                    for x in range(columns):
                        plane[x] += sign * line[x]
    return planes


@kernel
def _sweep_places(
    planes: Array,
    fractions: Array,
    space: Space,
    height: int,
    narrowest: int,
    widest: int,
    best: float,
    box: Array,
) -> float:
    """Boxes of one size score a few shifted images added together, which runs in vector lanes."""
    edges, _, rows, columns = planes.shape
    count = (rows - height) * columns
    # With the height fixed, the corners on each upright edge add up too. Spare rows and columns stay zero.
    uprights = np.zeros((edges + 3, count + columns))
    for down in range(edges):
        shift = bin_edge(0, height, fractions[down, 0], fractions[down, 1])
        for across in range(edges):
            plane, upright = planes[down, across, shift:].ravel(), uprights[across]
            for place in range(count):
                upright[place] += plane[place]
    most_loss = 1.0 if len(space.truth) else 0.0
    values, earlier = np.empty(_CHUNK), np.empty(_CHUNK)
    starts, flat = np.full(edges + 3, edges * (count + columns)), uprights.ravel()
    for width in range(1, widest + 1):
        uprights[0, columns - width :: columns] = -np.inf  # such a box would leave the grid
        if width < narrowest:
            continue
        for edge in range(edges):
            starts[edge] = edge * (count + columns) + bin_edge(
                0, width, fractions[edge, 0], fractions[edge, 1]
            )
        for first in range(0, count, _CHUNK):
            length, hopeful = min(_CHUNK, count - first), 0
            for edge in range(1, edges, 4):
                values, earlier = earlier, values
                source = flat[first:] if edge == 1 else earlier
                a, b = flat[starts[edge] + first :], flat[starts[edge + 1] + first :]
                c, d = flat[starts[edge + 2] + first :], flat[starts[edge + 3] + first :]
                hopeful = 0
                for at in range(length):
                    value = source[at] + (a[at] + b[at]) + (c[at] + d[at])
                    values[at] = value
                    hopeful += value > best - most_loss
            for at in range(length if hopeful else 0):
                if values[at] > best - most_loss:
                    top, left = divmod(first + at, columns)
                    own = (left, top, left + width, top + height)
                    value = values[at] + (loss_bound(own + own, space.truth) if most_loss else 0.0)
                    if value > best and (not len(space.occupied) or box_sum(space.occupied, own) > 0):
                        best = value
                        box[0], box[1], box[2], box[3] = own
    return best


@kernel
def _sweep_strips(
    sums: Array, space: Space, height: int, narrowest: int, widest: int, best: float, box: Array
) -> float:
    """Between two rows, a right edge's best left edge is the allowed one with the least prefix sum."""
    occupied = space.occupied
    edges = sums.shape[1]
    prefix = np.empty(edges)
    lefts = np.empty(edges, np.int64)
    for top in range(sums.shape[0] - height):
        bottom = top + height
        # Without limits the best is quick to find, and it rarely beats the best so far.
        least, unlimited = np.inf, -np.inf
        for x in range(edges):
            prefix[x] = sums[bottom, x] - sums[top, x]
            unlimited = max(unlimited, prefix[x] - least)
            least = min(least, prefix[x])
        if unlimited <= best:
            continue
        head = tail = left = 0  # lefts[head:tail] have rising prefix sums
        for right in range(narrowest, edges):
            while left <= right - narrowest and (
                not len(occupied)
                or occupied[bottom, right] - occupied[top, right]
                > occupied[bottom, left] - occupied[top, left]
            ):
                while tail > head and prefix[lefts[tail - 1]] >= prefix[left]:
                    tail -= 1
                lefts[tail] = left
                tail += 1
                left += 1
            while tail > head and lefts[head] < right - widest:
                head += 1
            if tail > head and prefix[right] - prefix[lefts[head]] > best:
                best = prefix[right] - prefix[lefts[head]]
                box[0], box[1], box[2], box[3] = lefts[head], top, right, bottom
    return best
