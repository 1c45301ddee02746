"""Adding filters' tables into components' scores.

The scores of a chain are one flat array. Its layout, ``planes``, gives each grid a plane for every component.
"""

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.search.filter_bank import HEIGHT, PITCH, START
from hingebox.simd import LANES, Memory, Value, constant, lane_numbers, loop, routine, transpose

_MOST_AT_ONCE = 512
"""Vectors split into their lanes at a time; they fit the first-level cache."""


def room_for_lanes(layout: Array) -> int:
    """The floats that `add_terms` needs as ``lanes``."""
    return LANES * (_MOST_AT_ONCE + int(layout[:, PITCH].max()) + 2 * LANES)


@routine
def _fill(target: Memory, count: Value, value: Memory, first: Value, stop: Value) -> None:
    """``value`` from ``first`` to ``stop``, and −inf elsewhere, up to a vector past ``count``."""
    for x in loop(count, LANES):
        index = lane_numbers() + x.spread()
        inside = value.broadcast().where(index < stop.spread(), -np.inf)
        (target + x).store(constant(-np.inf).where(index < first.spread(), inside))


@kernel
def start_scores(spans: Array, margin: Array, biases: Array, planes: Array, scores: Array) -> None:
    """Give the positions in ``spans[grid, component, axis, (first, stop)]`` their bias, and the rest −inf."""
    grids, count = biases.shape
    for grid in range(grids):
        height, width = planes[grid, HEIGHT], planes[grid, PITCH]
        for k in range(count):
            for y in range(height):
                allowed = spans[grid, k, 0, 0] <= y - margin[0] < spans[grid, k, 0, 1]
                first, stop = spans[grid, k, 1, 0] + margin[1], (spans[grid, k, 1, 1] + margin[1]) * allowed
                row = planes[grid, START] + (k * height + y) * width
                _fill((scores, row), width, (biases, grid * count + k), first, stop)


@routine
def _split_lanes(vectors: Memory, count: Value, lanes: Memory, pitch: Value) -> None:
    for x in loop(count, 8):
        for first in range(0, LANES, 8):
            rows = [(vectors + ((x + offset) * LANES + first)).load(8) for offset in range(8)]
            for lane, values in enumerate(transpose(rows), first):
                (lanes + (pitch * lane + x)).store(values)


@routine
def _add_rows(source: Memory, step: Value, target: Memory, pitch: Value, rows: Value, count: Value) -> None:
    for x in loop(count, LANES):
        inside = lane_numbers() < (count - x).spread()
        for y in loop(rows):
            total = target + (y * pitch + x)
            total.store(total.load() + (source + (y * step + x)).load().where(inside, 0))


@kernel
def add_terms(
    source: Array,
    layout: Array,
    wanted: Array,
    shift: int,
    terms: Array,
    spans: Array,
    margin: Array,
    planes: Array,
    scores: Array,
    lanes: Array,
) -> None:
    """Each term adds one lane of each wanted table, shifted, to a component's scores ``shift`` grids on."""
    room = len(lanes) // LANES
    for grid in range(len(layout) - shift):
        pitch, own = layout[grid, PITCH], grid + shift
        height, width, band = planes[own, HEIGHT], planes[own, PITCH], max(_MOST_AT_ONCE // pitch, 1)
        for top in range(0, layout[grid, HEIGHT] * wanted[grid], band):
            rows = min(band, layout[grid, HEIGHT] - top)
            _split_lanes((source, (layout[grid, START] + top * pitch) * LANES), rows * pitch, lanes, room)
            for term in range(len(terms)):
                k, lane, dy, dx = terms[term, 0], terms[term, 1] % LANES, terms[term, 2], terms[term, 3]
                y, stop = max(spans[own, k, 0, 0], top - dy), min(spans[own, k, 0, 1], top + rows - dy)
                x = spans[own, k, 1, 0]
                _add_rows(
                    (lanes, lane * room + (y + dy - top) * pitch + x + dx),
                    pitch,
                    (scores, planes[own, START] + (k * height + y + margin[0]) * width + x + margin[1]),
                    width,
                    stop - y,
                    spans[own, k, 1, 1] - x,
                )
