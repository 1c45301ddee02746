"""Correlation of grids of cells with many small filters, through tiled Fourier transforms.

A 16x16 tile yields 11x11 responses for an eleventh of the direct sum's multiplications. Two tiles
travel as the real and imaginary halves of one complex *pair*, which real filters never mix.
Channels fill the vector lanes going in, and filters fill them coming out. The grids are transformed
once; then two groups of filters at a time pass over them, so that their responses stay in cache.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.search.fourier import PAIR, ROW, TILE, line, transform_columns
from hingebox.simd import LANES, Memory, Value, Variable, aligned, constant, loop, routine, when

SUPPORT = 6
"""The largest filter side. A larger filter is the sum of shifted pieces."""
START, PITCH, HEIGHT, WIDTH = range(4)
"""The columns of a *layout*, which has a row for each table in a flat array. They count vectors."""

_VALID = TILE - SUPPORT + 1
_BLOCK = 3
"""Pairs multiplied at once, at two frequencies and by two groups: 12 accumulators leave AVX2 four registers."""
_UNROLL = 2
_PLANES = 3
"""A spectrum is kept as a, b and a + b, for complex products of three multiplications."""
_SCRATCH = TILE * ROW + PAIR
_LINE = 16
"""Floats in a cache line."""
_SPECTRUM = TILE * TILE * _PLANES * LANES + 5 * _LINE
"""One pair's vector of channels, ``[frequency, plane, lane]``, padded to keep neighbours in different cache sets."""


def _frequencies() -> Array:
    """``[bin, (k, −k), (in a spectrum, in a scratch tile)]``: a real filter's values there are conjugates."""
    y, x = np.divmod(np.arange(TILE * TILE), TILE)
    places = np.column_stack([(y * TILE + x) * _PLANES * LANES, y * ROW + x * PAIR])
    opposite = places[-y % TILE * TILE + -x % TILE]
    return np.stack([places, opposite], axis=1)[places[:, 0] <= opposite[:, 0]]


