"""Fourier transforms of 16x16 complex tiles, as vector code: each lane is a transform of its own."""

import cmath

from hingebox.simd import LANES, Memory, Value, loop

TILE = 16
PAIR = 2 * LANES
"""A complex vector: the real parts, then the imaginary."""
ROW = (TILE + 1) * PAIR
"""Pitch of a scratch tile; a power of two would crowd its columns into few cache sets."""

Complex = tuple[Value, Value]


def transform(values: list[Complex]) -> list[Complex]:
    """By decimation in time. Swapping real and imaginary halves, before and after, inverts it."""
    size = len(values)
    if size == 1:
        return values
    sums, differences = [], []
    for k, ((a, b), (c, d)) in enumerate(zip(transform(values[::2]), transform(values[1::2]), strict=True)):
        if 4 * k == size:
            c, d = d, -c
        elif k:
            # With the cosine factored out, each of the four results is one fused multiply-add.
            turn = cmath.exp(-2j * cmath.pi * k / size)
            slope = turn.imag / turn.real
            c, d = (c - d * slope) * turn.real, (d + c * slope) * turn.real
        sums.append((a + c, b + d))
        differences.append((a - c, b - d))
    return sums + differences


def line(source: Memory, step: int, inverse: bool) -> list[Complex]:
    """The transform of a row or column of a scratch tile. The inverse is not scaled."""
    values = [((source + step * k).load(), (source + (step * k + LANES)).load()) for k in range(TILE)]
    if inverse:
        return [(b, a) for a, b in transform([(b, a) for a, b in values])]
    return transform(values)


def transform_columns(tile: Memory, kept_rows: int, inverse: bool) -> None:
    for x in loop(TILE):
        column = tile + x * PAIR
        for y, (real, imaginary) in enumerate(line(column, ROW, inverse)[:kept_rows]):
            (column + y * ROW).store(real)
            (column + (y * ROW + LANES)).store(imaginary)
