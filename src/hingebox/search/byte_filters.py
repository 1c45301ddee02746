"""Filters and cells as bytes, whose products a processor makes four times as fast as those of floats.

Responses come in *runs* of eight positions along a row. They err by about half a hundredth of a filter's length.
"""

from collections.abc import Sequence

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import inline, kernel
from hingebox.memory import aligned
from hingebox.simd import (
    BYTES,
    Memory,
    Value,
    Variable,
    byte_products,
    constant,
    loop,
    no_products,
    routine,
    totals,
    when,
)

RUN = 8
CHANNELS = (32, 40)
"""The counts that the products are compiled for: a step known only at run time would halve their speed."""
_TOP = 40
"""The byte of a channel at its ceiling. With 16-bit sums, this makes cells and weights err about equally."""
_BYTES_IN_A_BAND = 1536
"""A filter is summed in 16 bits over bands of rows of at most this size, or of one row."""


class ByteFilters:
    def __init__(self, filters: Sequence[Array], outside: Array, ceilings: Array) -> None:
        """Each channel lies between 0 and its ceiling."""
        if len(ceilings) not in CHANNELS:
            raise ValueError(f"byte filters cannot have {len(ceilings)} channels")
        self._gains, self._outside = (_TOP / ceilings).astype(np.float32), outside
        rounded, bands, steps = zip(*(_as_bytes(taps / self._gains) for taps in filters), strict=True)
        starts = np.cumsum([0, *(rows.size for rows in rounded)])
        shapes = [
            (start, rows.size, rows.shape[1], band * rows.shape[1])
            for start, rows, band in zip(starts, rounded, bands, strict=False)
        ]
        weights = np.concatenate(rounded, axis=None, out=aligned((starts[-1],), np.int8))
        row_numbers = [
            np.arange(len(rows), dtype=np.uint8).repeat(rows.shape[1] // BYTES) for rows in rounded
        ]
        self.arrays = (
            weights,
            np.concatenate(row_numbers),
            np.array(shapes, np.int64),
            np.array(steps, np.float32),
        )
        """The weights; the row of each vector of them; each filter's start and its bytes in all, in a row and in
        a band; and the worth of its unit."""

    def quantise(self, cells: Array, before: Array, height: int, width: int) -> Array:
        """``(height, width, channels)``: the cells from ``before`` on, and outside cells around them."""
        padded = aligned((height + 1, width, len(self._gains)), np.uint8)
        _quantise(cells, self._gains, self._outside, before, padded)
        return padded[:-1]


def _as_bytes(taps: Array) -> tuple[Array, int, float]:
    height, width, channels = taps.shape
    rows = np.zeros((height, -(-width * channels // BYTES) * BYTES), np.int64)
    bands = min(-(-rows.size // _BYTES_IN_A_BAND), height)
    band, step = -(-height // bands), max(float(abs(taps).max()) / 126, 1e-30)
    # Neighbouring cells are alike, so a weight's rounding error cancels if the next one takes it on.
    running = taps.reshape(-1, channels).cumsum(axis=0, dtype=float)
    while True:
        whole = np.rint(running / step)
        whole[1:] -= whole[:-1].copy()
        rows[:, : width * channels] = whole.reshape(height, -1)
        # No 16-bit lane may overflow, whichever cells are at their ceiling.
        lanes = np.maximum([rows, -rows], 0).reshape(2, height, -1, BYTES // 2, 2).sum(axis=(2, 4))
        excess = np.add.reduceat(lanes, range(0, height, band), axis=1).max() * _TOP / np.iinfo(np.int16).max
        if excess <= 1:
            return rows.astype(np.int8), band, step
        step *= excess * 1.03


@routine
def _convert(
    cells: Memory, step: Value, count: Value, gains: Memory, channels: Value, target: Memory
) -> None:
    for known in CHANNELS:
        with when(channels.equals(known)):
            gain = gains.load(known)
            for x in loop(count):
                (target + x * known).store(((cells + x * step).load(known) * gain + 0.5).min(_TOP))


@routine
def _copy(source: Memory, count: Value, target: Memory) -> None:
    for step in loop(count, BYTES):
        offset = step.min(count - BYTES)
        (target + offset).store((source + offset).bytes())


@kernel
def _quantise(cells: Array, gains: Array, outside: Array, before: Array, padded: Array) -> None:
    """The last row of ``padded`` is spare."""
    (rows, columns, _), (height, width, channels) = cells.shape, padded.shape
    line = width * channels
    _convert(outside, 0, width, gains, channels, (padded, (height - 1) * line))
    for y in range(height - 1):
        _copy((padded, (height - 1) * line), line, (padded, y * line))
        if 0 <= y - before[0] < rows:
            source = (cells, (y - before[0]) * columns * channels)
            _convert(source, channels, columns, gains, channels, (padded, y * line + before[1] * channels))


@routine
def _respond(
    cells: Memory,
    channels: Value,
    line: Value,
    weights: Memory,
    row_numbers: Memory,
    shape: Memory,
    step: Memory,
    rows: Value,
    runs: Value,
    target: Memory,
    pitch: Value,
) -> None:
    size, length, band = ((shape + field).integer() for field in (1, 2, 3))
    for count in CHANNELS:
        with when(channels.equals(count)):
            for row in loop(rows):
                for x in loop(runs * RUN, RUN):
                    response = Variable(constant(0, RUN))
                    for first in loop(size, band):
                        sums = [Variable(no_products()) for _ in range(RUN)]
                        # One loop over rows and their vectors: each alone is too short.
                        for vector in loop(band.min(size - first) // BYTES):
                            offset, below = (
                                first + vector * BYTES,
                                (row_numbers + first // BYTES + vector).integer(),
                            )
                            here = cells + (row * line + x * count + offset + below * (line - length))
                            weight = (weights + offset).bytes()
                            for position, total in enumerate(sums):
                                total.value += byte_products((here + count * position).bytes(), weight)
                        response.value += totals([total.value for total in sums]) * step.broadcast(RUN)
                    (target + (row * pitch + x)).store(response.value)


@inline
def respond(
    cells: Array, y: int, x: int, filters: tuple, index: int, rows: int, runs: int, target: tuple, pitch: int
) -> None:
    """One filter's responses at ``rows`` by ``runs`` from a cell. It may read a cell past the filter's width."""
    (weights, row_numbers, shapes, steps), (_, width, channels) = filters, cells.shape
    start, source = shapes[index, 0], (cells, (y * width + x) * channels)
    own = (weights, start), (row_numbers, start // BYTES), (shapes, index * 4), (steps, index)
    _respond(source, channels, width * channels, own[0], own[1], own[2], own[3], rows, runs, target, pitch)