def _basis() -> Array:
    """From a filter's cells to its conjugate spectrum, scaled for the inverse transform."""
    waves = np.exp(2j * np.pi * np.outer(np.arange(TILE), np.arange(SUPPORT)) / TILE)
    basis = np.kron(waves, waves)[_FREQUENCIES[:, 0, 0] // (_PLANES * LANES)] / TILE**2
    return np.stack([basis.real, basis.imag], axis=1).reshape(2 * _BINS, -1).astype(np.float32)


_FREQUENCIES = _frequencies()
_BINS = len(_FREQUENCIES)
_BASIS = _basis()


def lay_out(sizes: Array, room: Array) -> tuple[Array, int]:
    """The layout of tables of ``sizes``, each given ``room`` rows and columns, and the length they need."""
    ends = np.cumsum(room[:, 0] * room[:, 1])
    return np.column_stack([ends - room[:, 0] * room[:, 1], room[:, 1], sizes]), int(ends[-1])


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
        self._beyond = self._outside @ weights.sum(axis=(1, 2))
        self._spectra = aligned((self.groups, 2 * _BINS, channels * LANES))
        np.matmul(_BASIS, weights.reshape(self.groups, SUPPORT**2, channels * LANES), out=self._spectra)

    def correlate(
        self, grids: Sequence[Array], margin: Array, wanted: Array
    ) -> tuple[Array, Iterator[tuple[int, Array]]]:
        """A layout, and each group with its responses, which last until the next is asked for.

        A grid's table is indexed by the filter's top-left cell plus ``margin``, and reaches as far
        beyond its other sides. It is written at least where ``wanted[grid, group]``.
        """
        sizes = np.array([grid.shape[:2] for grid in grids])
        # Further out than a filter reaches, its response is constant and needs no tile.
        lead = np.minimum(margin, SUPPORT - 1)
        tiles = -(-(sizes + lead) // _VALID) * wanted.any(axis=1, keepdims=True)
        tiled = np.column_stack([np.broadcast_to(margin - lead, tiles.shape), tiles * _VALID])
        layout, length = lay_out(
            sizes + 2 * margin, np.maximum(sizes + 2 * margin, tiled[:, :2] + tiled[:, 2:])
        )
        firsts = np.concatenate([[0], np.cumsum((tiles[:, 0] * tiles[:, 1] + 1) // 2)])
        spectra = aligned((-(-firsts[-1] // _BLOCK), len(self._outside) // LANES * _BLOCK * _SPECTRUM))
        spectra[-1:] = 0  # stale denormals in unused pairs would be slow
        targets = np.empty((firsts[-1], 3), np.int64)
        scratch = aligned((4 * _BLOCK, _SCRATCH))
        for index in tiles[:, 0].nonzero()[0]:
            cells = _whole_vectors(grids[index])
            _transform(
                cells,
                self._outside,
                lead,
                tiled[index],
                layout[index],
                firsts[index],
                spectra,
                targets,
                scratch,
            )

        def groups() -> Iterator[tuple[int, Array]]:
            chosen, responses = wanted.any(axis=0).nonzero()[0], aligned((2, length + 8, LANES))
            for first in range(0, len(chosen), 2):
                two = chosen[first : first + 2].copy()
                _surround(self._beyond, two, wanted, layout, tiled, responses)
                _correlate(
                    spectra, firsts, targets, self._spectra, two, wanted, _FREQUENCIES, responses, scratch
                )
                yield from zip(two.tolist(), responses, strict=False)

        return layout, groups()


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


@routine
def _forward(tile: Memory, spectra: Memory) -> None:
    transform_columns(tile, TILE, inverse=False)
    for y in loop(TILE):
        for x, (a, b) in enumerate(line(tile + y * ROW, PAIR, inverse=False)):
            target = spectra + (y * TILE + x) * (_PLANES * LANES)
            for offset in range(-x * _PLANES * LANES % _LINE, _PLANES * LANES, _LINE):
                (target + (2 * TILE * _PLANES * LANES + offset)).prefetch()
            for plane, value in enumerate((a, b, a + b)):
                (target + plane * LANES).store(value)


@kernel
def _transform(
    cells: Array,
    outside: Array,
    lead: Array,
    tiled: Array,
    table: Array,
    first: int,
    spectra: Array,
    targets: Array,
    scratch: Array,
) -> None:
    """Fill ``spectra[block, channel // LANES, pair]`` from pair ``first`` on.

    ``targets[pair]`` is where the responses of its two tiles go, and their pitch.
    """
    rows, columns, channels = cells.shape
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
            start = (
                pair // _BLOCK * spectra.shape[1] + (channel // LANES * _BLOCK + pair % _BLOCK) * _SPECTRUM
            )
            _forward(scratch, (spectra, start))
        targets[pair, 2] = table[PITCH]


def _multiply(
    blocks: list[Memory], groups: list[Memory], vectors: Value, frequencies: Memory, products: Memory
) -> None:
    """At one bin, (a + ib)(c + id) summed over channels, as c(a + b) − b(c + d) and c(a + b) + a(d − c).

    At the opposite frequency the filter is conjugated, which is the same as swapping the halves of both
    the tile and the product. ``products`` are scratch tiles ``[block, group, pair]``.
    """
    here = [(frequencies + 2 * side).integer() for side in range(2)]
    places = [(frequencies + (2 * side + 1)).integer() for side in range(2)]
    rows = list(product(range(len(blocks)), range(2), range(_BLOCK)))
    sums = {(row, group): Variable(constant(0)) for row in rows for group in range(len(groups))}

    def accumulate(term: int) -> None:
        for vector in loop(vectors):
            inputs = {}
            for block, side, pair in rows:
                plane = (2, 1 - side, side)[term]
                start = (vector * _BLOCK + pair) * _SPECTRUM + here[side] + plane * LANES
                inputs[block, side, pair] = blocks[block] + start
                # One side's frequencies rise and the other's fall.
                (inputs[block, side, pair] + (2 - 4 * side) * _PLANES * LANES).prefetch()
            # Unrolling further makes LLVM spill the accumulators.
            for first in loop(LANES, _UNROLL):
                for lane in range(_UNROLL):
                    weights = []
                    for filters in groups:
                        real = filters + (vector * LANES + first + lane) * LANES
                        if term and lane * LANES % _LINE == 0:
                            (real + vectors * (LANES * LANES * (1 + term))).prefetch()
                        c, d = real.load(), (real + vectors * (LANES * LANES)).load()
                        weights.append((c, -(c + d), d - c)[term])
                    for row, start in inputs.items():
                        value = (start + (first + lane)).broadcast()
                        for group, weight in enumerate(weights):
                            sums[row, group].value += value * weight

    def halves(imaginary: int) -> Iterator[tuple[Variable, Memory]]:
        for ((block, side, pair), group), total in sums.items():
            tile = ((block * len(groups) + group) * _BLOCK + pair) * _SCRATCH
            yield total, products + places[side] + (tile + (imaginary ^ side) * LANES)

    accumulate(0)
    shared = {total: total.value for total in sums.values()}
    for imaginary in range(2):
        accumulate(1 + imaginary)
        for total, target in halves(imaginary):
            target.store(total.value)
            total.value = shared[total]


@routine
def _multiply_two_groups(
    blocks: Memory,
    count: Value,
    first: Memory,
    second: Memory,
    vectors: Value,
    frequencies: Memory,
    products: Memory,
) -> None:
    for index in loop(_BINS):
        groups = [filters + index * vectors * (LANES * PAIR) for filters in (first, second)]
        for block in loop(count):
            spectra = blocks + block * vectors * (_BLOCK * _SPECTRUM)
            _multiply(
                [spectra],
                groups,
                vectors,
                frequencies + index * 4,
                products + block * (2 * _BLOCK * _SCRATCH),
            )


@routine
def _multiply_one_group(
    first: Memory, second: Memory, filters: Memory, vectors: Value, frequencies: Memory, products: Memory
) -> None:
    for index in loop(_BINS):
        _multiply(
            [first, second],
            [filters + index * vectors * (LANES * PAIR)],
            vectors,
            frequencies + index * 4,
            products,
        )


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
    vectors, size, last = filters.shape[2] // LANES**2, spectra.shape[1], (stop - 1) // _BLOCK
    one, other = (
        (filters, groups[0] * filters[0].size),
        (filters, groups[-1] * filters[0].size),
    )
    for block in range(start // _BLOCK, last + 1, 2):
        count = min(last + 1 - block, 2)
        if len(groups) == 2:
            _multiply_two_groups((spectra, block * size), count, one, other, vectors, frequencies, scratch)
        else:
            second = (spectra, (block + count - 1) * size)
            _multiply_one_group((spectra, block * size), second, one, vectors, frequencies, scratch)
        for slot in range(len(groups)):
            for pair in range(max(block * _BLOCK, start), min((block + 2) * _BLOCK, stop)):
                tile = ((pair // _BLOCK - block) * len(groups) + slot) * _BLOCK + pair % _BLOCK
                base = slot * responses.shape[1]
                _inverse(
                    (scratch, tile * _SCRATCH),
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
