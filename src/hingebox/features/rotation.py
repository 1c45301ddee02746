"""Turning an image so that objects at some angle stand upright, and mapping boxes back."""

import math
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel


@dataclass(frozen=True)
class Frame:
    """A canvas that holds the whole image, on which objects at ``angle`` degrees anticlockwise stand upright."""

    width: int
    height: int
    angle: float = 0.0

    @property
    def turn(self) -> Array:
        """Takes a direction (x, y) on the canvas to the image."""
        cos, sin = (round(wave(math.radians(self.angle)), 12) for wave in (math.cos, math.sin))
        return np.array([[cos, sin], [-sin, cos]])

    @property
    def canvas_size(self) -> Array:
        return np.ceil(abs(self.turn) @ (self.width, self.height)).astype(int)

    @property
    def to_image(self) -> Array:
        """The 2x3 affine map from the canvas to the image."""
        turn = self.turn
        return np.column_stack([turn, (np.array([self.width, self.height]) - turn @ self.canvas_size) / 2])

    def canvas(self, pixels: Array) -> Array:
        return warp(pixels, self.to_image, *self.canvas_size[::-1]) if self.angle else pixels

    def extents(self, sides: Array, roundness: Array | float) -> Array:
        """Width and height in the image of an upright shape between a rectangle (0) and an ellipse (1)."""
        if not self.angle:
            return sides
        turn = abs(self.turn)
        return (1 - roundness) * (sides @ turn) + roundness * np.sqrt(sides**2 @ turn**2)

    def image_boxes(self, xyxy: Array, roundness: Array | float) -> Array:
        if not self.angle:
            return xyxy
        centres = (xyxy[..., :2] + xyxy[..., 2:]) / 2 @ self.turn.T + self.to_image[:, 2]
        halves = self.extents(xyxy[..., 2:] - xyxy[..., :2], roundness) / 2
        return np.concatenate([centres - halves, centres + halves], axis=-1)


def warp(pixels: Array, to_source: Array, height: int, width: int, corner: tuple[int, int] = (0, 0)) -> Array:
    """Bilinear samples through a 2x3 affine map. Edges repeat, so the border adds no gradient.

    The result is the window whose first row and column are ``corner``.
    """
    source = np.ascontiguousarray(pixels, np.uint8 if pixels.dtype == np.uint8 else np.float32).view()
    source.flags.writeable = False
    warped = np.empty((height, width, 3), np.float32)
    _warp(source, np.ascontiguousarray(to_source, float), *corner, warped)
    return warped


@kernel
def _warp(source: Array, to_source: Array, first_row: int, first_column: int, warped: Array) -> None:
    rows, columns, _ = source.shape
    for row in range(warped.shape[0]):
        for column in range(warped.shape[1]):
            u, v = first_column + column + 0.5, first_row + row + 0.5
            x = to_source[0, 0] * u + to_source[0, 1] * v + to_source[0, 2] - 0.5
            y = to_source[1, 0] * u + to_source[1, 1] * v + to_source[1, 2] - 0.5
            x, y = min(max(x, 0.0), columns - 1.0), min(max(y, 0.0), rows - 1.0)
            left, top = np.uint64(x), np.uint64(y)
            right, bottom = np.uint64(min(x + 1, columns - 1.0)), np.uint64(min(y + 1, rows - 1.0))
            across, down = np.float32(x - left), np.float32(y - top)
            for colour in range(3):
                a, b = np.float32(source[top, left, colour]), np.float32(source[top, right, colour])
                c, d = np.float32(source[bottom, left, colour]), np.float32(source[bottom, right, colour])
                upper, lower = a + (b - a) * across, c + (d - c) * across
                warped[row, column, colour] = upper + (lower - upper) * down
