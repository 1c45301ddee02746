"""The compiled core of subwindow search: a bounded queue of box sets, and the loop that empties it."""

from typing import Any, NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import inline, kernel
from hingebox.search.additive_scores import CountTables, additive_bound
from hingebox.search.box_sets import (
    BoxSet,
    Space,
    box_sum,
    halves,
    holds_allowed_box,
    largest,
    loss_bound,
    tighten,
)
from hingebox.search.cell_scores import SumTables, sum_bound

LONGEST_SIDE = np.iinfo(np.uint16).max
ENTRY_BYTES = 24
_STACK = 4 * 16 + 2  # a path halves each of four 16-bit intervals at most 16 times


class Queue(NamedTuple):
    """A stack in the first rows, then a heap with the greatest bound on top."""

    bounds: Array
    sets: Array
    lengths: Array


def new_queue(everything: BoxSet, capacity: int) -> Queue:
    rows = _STACK + capacity
    queue = Queue(np.empty(rows), np.empty((rows, 8), np.uint16), np.array([1, 0], np.int64))
    queue.bounds[0], queue.sets[0] = np.inf, everything
    return queue


@inline
def _read(queue: Queue, row: int) -> Any:
    sets, at = queue.sets, np.uintp(row)
    return (
        np.int64(sets[at, 0]),
        np.int64(sets[at, 1]),
        np.int64(sets[at, 2]),
        np.int64(sets[at, 3]),
        np.int64(sets[at, 4]),
        np.int64(sets[at, 5]),
        np.int64(sets[at, 6]),
        np.int64(sets[at, 7]),
    )


@inline
def _write(queue: Queue, row: int, boxes: BoxSet, bound: float) -> None:
    queue.bounds[np.uintp(row)] = bound
    for end in range(8):
        queue.sets[np.uintp(row), end] = boxes[end]


@inline
def _push(queue: Queue, length: int, boxes: BoxSet, bound: float) -> None:
    hole = length
    while hole and queue.bounds[_STACK + ((hole - 1) >> 1)] < bound:
        parent = (hole - 1) >> 1
        _write(queue, _STACK + hole, _read(queue, _STACK + parent), queue.bounds[_STACK + parent])
        hole = parent
    _write(queue, _STACK + hole, boxes, bound)


@inline
def _drop_top(queue: Queue, remaining: int) -> None:
    bound, hole = queue.bounds[_STACK + remaining], 0
    while 2 * hole + 1 < remaining:
        child = 2 * hole + 1
        child += queue.bounds[_STACK + child + 1] > queue.bounds[_STACK + child]
        if queue.bounds[_STACK + child] <= bound:
            break
        _write(queue, _STACK + hole, _read(queue, _STACK + child), queue.bounds[_STACK + child])
        hole = child
    _write(queue, _STACK + hole, _read(queue, _STACK + remaining), bound)


@inline
def _bound(boxes: BoxSet, sums: SumTables | None, counts: CountTables | None, space: Space) -> float:
    """At least the score, plus any loss, of each allowed box in the set; exact for a single box."""
    if not holds_allowed_box(boxes, space.sizes):
        return -np.inf
    if len(space.occupied) and box_sum(space.occupied, largest(boxes)) == 0:
        return -np.inf
    bound = loss_bound(boxes, space.truth) if len(space.truth) else 0.0
    if sums is not None:
        bound += sum_bound(boxes, sums)
    if counts is not None:
        bound += additive_bound(boxes, counts)
    return bound


@kernel
def bound_once(boxes: BoxSet, sums: SumTables | None, counts: CountTables | None, space: Space) -> float:
    return _bound(tighten(boxes, space.sizes), sums, counts, space)


@kernel
def advance(
    queue: Queue,
    sums: SumTables | None,
    counts: CountTables | None,
    space: Space,
    steps: int,
    best: float,
    box: Array,
) -> float:
    """Split up to ``steps`` sets, improving on ``best`` and its ``box``. An empty queue proves them best.

    The set with the greatest bound is followed down its better halves, which finds good boxes
    early, so that few sets are worth queueing. When the heap is full, sets go to the stack: the
    search is then depth-first, and still exact.
    """
    stacked, heaped = queue.lengths[0], queue.lengths[1]
    capacity = len(queue.bounds) - _STACK
    while steps > 0:
        if stacked:
            stacked -= 1
            boxes, bound = _read(queue, stacked), queue.bounds[stacked]
        elif heaped and queue.bounds[_STACK] > best:
            heaped -= 1
            boxes, bound = _read(queue, _STACK), queue.bounds[_STACK]
            _drop_top(queue, heaped)
        else:
            heaped = 0
            break
        while bound > best:
            if bound < np.inf and boxes[:4] == boxes[4:]:
                best = bound
                box[0], box[1], box[2], box[3] = boxes[:4]
                break
            steps -= 1
            pair = halves(boxes)
            other, other_bound, bound = boxes, -np.inf, -np.inf
            for side in range(2):
                half = tighten(pair[side], space.sizes)
                half_bound = _bound(half, sums, counts, space)
                if half_bound > bound:
                    other, other_bound, boxes, bound = boxes, bound, half, half_bound
                else:
                    other, other_bound = half, half_bound
            if other_bound > best and heaped < capacity:
                _push(queue, heaped, other, other_bound)
                heaped += 1
            elif other_bound > best:
                _write(queue, stacked, other, other_bound)
                stacked += 1
    queue.lengths[0], queue.lengths[1] = stacked, heaped
    return best
