"""Correlation of grids of cells with many small filters, through tiled Fourier transforms.

A 16x16 tile yields 11x11 responses for an eleventh of the direct sum's multiplications. Two tiles
travel as the real and imaginary halves of one complex *pair*, which real filters never mix.
Channels fill the vector lanes going in, and filters fill them coming out. The grids are transformed
once; then two groups of filters at a time pass over them, so that their responses stay in cache.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from hingebox.blas import one_blas_thread
from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.memory import aligned
from hingebox.search.fourier import PAIR, ROW, TILE, line, transform_columns
from hingebox.search.spectra import (
    BINS,
    BLOCK,
    FREQUENCIES,
    SCRATCH,
    SPECTRUM,
    UPPER_HALF,
    forward,
    multiply_one_group,
    multiply_two_groups,
)
from hingebox.simd import LANES, Memory, Value, loop, routine, when

SUPPORT = 6
"""The largest filter side. A larger filter is the sum of shifted pieces."""
START, PITCH, HEIGHT, WIDTH = range(4)
"""The columns of a *layout*, which has a row for each table in a flat array. They count vectors."""

_VALID = TILE - SUPPORT + 1


def _basis() -> Array:
    """From a filter's cells to its conjugate spectrum, scaled for the inverse transform."""
    waves = np.exp(2j * np.pi * np.outer(np.arange(TILE), np.arange(SUPPORT)) / TILE)
    basis = np.kron(waves, waves)[UPPER_HALF] / TILE**2
    return np.stack([basis.real, basis.imag], axis=1).reshape(2 * BINS, -1).astype(np.float32)


_BASIS = _basis()


def lay_out(sizes: Array, room: Array) -> tuple[Array, int]:
    """The layout of tables of ``sizes``, each given ``room`` rows and columns, and the length they need."""
    layout, lengths = np.empty((len(sizes), 4), np.int64), room[:, 0] * room[:, 1]
    ends = lengths.cumsum()
    layout[:, START], layout[:, PITCH], layout[:, HEIGHT:] = ends - lengths, room[:, 1], sizes
    return layout, int(ends[-1])


