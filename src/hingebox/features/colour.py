"""What HOG normalises away: each cell's hue, brightness and contrast."""

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.simd import Memory, Value, Variable, constant, loop, routine, transpose

COLOUR_CHANNELS = 8
_GAIN = 0.4
"""Brings the channels to about the size of HOG's, so that one C suits both."""


@routine
def _column_sums(pixels: Memory, width: Value, rows: Value, sums: Memory) -> None:
    for step in loop(width, 8):
        x = step.min(width - 8)
        total = Variable(constant(0, 8))
        for row in loop(rows):
            total.value += (pixels + row * width + x).load(8)
        (sums + x).store(total.value)


@routine
def _describe(means: Memory, pitch: Value, count: Value, cells: Memory, channels: Value) -> None:
    for x in loop(count, 8):
        red, green, blue, energy = ((means + pitch * plane + x).load(8) for plane in range(4))
        light = (red + green + blue) * (1 / 3)
        # Dividing by the light keeps a hue the same in shade; the constant calms noise in the dark.
        redness = (red - green) * 3 / (light + 0.2)
        blueness = (blue - (red + green) * 0.5) * 3 / (light + 0.2)
        chroma = (redness * redness + blueness * blueness).sqrt() + 0.5
        contrast = energy.sqrt()
        planes = [
            *((hue / chroma).max(0) for hue in (redness, -redness, blueness, -blueness)),
            constant(0.5, 8) / chroma,
            (light * -2 + 1).max(0),
            (light * 2 - 1).max(0),
            contrast / (contrast + 0.05),
        ]
        for offset, values in enumerate(transpose([plane * _GAIN for plane in planes])):
            (cells + (x + offset) * channels).store(values)


@kernel
def fill_colour(
    picture: Array, energy: Array, cell: int, origin: int, cells: Array, first_channel: int
) -> None:
    """Write the colour channels of ``cells``, which has eight spare cells after its end."""
    _, height, width = picture.shape
    rows, columns, channels = cells.shape
    sums = np.empty(width, np.float32)
    means = np.zeros((4, columns + 8), np.float32)
    for row in range(rows):
        top = (row + origin) * cell
        tall = min(cell, height - top)
        for plane in range(3):
            _column_sums((picture, (plane * height + top) * width), width, tall, sums)
            for column in range(columns):
                left = (column + origin) * cell
                wide = min(cell, width - left)
                total = np.float32(0)
                for x in range(wide):
                    total += sums[np.uint64(left + x)]
                means[plane, column] = total / np.float32(255 * tall * wide)
        for column in range(columns):
            means[3, column] = energy[row + origin + 1, column + origin + 1] / (255.0 * cell * cell) ** 2
        _describe(means, columns + 8, columns, (cells, row * columns * channels + first_channel), channels)
