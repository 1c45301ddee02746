"""A star cascade (Felzenszwalb, Girshick and McAllester 2010), in bytes.

Every root position first gets an estimate, from the root and from *sketches* of the parts: each shrunk
to half its size and read on the root's own grid, for a sixteenth of the work. Where the estimate is
promising, the parts replace their sketches one at a time, for as long as it stays so.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import inline, kernel
from hingebox.search.byte_filters import RUN, ByteFilters, respond
from hingebox.simd import Memory, Value, Variable, constant, lane_numbers, loop, routine

_SPARE = 2 * RUN + 4
"""Cells past a grid's margin that whole runs, and the parts' widths, may reach."""


class Chain(NamedTuple):
    """What the sizes of a chain's grids decide."""

    shapes: list[list[int]]
    """Of the grids as bytes, with the cells around them."""
    steps: list[tuple[int, int, Array, Array]]
    """Each grid's level, number, spans and biases."""
    rows: int
    columns: int
    """Of the largest span."""


class StarCascade:
    def __init__(
        self,
        roots: Sequence[Array],
        parts: Sequence[Array],
        deformation: Array,
        anchors: Array,
        stages: Array,
        limit: int,
        origin: int,
        margin: Array,
        outside: Array,
        ceilings: Array,
    ) -> None:
        """Component ``k`` has ``roots[k]``, and tries the parts ``stages[k]`` in turn, up to a −1.

        A part rests at twice its root's position plus its anchor and ``origin``, and moves at most ``limit``
        cells. No root, and no part at rest, lies further than ``margin`` outside its grid.
        """
        self._filters = ByteFilters([*parts, *map(_sketch, parts), *roots], outside, ceilings)
        reach = (max(limit, 1) + 1) // 2
        self._before = margin + max(limit, reach) + 2
        # [part, axis (y, x), move]; a run may start up to RUN before the first move.
        moves = np.arange(-limit - RUN, limit + RUN + 1)
        halved_moves = 2 * np.arange(-reach, reach + 1) - anchors[..., None] % 2
        self._model = (
            stages,
            anchors + origin + self._before,
            _costs(deformation, moves, limit),
            anchors // 2 - reach + self._before,
            _costs(deformation, halved_moves, max(limit, 1)),
            self._before,
        )

    def plan(self, levels: range, sizes: Array, spans: Array, biases: Array) -> Chain:
        """Roots lie in ``spans[grid, component, axis, (first, stop)]``, with their parts on the grid before."""
        covered = sizes.copy()
        covered[1:] = np.maximum(sizes[1:], (sizes[:-1] + 1) // 2)
        rows, columns = (spans[..., 1] - spans[..., 0]).max(axis=(0, 1), initial=0).tolist()
        steps = list(zip(levels, range(len(levels)), spans, biases, strict=True))
        return Chain((covered + 2 * self._before + (2, _SPARE)).tolist(), steps, rows, columns)

    def follow(
        self, chain: Sequence[Array], plan: Chain, thresholds: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        """The roots whose estimate stays above ``thresholds[component, parts placed]``, in batches.

        A batch holds (component, level, row, column), the estimate after each number of parts, and each
        stage's top-left cell.
        """
        shapes, steps, rows, columns = plan
        grids = [
            self._filters.quantise(cells, self._before, *shape)
            for cells, shape in zip(chain, shapes, strict=True)
        ]
        stages, taps, room = self._model[0].shape[1], self._model[4].shape[2], 2 * rows * columns
        planes = np.zeros((stages + 3, rows + taps + 1, (columns + taps) // RUN * RUN + 2 * RUN), np.float32)
        known = np.full((len(grids[0]), grids[0].shape[1] // RUN + 1), -1, np.int32)
        scratch = planes, known, np.empty((*known.shape, RUN), np.float32), np.empty(room, np.int64)
        found = (
            np.empty((room, 4), np.int64),
            np.empty((room, stages + 1), np.float32),
            np.empty((room, stages, 2), np.int64),
        )
        count = 0
        for step, own in enumerate(steps):
            first, cells = 0, (grids[step], grids[max(step - 1, 0)])
            while first < len(thresholds):
                first, count = _search(
                    *cells, *own, thresholds, self._filters.arrays, self._model, scratch, found, first, count
                )
                if count and (first < len(thresholds) or step == len(chain) - 1):
                    yield found[0][:count].copy(), found[1][:count].copy(), found[2][:count].copy()
                    count = 0


def _sketch(part: Array) -> Array:
    even = np.zeros((len(part) + len(part) % 2, part.shape[1] + part.shape[1] % 2, part.shape[2]), np.float32)
    even[: len(part), : part.shape[1]] = part
    return even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]


def _costs(deformation: Array, moves: Array, limit: int) -> Array:
    linear, quadratic = deformation[:, [1, 0], None], deformation[:, [3, 2], None]
    return np.ascontiguousarray(
        np.where(abs(moves) <= limit, (linear + quadratic * moves) * moves, np.inf), np.float32
    )


@routine
def _best_of_taps(
    source: Memory,
    step: Value,
    costs: Memory,
    taps: Value,
    rows: Value,
    runs: Value,
    pitch: Value,
    target: Memory,
) -> None:
    """Two rows at a time, so it may read and write one more."""
    for y in loop(rows, 2):
        for x in loop(runs * RUN, RUN):
            best = {(y + row) * pitch + x: Variable(constant(-np.inf, RUN)) for row in range(2)}
            for tap in loop(taps):
                cost = (costs + tap).broadcast(RUN)
                for at, value in best.items():
                    value.value = ((source + (at + tap * step)).load(RUN) - cost).max(value.value)
            for at, value in best.items():
                (target + at).store(value.value)


@routine
def _total(
    planes: Memory, size: Value, count: Value, bias: Memory, rows: Value, runs: Value, pitch: Value
) -> None:
    """Add the bias, and the ``count`` planes that follow, to the first."""
    for y in loop(rows):
        for x in loop(runs * RUN, RUN):
            here = planes + (y * pitch + x)
            total = Variable(here.load(RUN) + bias.broadcast(RUN))
            for plane in loop(count):
                total.value += (here + (plane + 1) * size).load(RUN)
            here.store(total.value)


@inline
def _estimate(
    cells: Array,
    k: int,
    top: int,
    left: int,
    rows: int,
    columns: int,
    biases: Array,
    filters: tuple,
    model: tuple,
    planes: Array,
) -> None:
    """Leave the estimates in the first plane, and each stage's sketch's share of them in those after it."""
    (stages, _, _, corners, costs, before), (_, height, pitch) = model, planes.shape
    size, taps, runs = height * pitch, costs.shape[2], (columns + RUN - 1) // RUN
    wide, table = (columns + taps - 2) // RUN + 1, (len(planes) - 2) * size
    stage = -1
    while stage < 0 or (stage < stages.shape[1] and stages[k, stage] >= 0):
        if stage < 0:
            part, y, x, tall, across, target = len(corners) + k, before[0], before[1], rows, runs, 0
        else:
            part = stages[k, stage]
            y, x, tall, across, target = corners[part, 0], corners[part, 1], rows + taps - 1, wide, table
        respond(cells, top + y, left + x, filters, len(corners) + part, tall, across, (planes, target), pitch)
        stage += 1
        if stage:
            between, down = (planes, table + size), (costs, 2 * part * taps)
            _best_of_taps((planes, table), pitch, down, taps, rows, wide, pitch, between)
            _best_of_taps(
                between, 1, (costs, (2 * part + 1) * taps), taps, rows, runs, pitch, (planes, stage * size)
            )
    _total(planes, size, stage, (biases, k), rows, runs, pitch)


@routine
def _best_move(
    responses: Memory, pitch: Value, rows: Value, runs: Value, down: Memory, across: Memory, best: Memory
) -> None:
    """Write the best of a block of runs less the costs, then its row and its column in the block."""
    top, row, column = (Variable(constant(first, RUN)) for first in (-np.inf, 0, 0))
    for x in loop(runs * RUN, RUN):
        here, here_row, y_now = (Variable(constant(first, RUN)) for first in (-np.inf, 0, 0))
        for y in loop(rows):
            rival = (responses + (y * pitch + x)).load(RUN) - (down + y).broadcast(RUN)
            here_row.value = y_now.value.where(rival > here.value, here_row.value)
            here.value, y_now.value = rival.max(here.value), y_now.value + 1
        rival = here.value - (across + x).load(RUN)
        wins = rival > top.value
        top.value, row.value = rival.max(top.value), here_row.value.where(wins, row.value)
        column.value = (lane_numbers(RUN) + x.spread(RUN)).where(wins, column.value)
    found = [top.value, row.value, column.value]
    for span in (4, 2, 1):
        others = [value.shuffle(value, [lane ^ span for lane in range(RUN)]) for value in found]
        wins = others[0] > found[0]
        found = [other.where(wins, value) for other, value in zip(others, found, strict=True)]
    for index, value in enumerate(found):
        (best + index).store(value.shuffle(value, [0]))


@inline
def _place(
    cells: Array,
    part: int,
    stamp: int,
    y: int,
    x: int,
    filters: tuple,
    costs: Array,
    known: Array,
    responses: Array,
    best: Array,
) -> tuple[int, int]:
    """The part's best cell around that one. ``known`` has the ``stamp`` of each run in ``responses``."""
    runs, moves = known.shape[1], costs.shape[2]
    limit = moves // 2 - RUN
    first, stop = (x - limit) // RUN, (x + limit) // RUN + 1
    for row in range(y - limit, y + limit + 1):
        for run in range(first, stop):
            if known[np.uint64(row), np.uint64(run)] != stamp:
                known[np.uint64(row), np.uint64(run)] = stamp
                respond(cells, row, run * RUN, filters, part, 1, 1, (responses, (row * runs + run) * RUN), 0)
    down, across = (
        (costs, 2 * part * moves + RUN),
        (costs, (2 * part + 1) * moves + moves // 2 + first * RUN - x),
    )
    _best_move(
        (responses, ((y - limit) * runs + first) * RUN),
        runs * RUN,
        2 * limit + 1,
        stop - first,
        down,
        across,
        best,
    )
    return y - limit + int(best[1]), first * RUN + int(best[2])


@kernel
def _search(
    cells: Array,
    part_cells: Array,
    level: int,
    step: int,
    spans: Array,
    biases: Array,
    thresholds: Array,
    filters: tuple,
    model: tuple,
    scratch: tuple,
    found: tuple,
    first: int,
    done: int,
) -> tuple[int, int]:
    """Search components from ``first`` until ``found`` may be too small. Gives the next one, and the count."""
    (stages, rests, costs, _, _, before), (planes, known, responses, alive) = model, scratch
    (roots, sums, placed), best = found, np.empty(3, np.float32)
    for k in range(first, len(spans)):
        top, left = spans[k, 0, 0], spans[k, 1, 0]
        rows, columns, count = spans[k, 0, 1] - top, spans[k, 1, 1] - left, 0
        if rows <= 0 or columns <= 0:
            continue
        if done + rows * columns > len(alive):
            return k, done
        _estimate(cells, k, top, left, rows, columns, biases, filters, model, planes)
        threshold = thresholds[k, 0]
        for y in range(rows):
            for x in range(columns):
                if planes[0, y, x] > threshold:
                    row = alive[count] = done + count
                    roots[row, 2], roots[row, 3], sums[row, 0] = y, x, planes[0, y, x]
                    count += 1
        for stage in range(stages.shape[1]):
            part, kept = stages[k, stage], 0
            for index in range(count):
                row = alive[index]
                estimate, y, x = sums[row, stage], roots[row, 2], roots[row, 3]
                if part >= 0:
                    estimate -= planes[stage + 1, y, x]
                    y, x = 2 * (top + y) + rests[part, 0], 2 * (left + x) + rests[part, 1]
                    y, x = _place(
                        part_cells,
                        part,
                        step * len(rests) + part,
                        y,
                        x,
                        filters,
                        costs,
                        known,
                        responses,
                        best,
                    )
                    estimate += best[0]
                sums[row, stage + 1], alive[kept] = estimate, row
                placed[row, stage, 0], placed[row, stage, 1] = y - before[0], x - before[1]
                kept += estimate > thresholds[k, stage + 1]
            count = kept
        for index in range(count):
            row = alive[index]
            roots[done, 0], roots[done, 1], sums[done, 0] = k, level, sums[row, 0]
            roots[done, 2], roots[done, 3] = top + roots[row, 2], left + roots[row, 3]
            for stage in range(stages.shape[1]):
                sums[done, stage + 1] = sums[row, stage + 1]
                placed[done, stage, 0], placed[done, stage, 1] = placed[row, stage, 0], placed[row, stage, 1]
            done += 1
    return len(spans), done