class Plan:
    """Where the tiles and the tables of responses lie, for grids of some sizes."""

    def __init__(self, sizes: Array, margin: Array, unread: Array, wanted: Array) -> None:
        """A grid's table is indexed by the filter's top-left cell plus ``margin``, and reaches as far beyond
        its other sides. It is right where ``wanted[grid, group]``, except from ``unread`` cells before the
        grid's end, along an axis where that is positive.
        """
        self.wanted, used = np.ascontiguousarray(wanted), wanted.sum(axis=1) > 0
        self.grids = np.flatnonzero(used).tolist()
        groups = np.flatnonzero(wanted.any(axis=0))
        self.twos = [groups[first : first + 2].copy() for first in range(0, len(groups), 2)]
        # Further out than a filter reaches, its response is constant and needs no tile.
        self.lead = np.minimum(margin, SUPPORT - 1)
        tiles = np.maximum(-((unread - sizes - self.lead) // _VALID), 1) * used[:, None]
        self.tiled = np.empty((len(sizes), 4), np.int64)
        """The top, left, height and width of what the tiles cover in each table."""
        self.tiled[:, :2], self.tiled[:, 2:] = margin - self.lead, tiles * _VALID
        shapes = sizes + 2 * margin
        self.layout, self.length = lay_out(shapes, np.maximum(shapes, self.tiled[:, :2] + self.tiled[:, 2:]))
        self.firsts = np.concatenate([[0], ((tiles[:, 0] * tiles[:, 1] + 1) // 2).cumsum()])
        """Each grid's first pair of tiles."""


class FilterBank:
    """Filter ``k`` answers in group ``k // LANES``, lane ``k % LANES``."""

    def __init__(self, filters: Sequence[Array], outside: Array) -> None:
        """``filters`` are ``(height, width, channels)``; ``outside`` is every cell beyond a grid."""
        self._outside = _whole_vectors(outside.astype(np.float32))
        self.groups, channels = -(-len(filters) // LANES), len(self._outside)
        weights = np.zeros((self.groups, SUPPORT, SUPPORT, channels, LANES), np.float32)
        for index, taps in enumerate(filters):
            height, width, depth = taps.shape
            weights[index // LANES, :height, :width, :depth, index % LANES] = taps
        self._spectra = aligned((self.groups, 2 * BINS, channels * LANES))
        # BLAS rounds by its thread count, and every copy of a model must score alike.
        with one_blas_thread():
            self._beyond = self._outside @ weights.sum(axis=(1, 2))
            np.matmul(_BASIS, weights.reshape(self.groups, SUPPORT**2, channels * LANES), out=self._spectra)

    def correlate(self, grids: Sequence[Array], plan: Plan) -> Iterator[tuple[int, Array]]:
        """Each wanted group with its responses in the plan's layout. They last until the next is asked for."""
        vectors, pairs = len(self._outside) // LANES, int(plan.firsts[-1])
        spectra = aligned((-(-pairs // BLOCK), vectors * BLOCK * SPECTRUM))
        spectra[-1:] = 0  # stale denormals in unused pairs would be slow
        targets, scratch = np.empty((pairs, 3), np.int64), aligned((4 * BLOCK, SCRATCH))
        for grid in plan.grids:
            cells = _whole_vectors(grids[grid])
            _transform(
                cells,
                self._outside,
                grid,
                plan.lead,
                plan.tiled,
                plan.layout,
                plan.firsts,
                spectra,
                targets,
                scratch,
            )
        responses = aligned((2, plan.length + 8, LANES))
        for two in plan.twos:
            _surround(self._beyond, two, plan.wanted, plan.layout, plan.tiled, responses)
            _correlate(
                spectra,
                plan.firsts,
                targets,
                self._spectra,
                two,
                plan.wanted,
                FREQUENCIES,
                responses,
                scratch,
            )
            yield from zip(two.tolist(), responses, strict=False)


def _whole_vectors(cells: Array) -> Array:
    missing = -cells.shape[-1] % LANES
    return np.pad(cells, [(0, 0)] * (cells.ndim - 1) + [(0, missing)]) if missing else cells


@routine
def _gather(
    cells: Memory, channels: Value, start: Value, stop: Value, outside: Memory, tile_row: Memory
) -> None:
    """One row of a tile: columns ``start`` to ``stop`` lie in the grid."""
    beyond = outside.load()
    with when(stop - start < TILE):
        for x in range(TILE):
            (tile_row + x * PAIR).store(beyond)
    for offset in loop(stop - start):
        (tile_row + (start + offset) * PAIR).store((cells + (start + offset) * channels).load())


@kernel
def _transform(
    cells: Array,
    outside: Array,
    grid: int,
    lead: Array,
    all_tiled: Array,
    layout: Array,
    firsts: Array,
    spectra: Array,
    targets: Array,
    scratch: Array,
) -> None:
    """Fill ``spectra[block, channel // LANES, pair]`` for one grid's pairs.

    ``targets[pair]`` is where the responses of its two tiles go, and their pitch.
    """
    (rows, columns, channels), tiled, table, first = cells.shape, all_tiled[grid], layout[grid], firsts[grid]
    across = tiled[3] // _VALID
    tiles = across * (tiled[2] // _VALID)
    for pair in range(first, first + (tiles + 1) // 2):
        for channel in range(0, channels, LANES):
            for half in range(2):
                tile = min(2 * (pair - first) + half, tiles - 1)
                y, x = tile // across * _VALID, tile % across * _VALID
                targets[pair, half] = table[START] + (tiled[0] + y) * table[PITCH] + tiled[1] + x
                y, x = y - lead[0], x - lead[1]
                for row in range(TILE):
                    stop = min(columns - x, TILE) if 0 <= y + row < rows else 0
                    source = (cells, ((y + row) * columns + x) * channels + channel)
                    target = (scratch, row * ROW + half * LANES)
                    _gather(source, channels, max(-x, 0), stop, (outside, channel), target)
            start = pair // BLOCK * spectra.shape[1] + (channel // LANES * BLOCK + pair % BLOCK) * SPECTRUM
            forward(scratch, (spectra, start))
        targets[pair, 2] = table[PITCH]


@routine
def _inverse(tile: Memory, first: Memory, second: Memory, pitch: Value) -> None:
    transform_columns(tile, _VALID, inverse=True)
    for y in loop(_VALID):
        for x, halves in enumerate(line(tile + y * ROW, PAIR, inverse=True)[:_VALID]):
            for target, value in zip((first, second), halves, strict=True):
                (target + (y * pitch + x) * LANES).store(value)


@kernel
def _correlate(
    spectra: Array,
    firsts: Array,
    targets: Array,
    filters: Array,
    groups: Array,
    wanted: Array,
    frequencies: Array,
    responses: Array,
    scratch: Array,
) -> None:
    start, stop = firsts[-1], 0
    for grid in range(len(wanted)):
        if wanted[grid, groups[0]] or wanted[grid, groups[-1]]:
            start, stop = min(start, firsts[grid]), firsts[grid + 1]
    vectors, size, last = filters.shape[2] // LANES**2, spectra.shape[1], (stop - 1) // BLOCK
    one, other = (
        (filters, groups[0] * filters[0].size),
        (filters, groups[-1] * filters[0].size),
    )
    for block in range(start // BLOCK, last + 1, 2):
        count = min(last + 1 - block, 2)
        if len(groups) == 2:
            multiply_two_groups((spectra, block * size), count, one, other, vectors, frequencies, scratch)
        else:
            second = (spectra, (block + count - 1) * size)
            multiply_one_group((spectra, block * size), second, one, vectors, frequencies, scratch)
        for slot in range(len(groups)):
            for pair in range(max(block * BLOCK, start), min((block + 2) * BLOCK, stop)):
                tile = ((pair // BLOCK - block) * len(groups) + slot) * BLOCK + pair % BLOCK
                base = slot * responses.shape[1]
                _inverse(
                    (scratch, tile * SCRATCH),
                    (responses, (base + targets[pair, 0]) * LANES),
                    (responses, (base + targets[pair, 1]) * LANES),
                    targets[pair, 2],
                )


@routine
def _fill(vector: Memory, target: Memory, count: Value) -> None:
    value = vector.load()
    for x in loop(count):
        (target + x * LANES).store(value)


@kernel
def _surround(
    beyond: Array, groups: Array, wanted: Array, layout: Array, tiled: Array, responses: Array
) -> None:
    """Write the responses that no tile covers."""
    for slot in range(len(groups)):
        vector = (beyond, groups[slot] * LANES)
        for grid in range(len(layout)):
            for y in range(layout[grid, HEIGHT] * wanted[grid, groups[slot]]):
                row = slot * responses.shape[1] + layout[grid, START] + y * layout[grid, PITCH]
                left = tiled[grid, 1]
                right = left + tiled[grid, 3] * (0 <= y - tiled[grid, 0] < tiled[grid, 2])
                _fill(vector, (responses, row * LANES), left)
                _fill(vector, (responses, (row + right) * LANES), layout[grid, WIDTH] - right)
