"""The spectra of tiles, and their products with the spectra of filters."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from hingebox.boxes import Array
from hingebox.search.fourier import PAIR, ROW, TILE, line, transform_columns
from hingebox.simd import LANES, Memory, Value, Variable, constant, loop, routine

BLOCK = 3
"""Pairs multiplied at once, at two frequencies and by two groups: 12 accumulators leave AVX2 four registers."""
_UNROLL = 2
_PLANES = 3
"""A spectrum is kept as a, b and a + b, for complex products of three multiplications."""
SCRATCH = TILE * ROW + PAIR
_LINE = 16
"""Floats in a cache line."""
SPECTRUM = TILE * TILE * _PLANES * LANES + 5 * _LINE
"""One pair's vector of channels, ``[frequency, plane, lane]``, padded to keep neighbours in different cache sets."""


_Y, _X = np.divmod(np.arange(TILE * TILE), TILE)
_OPPOSITE = -_Y % TILE * TILE + -_X % TILE
UPPER_HALF = np.arange(TILE * TILE) <= _OPPOSITE
"""The frequencies at which a filter's spectrum is kept: its *bins*."""


def _frequencies() -> Array:
    """``[bin, (k, −k), (in a spectrum, in a scratch tile)]``: a real filter's values there are conjugates."""
    places = np.column_stack([(_Y * TILE + _X) * _PLANES * LANES, _Y * ROW + _X * PAIR])
    return np.stack([places, places[_OPPOSITE]], axis=1)[UPPER_HALF]


FREQUENCIES = _frequencies()
BINS = len(FREQUENCIES)


@routine
def forward(tile: Memory, spectra: Memory) -> None:
    transform_columns(tile, TILE, inverse=False)
    for y in loop(TILE):
        for x, (a, b) in enumerate(line(tile + y * ROW, PAIR, inverse=False)):
            target = spectra + (y * TILE + x) * (_PLANES * LANES)
            for offset in range(-x * _PLANES * LANES % _LINE, _PLANES * LANES, _LINE):
                (target + (2 * TILE * _PLANES * LANES + offset)).prefetch()
            for plane, value in enumerate((a, b, a + b)):
                (target + plane * LANES).store(value)


def _multiply(
    blocks: list[Memory], groups: list[Memory], vectors: Value, frequencies: Memory, products: Memory
) -> None:
    """At one bin, (a + ib)(c + id) summed over channels, as c(a + b) − b(c + d) and c(a + b) + a(d − c).

    At the opposite frequency the filter is conjugated, which is the same as swapping the halves of both
    the tile and the product. ``products`` are scratch tiles ``[block, group, pair]``.
    """
    here = [(frequencies + 2 * side).integer() for side in range(2)]
    places = [(frequencies + (2 * side + 1)).integer() for side in range(2)]
    rows = list(product(range(len(blocks)), range(2), range(BLOCK)))
    sums = {(row, group): Variable(constant(0)) for row in rows for group in range(len(groups))}

    def accumulate(term: int) -> None:
        for vector in loop(vectors):
            inputs = {}
            for block, side, pair in rows:
                plane = (2, 1 - side, side)[term]
                start = (vector * BLOCK + pair) * SPECTRUM + here[side] + plane * LANES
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
                    for row, source in inputs.items():
                        value = (source + (first + lane)).broadcast()
                        for group, weight in enumerate(weights):
                            sums[row, group].value += value * weight

    def halves(imaginary: int) -> Iterator[tuple[Variable, Memory]]:
        for ((block, side, pair), group), total in sums.items():
            tile = ((block * len(groups) + group) * BLOCK + pair) * SCRATCH
            yield total, products + places[side] + (tile + (imaginary ^ side) * LANES)

    accumulate(0)
    shared = {total: total.value for total in sums.values()}
    for imaginary in range(2):
        accumulate(1 + imaginary)
        for total, target in halves(imaginary):
            target.store(total.value)
            total.value = shared[total]


@routine
def multiply_two_groups(
    blocks: Memory,
    count: Value,
    first: Memory,
    second: Memory,
    vectors: Value,
    frequencies: Memory,
    products: Memory,
) -> None:
    for index in loop(BINS):
        groups = [filters + index * vectors * (LANES * PAIR) for filters in (first, second)]
        for block in loop(count):
            spectra = blocks + block * vectors * (BLOCK * SPECTRUM)
            _multiply(
                [spectra],
                groups,
                vectors,
                frequencies + index * 4,
                products + block * (2 * BLOCK * SCRATCH),
            )


@routine
def multiply_one_group(
    first: Memory, second: Memory, filters: Memory, vectors: Value, frequencies: Memory, products: Memory
) -> None:
    for index in loop(BINS):
        _multiply(
            [first, second],
            [filters + index * vectors * (LANES * PAIR)],
            vectors,
            frequencies + index * 4,
            products,
        )
