"""The best placement of each part around each anchor: ``max response − d·(dx, dy, dx², dy²)``.

``dx`` is the placement less the anchor. Parts fill the vector lanes, as the filter bank leaves them.
Roots have half the parts' resolution, so a part is anchored at every second cell only, from its own
*phase* of 0 or 1. Both transforms are separable and linear in the number of positions.
"""

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import inline, kernel
from hingebox.simd import LANES, Memory, Value, Variable, aligned, constant, loop, routine


class DistanceTransform:
    def __init__(self, deformation: Array, phases: Array, limit: int | None) -> None:
        """``deformation`` is ``(parts, 4)`` and ``phases`` ``(parts, 2)`` as y, x.

        ``limit`` bounds |dx| and |dy|; ``None`` is the generalised transform, which needs positive quadratic costs.
        """
        self.groups = -(-len(deformation) // LANES)
        spare = self.groups * LANES - len(deformation)
        self._limit = limit
        # [part, axis (y, x), (linear, quadratic)]
        costs = np.asarray(deformation, np.float32)[:, [[1, 3], [0, 2]]]
        self._costs = np.concatenate([costs, np.ones((spare, 2, 2), np.float32)])
        self._phases = np.concatenate([phases, np.zeros((spare, 2))]).astype(np.int64)
        if limit is not None:
            moves = np.arange(-limit, limit + 2) - self._phases[..., None]
            taps = np.where(
                abs(moves) <= limit, (self._costs[..., :1] + self._costs[..., 1:] * moves) * moves, np.inf
            )
            taps = taps.reshape(self.groups, LANES, 2, 2 * limit + 2).transpose(0, 2, 3, 1)
            self._taps = np.ascontiguousarray(taps, np.float32)

    def best(self, responses: Array, groups: Array) -> Array:
        """``[group, y, x, lane]`` for the anchor ``(2y, 2x) + phase``. Only the listed groups are written."""
        _, height, width, _ = responses.shape
        best = aligned((self.groups, (height + 1) // 2, (width + 1) // 2, LANES))
        if self._limit is None:
            _unbounded(responses, self._costs, self._phases, groups, best)
        else:
            _bounded(responses, self._taps, groups, best)
        return best

    def place(self, responses: Array, parts: Array, anchors: Array) -> Array:
        """Where each of ``parts`` goes from its anchor ``(y, x)``; wanted only for the few survivors."""
        limits = np.full(len(self._costs), self._limit or 0)
        if self._limit is None:
            for part in np.unique(parts):
                # Further away, the cost exceeds all that the response could gain.
                spread = np.ptp(responses[part // LANES, :, :, part % LANES])
                linear, quadratic = abs(self._costs[part, :, 0]), self._costs[part, :, 1]
                reach = np.max(linear / quadratic + np.sqrt(spread / quadratic))
                limits[part] = min(reach + 1, max(responses.shape))
        return _place(responses, self._costs, limits, parts, anchors)


@routine
def _best_of_taps(
    source: Memory, tap_step: Value, step: Value, costs: Memory, taps: Value, target: Memory, count: Value
) -> None:
    """Four outputs at a time, so it may read and write up to three past ``count``."""
    for first in loop(count, 4):
        best = [Variable(constant(-np.inf)) for _ in range(4)]
        for tap in loop(taps):
            cost = (costs + tap * LANES).load()
            for offset, value in enumerate(best):
                value.value = ((source + (first + offset) * step + tap * tap_step).load() - cost).max(
                    value.value
                )
        for offset, value in enumerate(best):
            (target + (first + offset) * LANES).store(value.value)


@kernel
def _bounded(responses: Array, costs: Array, groups: Array, best: Array) -> None:
    _, height, width, _ = responses.shape
    _, rows, columns, _ = best.shape
    taps = costs.shape[2]
    limit = taps // 2 - 1
    line = np.full((width + taps + 8) * LANES, -np.inf, np.float32)
    for group in groups:
        for row in range(rows):
            top = 2 * row - limit
            first, stop = max(-top, 0), min(height - top, taps)
            source = (group * height + top + first) * width * LANES
            down, across = (2 * group * taps + first) * LANES, (2 * group + 1) * taps * LANES
            _best_of_taps(
                (responses, source),
                width * LANES,
                LANES,
                (costs, down),
                stop - first,
                (line, limit * LANES),
                width,
            )
            for spilled in range(3 * LANES):
                line[(limit + width) * LANES + spilled] = -np.inf
            target = (group * rows + row) * columns * LANES
            _best_of_taps(line, LANES, 2 * LANES, (costs, across), taps, (best, target), columns)


@inline
def _envelope(
    values: Array, linear: float, quadratic: float, phase: int, best: Array, sites: Array, edges: Array
) -> None:
    """One line, by the upper envelope of parabolas (Felzenszwalb and Huttenlocher 2012)."""
    top = 0
    sites[0], edges[0] = 0, -np.inf
    for site in range(1, len(values)):
        while True:
            last = sites[top]
            edge = (site + last + (linear - (values[site] - values[last]) / (site - last)) / quadratic) / 2
            if top == 0 or edge > edges[top]:
                break
            top -= 1
        top += 1
        sites[top], edges[top] = site, edge
    current = 0
    for index in range(len(best)):
        anchor = 2 * index + phase
        while current < top and edges[current + 1] < anchor:
            current += 1
        move = sites[current] - anchor
        best[index] = values[sites[current]] - (linear + quadratic * move) * move


@kernel
def _unbounded(responses: Array, costs: Array, phases: Array, groups: Array, best: Array) -> None:
    _, height, width, _ = responses.shape
    rows = best.shape[1]
    between = np.empty((rows, width, 1), np.float32)
    sites, edges = np.empty(max(height, width), np.int64), np.empty(max(height, width))
    for group in groups:
        for lane in range(LANES):
            cost, phase = costs[group * LANES + lane], phases[group * LANES + lane]
            for x in range(width):
                _envelope(
                    responses[group, :, x, lane],
                    cost[0, 0],
                    cost[0, 1],
                    phase[0],
                    between[:, x, 0],
                    sites,
                    edges,
                )
            for y in range(rows):
                _envelope(
                    between[y, :, 0], cost[1, 0], cost[1, 1], phase[1], best[group, y, :, lane], sites, edges
                )


@kernel
def _place(responses: Array, costs: Array, limits: Array, parts: Array, anchors: Array) -> Array:
    _, height, width, _ = responses.shape
    placed = np.empty_like(anchors)
    for index in range(len(parts)):
        part, y, x = parts[index], anchors[index, 0], anchors[index, 1]
        limit, best, best_dy, best_dx = limits[part], -np.inf, 0, 0
        for dy in range(max(-limit, -y), min(limit + 1, height - y)):
            cost = (costs[part, 0, 0] + costs[part, 0, 1] * dy) * dy
            for dx in range(max(-limit, -x), min(limit + 1, width - x)):
                response = responses[part // LANES, np.uint64(y + dy), np.uint64(x + dx), part % LANES]
                score = response - cost - (costs[part, 1, 0] + costs[part, 1, 1] * dx) * dx
                if score > best:
                    best, best_dy, best_dx = score, dy, dx
        placed[index, 0], placed[index, 1] = y + best_dy, x + best_dx
    return placed
