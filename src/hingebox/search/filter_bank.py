"""Correlation of a grid of cells with many small filters, through tiled Fourier transforms.

A 16x16 tile yields 11x11 responses for about a sixth of the direct sum's operations. Two tiles
travel as the real and imaginary halves of one complex tile, which real filters never mix.
Channels fill the vector lanes going in, and filters fill them coming out.
"""

import cmath
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.simd import LANES, Memory, Value, Variable, aligned, constant, loop, routine, when

SUPPORT = 6
"""The largest filter side. A larger filter is the sum of shifted pieces."""
_TILE = 16
_VALID = _TILE - SUPPORT + 1
_BINS = _TILE * _TILE
_BATCH = 6
"""Complex tiles multiplied at once: 12 accumulators leave AVX2 four registers."""
_PAIR = 2 * LANES
_ROW = (_TILE + 1) * _PAIR
"""Pitch of a scratch tile; a power of two would crowd its columns into few cache sets."""

_Complex = tuple[Value, Value]


class Window(NamedTuple):
    """A rectangle of filter positions (top-left cells). It may reach beyond the grid."""

    top: int
    left: int
    height: int
    width: int


def _basis() -> Array:
    """From a filter's cells to its conjugate spectrum, scaled for the inverse transform."""
    waves = np.exp(2j * np.pi * np.outer(np.arange(_TILE), np.arange(SUPPORT)) / _TILE)
    basis = np.kron(waves, waves) / _BINS
    return np.stack([basis.real, basis.imag], axis=1).reshape(2 * _BINS, -1).astype(np.float32)


_BASIS = _basis()


