"""The strongest colour gradient at each pixel, and which of 18 directions it is nearest."""

from itertools import pairwise

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.memory import aligned
from hingebox.simd import Memory, Value, constant, loop, routine

DIRECTIONS = 18
OVERHANG = 8
"""Columns past the picture that repeat its last gradient, for cells that overhang it."""

# Cosine and sine of 0°, 20°, ... 80° to four decimals. As whole numbers, they compare exactly.
AXES = [(round(1e4 * np.cos(angle)), round(1e4 * np.sin(angle))) for angle in np.radians(range(0, 90, 20))]


@routine
def _row(pixels: Memory, width: Value, plane: Value, magnitude: Memory, direction: Memory) -> None:
    """Columns 1 to width − 2. Needs ten columns."""
    for step in loop(width - 2, 16):
        # Two vectors at a time hide the latency of the long chain of choices.
        xs = [(step + offset).min(width - 10) + 1 for offset in (0, 8)]

        def load(place: Memory, xs: list[Value] = xs) -> Value:
            return (place + xs[0]).load(8).shuffle((place + xs[1]).load(8), range(16))

        for colour in range(3):
            here = pixels + plane * colour
            across, down = load(here + 1) - load(here + -1), load(here + width) - load(here + width * -1)
            strength = across * across + down * down
            if colour == 0:
                dx, dy, strongest = across, down, strength
            else:
                wins = strength > strongest
                dx, dy, strongest = across.where(wins, dx), down.where(wins, dy), strength.max(strongest)
        run, rise = abs(dx), abs(dy)
        passed = [
            constant(1, 16).where(rise * (next_sin - sin) > run * (cos - next_cos), 0)
            for (cos, sin), (next_cos, next_sin) in pairwise(AXES)
        ]
        sector = (passed[0] + passed[1]) + (passed[2] + passed[3])
        downward = (-sector + 9).where(dx < 0, sector)
        upward = (-sector + 18).where(sector > 0, 0).where(dx > 0, sector + 9)
        for target, values in ((magnitude, strongest.sqrt()), (direction, upward.where(dy < 0, downward))):
            for half, x in enumerate(xs):
                (target + x).store(values.shuffle(values, range(8 * half, 8 * half + 8)))


def gradients(picture: Array) -> tuple[Array, Array]:
    """Magnitudes and directions, `OVERHANG` columns wider. The first column and the outer rows are unset."""
    _, height, width = picture.shape
    shape = height, width + OVERHANG
    magnitude, direction = aligned(shape), aligned(shape, np.uint8)
    _gradients(picture, magnitude, direction)
    return magnitude, direction


@kernel
def _gradients(picture: Array, magnitude: Array, direction: Array) -> None:
    (_, height, width), pitch = picture.shape, magnitude.shape[1]
    for y in range(1, height - 1):
        _row((picture, y * width), width, height * width, (magnitude, y * pitch), (direction, y * pitch))
        last = magnitude[y, width - 2], direction[y, width - 2]
        for offset in range(OVERHANG + 1):
            x = np.uint64(width - 1 + offset)
            magnitude[y, x], direction[y, x] = last
