"""The best placement of each part around each anchor: ``max response − d·(dx, dy, dx², dy²)``.

``dx`` is the placement less the anchor. Parts fill the vector lanes, as the filter bank leaves them.
Roots have half the parts' resolution, so a part is anchored at every second cell only, from its own
*phase* of 0 or 1. Both transforms are separable and linear in the number of positions.
"""

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import inline, kernel
from hingebox.memory import aligned
from hingebox.search.filter_bank import HEIGHT, PITCH, START, WIDTH, lay_out
from hingebox.simd import LANES, Memory, Value, Variable, constant, loop, routine

_AT_ONCE = 4
_FURTHEST = 1 << 24
"""More cells than any grid has along a side."""


class DistanceTransform:
    def __init__(self, deformation: Array, phases: Array, limit: int | None, unused: Array) -> None:
        """``deformation`` is ``(parts, 4)`` and ``phases`` ``(parts, 2)`` as y, x.

        ``limit`` bounds |dx| and |dy|; ``None`` is the generalised transform, which needs positive quadratic costs.
        A part is never anchored within ``unused[part, axis, (before, after)]`` cells of its table's ends.
        """
        self.groups = -(-len(deformation) // LANES)
        lanes = np.minimum(np.arange(self.groups * LANES), len(deformation) - 1).reshape(-1, LANES)
        self._limit, self._reach = limit, _FURTHEST if limit is None else limit
        # [group, lane, axis (y, x), (linear, quadratic)]
        self._costs = np.asarray(deformation, np.float32)[:, [[1, 3], [0, 2]]][lanes].copy("C")
        self._phases = np.ascontiguousarray(phases[lanes], np.int64)
        self._unused = np.ascontiguousarray(unused[lanes].min(axis=1), np.int64)
        if limit is not None:
            moves = np.arange(-limit, limit + 2) - self._phases[..., None]
            taps = np.where(
                abs(moves) <= limit, (self._costs[..., :1] + self._costs[..., 1:] * moves) * moves, np.inf
            )
            self._taps = np.ascontiguousarray(taps.transpose(0, 2, 3, 1), np.float32)

    @staticmethod
    def halve(layout: Array) -> tuple[Array, int]:
        """For responses in that layout, the layout and the length of the results."""
        sizes = (layout[:, HEIGHT:] + 1) // 2
        return lay_out(sizes, sizes + np.array([0, _AT_ONCE - 1]))

    def room(self, length: int) -> tuple[Array, Array]:
        """For one group's best scores, and for every group's moves."""
        moves = aligned((self.groups, length, LANES), np.int64 if self._limit is None else np.int16)
        return aligned((length + 8, LANES)), moves

    def apply(
        self,
        responses: Array,
        layout: Array,
        group: int,
        wanted: Array,
        halved: Array,
        best: Array,
        moves: Array,
    ) -> None:
        """Fill the ``wanted`` tables of ``best`` and ``moves``; entry (y, x) is the anchor (2y, 2x) + phase."""
        if self._limit is None:
            _unbounded(responses, layout, self._costs, self._phases, group, wanted, halved, best, moves)
        else:
            _bounded(responses, layout, self._taps, self._unused, group, wanted, halved, best, moves)

    def place(
        self,
        moves: Array,
        table: Array,
        parts: Array,
        corners: Array,
        rests: Array,
        margin: Array,
        placed: Array,
    ) -> None:
        """Write where ``parts[i, j]`` went from its anchor, ``corners[i] + rests[part]``, less ``margin``.

        ``table`` is a row of the results' layout. Negative parts are passed over.
        """
        _place(moves, table, self._reach, parts, corners, rests, margin, placed)


def _best_of_taps(
    source: Memory,
    codes: Memory | None,
    tap_step: Value | int,
    step: int,
    costs: Memory,
    taps: Value,
    code: tuple[Value, Value],
    best: Memory,
    chosen: Memory,
    count: Value,
) -> None:
    """Each tap has a code, from ``code[0]`` in steps of ``code[1]``, to which its source's ``codes`` are added.

    It may read and write up to three outputs past ``count``.
    """
    for first in loop(count, _AT_ONCE):
        winners = [(Variable(constant(-np.inf)), Variable(constant(0))) for _ in range(_AT_ONCE)]
        own = Variable(code[0])
        for tap in loop(taps):
            cost = (costs + tap * LANES).load()
            for offset, (value, choice) in enumerate(winners):
                at = (first + offset) * step + tap * tap_step
                rival = (source + at).load() - cost
                label = own.value + (codes + at).load() if codes else own.value
                choice.value = label.where((value.value - rival).has_sign(), choice.value)
                value.value = rival.max(value.value)
            own.value += code[1]
        for offset, (value, choice) in enumerate(winners):
            (best + (first + offset) * LANES).store(value.value)
            (chosen + (first + offset) * LANES).store(choice.value)


@routine
def _down(
    source: Memory,
    pitch: Value,
    costs: Memory,
    first: Value,
    stop: Value,
    taps: Value,
    line: Memory,
    codes: Memory,
    count: Value,
) -> None:
    code = ((first * taps).spread(), taps.spread())
    _best_of_taps(source, None, pitch, LANES, costs + first * LANES, stop - first, code, line, codes, count)
    for x in loop(taps):
        (line + (count + x) * LANES).store(constant(-np.inf))


@routine
def _across(
    line: Memory, codes: Memory, costs: Memory, taps: Value, best: Memory, moves: Memory, count: Value
) -> None:
    _best_of_taps(line, codes, LANES, 2 * LANES, costs, taps, (constant(0), constant(1)), best, moves, count)


@kernel
def _bounded(
    responses: Array,
    layout: Array,
    costs: Array,
    unused: Array,
    group: int,
    wanted: Array,
    halved: Array,
    best: Array,
    moves: Array,
) -> None:
    taps = costs.shape[2]
    limit, down = taps // 2 - 1, 2 * group * taps * LANES
    room = 0
    for grid in range(len(layout)):
        room = max(room, (layout[grid, WIDTH] + 2 * taps + 2 * _AT_ONCE) * LANES)
    lines = np.empty(2 * room, np.float32)
    for index in range(2 * room):
        lines[index] = -np.inf
    for grid in range(len(layout)):
        height, width, pitch = layout[grid, HEIGHT], layout[grid, WIDTH], layout[grid, PITCH]
        start, stop = unused[group, 1, 0] // 2, (width - unused[group, 1, 1] + 1) // 2
        left, right = max(2 * start - limit, 0), min(2 * stop + limit, width)
        if not wanted[grid] or stop <= start:
            continue
        for row in range(unused[group, 0, 0] // 2, (height - unused[group, 0, 1] + 1) // 2):
            top, at = 2 * row - limit, (limit + left) * LANES
            first = max(-top, 0)
            source = (responses, (layout[grid, START] + (top + first) * pitch + left) * LANES)
            last = min(height - top, taps)
            _down(
                source,
                pitch * LANES,
                (costs, down),
                first,
                last,
                taps,
                (lines, at),
                (lines, room + at),
                right - left,
            )
            at, target = 2 * start * LANES, halved[grid, START] + row * halved[grid, PITCH] + start
            _across(
                (lines, at),
                (lines, room + at),
                (costs, down + taps * LANES),
                taps,
                (best, target * LANES),
                (moves, (group * moves.shape[1] + target) * LANES),
                stop - start,
            )


@inline
def _envelope(
    values: Array,
    linear: float,
    quadratic: float,
    phase: int,
    best: Array,
    chosen: Array,
    sites: Array,
    edges: Array,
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
        chosen[index] = sites[current]
        best[index] = values[sites[current]] - (linear + quadratic * move) * move


@kernel
def _unbounded(
    responses: Array,
    layout: Array,
    costs: Array,
    phases: Array,
    group: int,
    wanted: Array,
    halved: Array,
    best: Array,
    moves: Array,
) -> None:
    for grid in range(len(layout)):
        start, pitch, height, width = layout[grid]
        rows, columns = halved[grid, HEIGHT], halved[grid, WIDTH]
        between, ys = np.empty((rows, width, 1), np.float32), np.empty((rows, width), np.int64)
        xs = np.empty((columns, 2), np.int64)[:, 0]
        sites, edges = np.empty(max(height, width), np.int64), np.empty(max(height, width))
        for lane in range(LANES * wanted[grid]):
            cost, phase = costs[group, lane], phases[group, lane]
            for x in range(width):
                column = responses[start + x : start + height * pitch : pitch, lane]
                _envelope(column, cost[0, 0], cost[0, 1], phase[0], between[:, x, 0], ys[:, x], sites, edges)
            for y in range(rows):
                at = halved[grid, START] + y * halved[grid, PITCH]
                row = best[at : at + columns, lane]
                _envelope(between[y, :, 0], cost[1, 0], cost[1, 1], phase[1], row, xs, sites, edges)
                for x in range(columns):
                    dy, dx = ys[y, xs[x]] - 2 * y + _FURTHEST, xs[x] - 2 * x + _FURTHEST
                    moves[group, at + x, lane] = dy * (2 * _FURTHEST + 2) + dx


@kernel
def _place(
    moves: Array,
    table: Array,
    reach: int,
    parts: Array,
    corners: Array,
    rests: Array,
    margin: Array,
    placed: Array,
) -> None:
    for row in range(len(parts)):
        for slot in range(parts.shape[1]):
            part = parts[row, slot]
            if part >= 0:
                y, x = (corners[row, 0] + rests[part, 0]) // 2, (corners[row, 1] + rests[part, 1]) // 2
                code = np.uint64(moves[part // LANES, table[START] + y * table[PITCH] + x, part % LANES])
                placed[row, slot, 0] = 2 * y + np.int64(code // np.uint64(2 * reach + 2)) - reach - margin[0]
                placed[row, slot, 1] = 2 * x + np.int64(code % np.uint64(2 * reach + 2)) - reach - margin[1]
