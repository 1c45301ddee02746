"""Efficient subwindow search (Lampert, Blaschko and Hofmann 2008): the best of all boxes, exactly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hingebox.boxes import Array, Boxes
from hingebox.errors import HingeboxError
from hingebox.search.additive_scores import AdditiveScores, CountTables
from hingebox.search.box_queue import ENTRY_BYTES, LONGEST_SIDE, advance, bound_once, new_queue
from hingebox.search.box_sets import Box, BoxLimits, Space, allowed_sizes
from hingebox.search.box_sweeps import sweep, sweep_cost
from hingebox.search.cell_scores import CellScores, SumTables

Scores = CellScores | AdditiveScores
QUEUE_BYTES = 96 << 10
_NO_LIMITS = BoxLimits()
_NO_TRUTH = np.empty((0, 4))
_STEPS_A_CALL = 20_000  # between calls, Ctrl-C is heard
_PATIENCE = 0.15  # the share of a sweep's time that splitting may take, before the sweep finishes for it
_LEAST_TILE = 64


class Found(NamedTuple):
    box: Box
    """``x0, y0, x1, y1`` in cells, half-open."""
    score: float


def best_box(
    scores: Scores | ArrayLike,
    limits: BoxLimits = _NO_LIMITS,
    *,
    truth: ArrayLike = (),
    floor: float = -np.inf,
    queue_bytes: int = QUEUE_BYTES,
) -> Found | None:
    """The allowed box with the highest score, or None if none scores above ``floor``.

    A plain array stands for `CellScores` of it. With ``truth``, rows of ``x0, y0, x1, y1`` in
    cells, the search is loss-augmented: each score gains ``1 − IoU`` with the nearest true box.
    """
    grid = _as_scores(scores)
    true_boxes = Boxes(truth).xyxy
    best = None
    for tile in _tiles(grid.shape, limits):
        best = (
            _search(grid, tile, None, limits, true_boxes, best.score if best else floor, queue_bytes) or best
        )
    return best


def best_boxes(
    scores: Scores | ArrayLike,
    limits: BoxLimits = _NO_LIMITS,
    *,
    floor: float = 0.0,
    queue_bytes: int = QUEUE_BYTES,
) -> Iterator[Found]:
    """The best box, then the best once its cells are emptied, and so on while one is above ``floor``."""
    grid = _as_scores(scores)
    kept = np.ones(grid.shape, bool)
    stale = _tiles(grid.shape, limits)
    leaders: dict[Box, Found] = {}
    tiles = np.array(stale).reshape(-1, 4)
    while True:
        for tile in stale:
            leaders.pop(tile, None)
            if found := _search(grid, tile, kept, limits, _NO_TRUTH, floor, queue_bytes):
                leaders[tile] = found
        if not leaders:
            return
        best = max(leaders.values(), key=lambda found: found.score)
        yield best
        left, top, right, bottom = best.box
        kept[top:bottom, left:right] = False
        touched = (tiles[:, :2] < (right, bottom)).all(1) & (tiles[:, 2:] > (left, top)).all(1)
        stale = [tuple(tile) for tile in tiles[touched].tolist()]


def upper_bound(
    scores: Scores | ArrayLike,
    least: Box,
    greatest: Box,
    limits: BoxLimits = _NO_LIMITS,
    *,
    truth: ArrayLike = (),
) -> float:
    """The search's bound on the boxes whose four edges lie from ``least`` to ``greatest``, inclusive."""
    grid = _as_scores(scores)
    whole, ends = (0, 0, grid.shape[1], grid.shape[0]), np.array([least, greatest], np.int64)
    if ends.shape != (2, 4) or (ends < 0).any() or (ends > whole[2:] * 2).any() or (ends[0] > ends[1]).any():
        raise HingeboxError(f"the edges must be x0, y0, x1, y1 within {whole}, the least ones first")
    prepared = _prepare(grid, whole, None, limits, Boxes(truth).xyxy)
    return -np.inf if prepared is None else bound_once(tuple(ends.ravel().tolist()), *prepared)


def _as_scores(scores: Scores | ArrayLike) -> Scores:
    grid = scores if isinstance(scores, Scores) else CellScores(scores)
    if max(grid.shape) > LONGEST_SIDE:
        raise HingeboxError(f"a grid may have at most {LONGEST_SIDE} cells a side, not {max(grid.shape)}")
    return grid


def _tiles(shape: tuple[int, ...], limits: BoxLimits) -> list[Box]:
    """Overlapping windows such that each allowed box lies within one.

    They keep tables small on a large grid, and spare a repeated search the parts that did not change.
    """
    spans = []
    for length, reach in zip(shape, limits.longest_sides(*shape), strict=True):
        stride = max(3 * reach, _LEAST_TILE)
        starts = range(0, max(length - reach, 1), stride) if reach else ()
        spans.append([(start, min(start + stride + reach, length)) for start in starts])
    return [(left, top, right, bottom) for top, bottom in spans[0] for left, right in spans[1]]


def _prepare(
    grid: Scores, tile: Box, kept: Array | None, limits: BoxLimits, truth: Array
) -> tuple[SumTables | None, CountTables | None, Space] | None:
    """What bounds are computed from, within one tile. None if it holds no allowed box."""
    left, top, right, bottom = tile
    kept = None if kept is None else kept[top:bottom, left:right]
    occupied = kept
    if grid.occupied is not None:
        occupied = grid.occupied[top:bottom, left:right] & (True if kept is None else kept)
    sizes = allowed_sizes(limits, bottom - top, right - left)
    if sizes is None or (occupied is not None and not occupied.any()):
        return None
    space = Space(sizes, _integral(occupied), np.ascontiguousarray(truth - (left, top, left, top)))
    tables = grid.tables(tile, kept)
    return (tables, None, space) if isinstance(tables, SumTables) else (None, tables, space)


def _search(
    grid: Scores,
    tile: Box,
    kept: Array | None,
    limits: BoxLimits,
    truth: Array,
    floor: float,
    queue_bytes: int,
) -> Found | None:
    if (prepared := _prepare(grid, tile, kept, limits, truth)) is None:
        return None
    (sums, counts, space), (left, top, right, bottom) = prepared, tile
    rows, columns = bottom - top, right - left
    patience = np.inf if sums is None else _PATIENCE * sweep_cost(sums, space) + 1
    queue = new_queue((0, 0, 1, 1, columns - 1, rows - 1, columns, rows), max(queue_bytes // ENTRY_BYTES, 0))
    best, box = float(floor), np.zeros(4, np.int64)
    while queue.lengths.any() and patience > 0:
        best = advance(queue, sums, counts, space, int(min(patience, _STEPS_A_CALL)), best, box)
        patience -= _STEPS_A_CALL
    if sums is not None and queue.lengths.any():
        best = sweep(sums, space, best, box)
    if not box.any():
        return None
    x0, y0, x1, y1 = box.tolist()
    return Found((x0 + left, y0 + top, x1 + left, y1 + top), best)


def _integral(occupied: Array | None) -> Array:
    if occupied is None or occupied.all():
        return np.empty((0, 0), np.int32)
    integral = np.zeros((occupied.shape[0] + 1, occupied.shape[1] + 1), np.int32)
    integral[1:, 1:] = occupied.cumsum(0, np.int32).cumsum(1, np.int32)
    return integral
