"""The strongest colour gradient at each pixel, and which of 18 directions it is nearest."""

from itertools import pairwise

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.simd import Memory, Value, constant, loop, routine

DIRECTIONS = 18
OVERHANG = 8
"""Columns past the picture that repeat its last gradient, for cells that overhang it."""

# Cosine and sine of 0°, 20°, ... 80° to four decimals. As whole numbers, they compare exactly.
_AXES = [(round(1e4 * np.cos(angle)), round(1e4 * np.sin(angle))) for angle in np.radians(range(0, 90, 20))]


@routine
def _row(pixels: Memory, width: Value, plane: Value, magnitude: Memory, direction: Memory) -> None:
    """Columns 1 to width − 2. Needs ten columns."""
    for step in loop(width - 2, 8):
        x = step.min(width - 10) + 1
        dx = dy = constant(0, 8)
        strongest = constant(-1, 8)
        for colour in range(3):
            here = pixels + plane * colour + x
            across = (here + 1).load(8) - (here + -1).load(8)
            down = (here + width).load(8) - (here + width * -1).load(8)
            strength = across * across + down * down
            wins = strength > strongest
            dx, dy, strongest = across.where(wins, dx), down.where(wins, dy), strength.where(wins, strongest)
        run, rise = dx.max(-dx), dy.max(-dy)
        sector = constant(0, 8)
        for (cos, sin), (next_cos, next_sin) in pairwise(_AXES):
            sector = (sector + 1).where(rise * (next_sin - sin) > run * (cos - next_cos), sector)
        downward = (-sector + 9).where(dx < 0, sector)
        upward = (-sector + 18).where(sector > 0, 0).where(dx > 0, sector + 9)
        (magnitude + x).store(strongest.sqrt())
        (direction + x).store(upward.where(dy < 0, downward))


def gradients(picture: Array) -> tuple[Array, Array]:
    """Magnitudes and directions, `OVERHANG` columns wider. The first column and the outer rows are unset."""
    _, height, width = picture.shape
    magnitude, direction = (np.empty((height, width + OVERHANG), kind) for kind in (np.float32, np.uint8))
    _gradients(picture, magnitude, direction)
    return magnitude, direction


@kernel
def _gradients(picture: Array, magnitude: Array, direction: Array) -> None:
    (_, height, width), pitch = picture.shape, magnitude.shape[1]
    for y in range(1, height - 1):
        _row((picture, y * width), width, height * width, (magnitude, y * pitch), (direction, y * pitch))
        for x in range(width - 1, pitch):
            magnitude[y, x] = magnitude[y, width - 2]
            direction[y, x] = direction[y, width - 2]