class FilterBank:
    """Filter ``k`` answers in group ``k // LANES``, lane ``k % LANES``."""

    def __init__(self, filters: Sequence[Array], outside: Array) -> None:
        """``filters`` are ``(height, width, channels)``; ``outside`` is every cell beyond the grid."""
        self._outside = _whole_vectors(outside.astype(np.float32))
        self.groups = -(-len(filters) // LANES)
        weights = np.zeros((self.groups, SUPPORT, SUPPORT, len(self._outside), LANES), np.float32)
        for index, taps in enumerate(filters):
            height, width, channels = taps.shape
            weights[index // LANES, :height, :width, :channels, index % LANES] = taps
        self._beyond = self._outside @ weights.sum(axis=(1, 2))
        self._spectra = aligned((self.groups, 2 * _BINS, len(self._outside) * LANES))
        np.matmul(
            _BASIS, weights.reshape(self.groups, SUPPORT**2, len(self._outside) * LANES), out=self._spectra
        )

    def correlate(self, cells: Array, window: Window, groups: Array) -> Array:
        """Responses ``[group, y − top, x − left, lane]``. Only the listed groups are written."""
        responses = aligned((self.groups, window.height, window.width, LANES))
        spectra = aligned((_BINS * (_BATCH * 2 * len(self._outside) + _PAIR),))
        scratch = aligned((_TILE * _ROW + _BINS * (_BATCH + 1) * _PAIR,))
        _correlate(
            _whole_vectors(cells),
            self._outside,
            self._spectra,
            self._beyond,
            groups,
            window.top,
            window.left,
            responses,
            spectra,
            scratch,
        )
        return responses


def _whole_vectors(cells: Array) -> Array:
    missing = -cells.shape[-1] % LANES
    return np.pad(cells, [(0, 0)] * (cells.ndim - 1) + [(0, missing)]) if missing else cells


def _fourier(values: list[_Complex]) -> list[_Complex]:
    """The discrete Fourier transform, by decimation in time."""
    size = len(values)
    if size == 1:
        return values
    sums, differences = [], []
    for k, ((a, b), (c, d)) in enumerate(zip(_fourier(values[::2]), _fourier(values[1::2]), strict=True)):
        if 4 * k == size:
            c, d = d, -c
        elif k:
            turn = cmath.exp(-2j * cmath.pi * k / size)
            c, d = c * turn.real - d * turn.imag, c * turn.imag + d * turn.real
        sums.append((a + c, b + d))
        differences.append((a - c, b - d))
    return sums + differences


def _transform_line(
    source: Memory, step: Value | int, target: Memory, target_step: Value | int, inverse: bool
) -> None:
    # Swapping real and imaginary halves, before and after, inverts the transform.
    real, imaginary = (LANES, 0) if inverse else (0, LANES)
    values = [
        ((source + step * k + real).load(), (source + step * k + imaginary).load()) for k in range(_TILE)
    ]
    for k, (a, b) in enumerate(_fourier(values)[: _VALID if inverse else _TILE]):
        (target + target_step * k + real).store(a)
        (target + target_step * k + imaginary).store(b)


@routine
def _gather(
    cells: Memory, channels: Value, start: Value, stop: Value, outside: Memory, tile_row: Memory
) -> None:
    """One row of a tile: columns ``start`` to ``stop`` lie in the grid."""
    beyond = outside.load()
    with when(stop - start < _TILE):
        for x in range(_TILE):
            (tile_row + x * _PAIR).store(beyond)
    for offset in loop(stop - start):
        (tile_row + (start + offset) * _PAIR).store((cells + (start + offset) * channels).load())


@routine
def _forward(tile: Memory, spectra: Memory, pitch: Value) -> None:
    for x in loop(_TILE):
        _transform_line(tile + x * _PAIR, _ROW, tile + x * _PAIR, _ROW, False)
    for y in loop(_TILE):
        _transform_line(tile + y * _ROW, _PAIR, spectra + y * pitch * _TILE, pitch, False)


@routine
def _multiply(
    spectra: Memory, pitch: Value, filters: Memory, channels: Value, pairs: Value, products: Memory
) -> None:
    """For each frequency, the complex product of tiles x channels with channels x lanes."""
    for count in range(2, _BATCH + 1, 2):
        with when((pairs + 1).equals(count) + pairs.equals(count)):
            for frequency in loop(_BINS):
                sums = [(Variable(constant(0)), Variable(constant(0))) for _ in range(count)]
                weights = filters + frequency * channels * _PAIR
                for first in loop(channels, LANES):
                    for lane in loop(LANES):
                        c = (weights + (first + lane) * LANES).load()
                        d = (weights + (first + lane + channels) * LANES).load()
                        inputs = spectra + frequency * pitch + first * (2 * _BATCH) + lane
                        for pair, (real, imaginary) in enumerate(sums):
                            a = (inputs + pair * _PAIR).broadcast()
                            real.value += a * c
                            imaginary.value += a * d
                            b = (inputs + pair * _PAIR + LANES).broadcast()
                            real.value -= b * d
                            imaginary.value += b * c
                for pair, (real, imaginary) in enumerate(sums):
                    target = products + frequency * ((_BATCH + 1) * _PAIR) + pair * _PAIR
                    target.store(real.value)
                    (target + LANES).store(imaginary.value)


@routine
def _inverse(products: Memory, tile: Memory) -> None:
    pitch = (_BATCH + 1) * _PAIR
    for y in loop(_TILE):
        _transform_line(products + y * (pitch * _TILE), pitch, tile + y * _ROW, _PAIR, True)
    for x in loop(_VALID):
        _transform_line(tile + x * _PAIR, _ROW, tile + x * _PAIR, _ROW, True)


@routine
def _copy(
    source: Memory, step: Value, pitch: Value, rows: Value, columns: Value, target: Memory, width: Value
) -> None:
    for y in loop(rows):
        for x in loop(columns):
            (target + (y * width + x) * LANES).store((source + y * pitch + x * step).load())


@kernel
def _correlate(
    cells: Array,
    outside: Array,
    filters: Array,
    beyond: Array,
    groups: Array,
    top: int,
    left: int,
    responses: Array,
    spectra: Array,
    scratch: Array,
) -> None:
    rows, columns, channels = cells.shape
    _, height, width, _ = responses.shape
    # Positions in the window where a filter touches the grid; elsewhere its response is constant.
    y0, x0 = min(max(1 - SUPPORT - top, 0), height), min(max(1 - SUPPORT - left, 0), width)
    y1, x1 = max(min(rows - top, height), y0), max(min(columns - left, width), x0)
    for group in groups:
        for y, x, tall, wide in (
            (0, 0, y0, width),
            (y1, 0, height - y1, width),
            (y0, 0, y1 - y0, x0),
            (y0, x1, y1 - y0, width - x1),
        ):
            _copy(
                (beyond, group * LANES),
                0,
                0,
                tall,
                wide,
                (responses, ((group * height + y) * width + x) * LANES),
                width,
            )

    across = (x1 - x0 + _VALID - 1) // _VALID
    tiles = across * ((y1 - y0 + _VALID - 1) // _VALID)
    pitch = _BATCH * 2 * channels + _PAIR
    products = _TILE * _ROW
    for first in range(0, tiles, 2 * _BATCH):
        pairs = (min(2 * _BATCH, tiles - first) + 1) // 2
        # Products come two pairs at a time, and must not meet stale, slow denormals.
        for pair in range(pairs + pairs % 2):
            for channel in range(0, channels, LANES):
                for half in range(2):
                    tile = min(first + 2 * pair + half, tiles - 1)
                    y, x = top + y0 + tile // across * _VALID, left + x0 + tile % across * _VALID
                    for row in range(_TILE):
                        stop = min(columns - x, _TILE) if 0 <= y + row < rows else 0
                        source = ((y + row) * columns + x) * channels + channel
                        _gather(
                            (cells, source),
                            channels,
                            max(-x, 0),
                            stop,
                            (outside, channel),
                            (scratch, row * _ROW + half * LANES),
                        )
                _forward(scratch, (spectra, channel * 2 * _BATCH + pair * _PAIR), pitch)
        for group in groups:
            _multiply(
                spectra,
                pitch,
                (filters, group * _BINS * channels * _PAIR),
                channels,
                pairs,
                (scratch, products),
            )
            for pair in range(pairs):
                _inverse((scratch, products + pair * _PAIR), scratch)
                for tile in range(first + 2 * pair, min(first + 2 * pair + 2, tiles)):
                    y, x = y0 + tile // across * _VALID, x0 + tile % across * _VALID
                    target = ((group * height + y) * width + x) * LANES
                    _copy(
                        (scratch, tile % 2 * LANES),
                        _PAIR,
                        _ROW,
                        min(_VALID, y1 - y),
                        min(_VALID, x1 - x),
                        (responses, target),
                        width,
                    )
