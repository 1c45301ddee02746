"""Resizing: area averaging to shrink, linear interpolation to enlarge.

A *picture* is a float32 array of three planes, ``(3, height, width)``.
"""

from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import inline, kernel
from hingebox.memory import aligned
from hingebox.simd import Memory, Value, Variable, constant, loop, routine, transpose

SMALLEST_SIDE = 8
"""Pixels; rows and columns are resampled eight at a time."""


def scaled_side(side: int, scale: float) -> int:
    return int(side * scale + 0.5)


class Placing(NamedTuple):
    """Where a source and its result lie in a larger resize, each as (y, x). Beyond the source is black."""

    old_shape: Array
    new_shape: Array
    old_corner: Array
    new_corner: Array


def resize(source: Array, height: int, width: int, placing: Placing | None = None) -> Array:
    """The picture of that size, from a picture or from ``(height, width, 3)`` pixels."""
    planar = source.shape[0] == 3
    shape = source.shape[1:] if planar else source.shape[:2]
    if min(height, width, *shape) < SMALLEST_SIDE:
        raise ValueError(f"cannot resize {source.shape} to {height}x{width}")
    # One layout and one writability keep the number of compiled variants at two.
    source = np.ascontiguousarray(source, np.uint8 if source.dtype == np.uint8 else np.float32).view()
    source.flags.writeable = False
    picture = aligned((3, height, width))
    places = np.array(placing or (shape, (height, width), (0, 0), (0, 0)), np.int64)
    _resize(source if planar else source.reshape(1, len(source), -1), places, picture)
    return picture


@inline
def _taps(size: int, new_size: int, places: Array, axis: int) -> tuple[Array, Array]:
    """For blocks of eight new samples, the first old one that each reads and the weights from there.

    The last block overlaps the one before it.
    """
    whole, new_whole, corner, new_corner = places[0, axis], places[1, axis], places[2, axis], places[3, axis]
    ratio = whole / new_whole
    count = min(whole // new_whole if whole % new_whole == 0 else max(int(ratio) + 2 * (ratio > 1), 2), size)
    blocks, length = (new_size + 7) // 8, max(ratio, 1.0)
    first = np.empty((blocks, 8), np.int64)
    weights = np.empty((blocks, count, 8), np.float32)
    for block in range(blocks):
        for lane in range(8):
            sample = min(block * 8, new_size - 8) + lane + new_corner
            start = sample * ratio if ratio >= 1 else min(max((sample + 0.5) * ratio - 0.5, 0.0), whole - 1.0)
            first[block, lane] = max(min(int(start) - corner, size - count), 0)
            for tap in range(count):
                old = corner + first[block, lane] + tap
                covered = min(old + 1.0, start + length) - max(float(old), start)
                weights[block, tap, lane] = (
                    covered / length if covered > (1e-3 if ratio > 1 else 0.0) else 0.0
                )
    return first, weights


@routine
def _eight_rows(
    source: Memory,
    stride: Value,
    width: Value,
    first: Memory,
    weights: Memory,
    taps: Value,
    target: Memory,
    pitch: Value,
    later: Memory,
) -> None:
    """Eight resampled rows, written as eight columns. Sixteen rows' worth of ``later`` is prefetched."""
    starts = [source + (first + row).integer() * stride for row in range(8)]
    for step in loop(width, 8):
        column = step.min(width - 8)
        for line in range(8):
            (later + (step + line) * 16).prefetch()
        sums = [Variable(constant(0, 8)) for _ in starts]
        for tap in loop(taps):
            for row, (start, total) in enumerate(zip(starts, sums, strict=True)):
                total.value += (start + (tap * stride + column)).load(8) * (
                    weights + tap * 8 + row
                ).broadcast(8)
        for offset, values in enumerate(transpose([total.value for total in sums])):
            (target + (column + offset) * pitch).store(values)


@kernel
def _resize(source: Array, places: Array, picture: Array) -> None:
    """``source`` is three planes, or one of interleaved colours. Resampling and transposing twice is a resize."""
    planes, rows, line = source.shape
    _, height, width = picture.shape
    colours = 3 // planes
    tops, down = _taps(rows, height, places, 0)
    lefts, across = _taps(line // colours, width, places, 1)
    row_taps, column_taps = down.shape[1], across.shape[1]
    strip = np.empty(line * 8, np.float32)
    for plane in range(planes):
        for y in range(len(tops)):
            _eight_rows(
                (source, plane * rows * line),
                line,
                line,
                (tops, y * 8),
                (down, y * row_taps * 8),
                row_taps,
                strip,
                8,
                (source, (plane * rows + tops[y, 7] + row_taps) * line),
            )
            for colour in range(colours):
                start = ((plane + colour) * height + min(y * 8, height - 8)) * width
                for x in range(len(lefts)):
                    target = (picture, start + min(x * 8, width - 8))
                    _eight_rows(
                        (strip, colour * 8),
                        colours * 8,
                        8,
                        (lefts, x * 8),
                        (across, x * column_taps * 8),
                        column_taps,
                        target,
                        width,
                        (picture, start + 8 * width + 64 * x),
                    )
