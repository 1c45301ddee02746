"""Resizing: area averaging to shrink, linear interpolation to enlarge.

A *picture* is a float32 array of three planes, ``(3, height, width)``.
"""

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import inline, kernel
from hingebox.simd import Memory, Value, Variable, constant, loop, routine, transpose

SMALLEST_SIDE = 8
"""Pixels; rows and columns are resampled eight at a time."""


def scaled_side(side: int, scale: float) -> int:
    return int(side * scale + 0.5)


def resize(source: Array, height: int, width: int) -> Array:
    """The picture of that size, from a picture or from ``(height, width, 3)`` pixels."""
    planar = source.shape[0] == 3
    if min(height, width, *(source.shape[1:] if planar else source.shape[:2])) < SMALLEST_SIDE:
        raise ValueError(f"cannot resize {source.shape} to {height}x{width}")
    # One layout and one writability keep the number of compiled variants at two.
    source = np.ascontiguousarray(source, np.uint8 if source.dtype == np.uint8 else np.float32).view()
    source.flags.writeable = False
    picture = np.empty((3, height, width), np.float32)
    planes, rows, columns = source.shape if planar else (1, *source.shape[:2])
    between = np.empty((planes, columns, 3 // planes * height), np.float32)
    _resample_rows(source.reshape(planes, rows, -1), between.reshape(planes, -1, height))
    between.flags.writeable = False
    _resample_rows(between, picture.reshape(planes, -1, width))
    return picture


@inline
def _taps(size: int, new_size: int) -> tuple[Array, Array]:
    """For each new sample, the first old one that it reads, and the weights from there."""
    ratio = size / new_size
    count = size // new_size if size % new_size == 0 else min(max(int(ratio) + 2 * (ratio > 1), 2), size)
    first = np.empty(new_size, np.int64)
    weights = np.empty((new_size, count), np.float32)
    for sample in range(new_size):
        start = sample * ratio if ratio >= 1 else min(max((sample + 0.5) * ratio - 0.5, 0.0), size - 1.0)
        length = max(ratio, 1.0)
        first[sample] = min(int(start), size - count)
        for tap in range(count):
            old = first[sample] + tap
            covered = min(old + 1.0, start + length) - max(float(old), start)
            weights[sample, tap] = covered / length if covered > (1e-3 if ratio > 1 else 0.0) else 0.0
    return first, weights


@routine
def _eight_rows(
    source: Memory, width: Value, first: Memory, weights: Memory, taps: Value, target: Memory, pitch: Value
) -> None:
    starts = [source + (first + row).integer() * width for row in range(8)]
    for step in loop(width, 8):
        column = step.min(width - 8)
        sums = [Variable(constant(0, 8)) for _ in starts]
        for tap in loop(taps):
            for row, (start, total) in enumerate(zip(starts, sums, strict=True)):
                total.value += (start + (tap * width + column)).load(8) * (
                    weights + taps * row + tap
                ).broadcast(8)
        for offset, values in enumerate(transpose([total.value for total in sums])):
            (target + (column + offset) * pitch).store(values)


@kernel
def _resample_rows(source: Array, target: Array) -> None:
    """Resample each plane down its rows and transpose it: twice over is a resize."""
    planes, size, width = source.shape
    new_size = target.shape[2]
    first, weights = _taps(size, new_size)
    taps = weights.shape[1]
    for plane in range(planes):
        for step in range(0, new_size, 8):
            row = min(step, new_size - 8)
            _eight_rows(
                (source, plane * size * width),
                width,
                (first, row),
                (weights, row * taps),
                taps,
                (target, plane * width * new_size + row),
                new_size,
            )
