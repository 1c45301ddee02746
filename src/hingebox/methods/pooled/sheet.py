"""One view of an image as tables from which any box's features are read. Boxes are in cells."""

from functools import cached_property

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.pooled.algebra import Algebra, Values

CHANNELS, FEW_CHANNELS = 192, 32
"""Of the network's components: all that are kept, and the strongest, which serve for a box's surroundings."""
DETAIL = 4
"""Samples of colour and gradients along a cell's side."""
DETAIL_CHANNELS = 8
MAPS = 4
"""A class's maps say of each cell: is it in an object, near its centre, and how far right and down in it."""
_OPPONENTS = (np.array([[1, 1, 1], [4, -4, 0], [2, 2, -4]]) / (3 * 128)).astype(np.float32)


def detail(xp: Algebra, picture: Values, rows: int, columns: int) -> Values:
    """What the network's coarse cells blur: three opponent colours, edge strength in four directions, and 1."""
    height, width = rows * DETAIL, columns * DETAIL
    pixels = xp.resize(picture, 2 * height, 2 * width) - 128
    colours = (_OPPONENTS @ pixels.reshape(3, -1)).reshape(3, 2 * height, 2 * width)
    a, b, c, d = (colours[:, y::2, x::2] for y in (0, 1) for x in (0, 1))
    changes = (a + c - b - d) / 2, (a + b - c - d) / 2, a - d, b - c
    edges = [xp.sqrt(xp.sqrt((change * change).sum(0) + 1e-4))[None] for change in changes]
    ones = xp.constant(np.ones((1, height, width), np.float32))
    return xp.join([(a + b + c + d) / 4, *edges, ones], 0).transpose(1, 2, 0)


class Sheet:
    def __init__(self, xp: Algebra, cells: Values, detail: Values, map_weights: Array) -> None:
        """``map_weights`` is ``(channels + 1, classes + 1, MAPS)``. The last class is any object."""
        self.xp, self.cells, self._detail, self._map_weights = xp, cells, detail, map_weights
        self.rows, self.columns, self.channels = cells.shape
        self.any_object = map_weights.shape[1] - 1

    @cached_property
    def padded(self) -> Values:
        return self.xp.pad(self.cells)

    @cached_property
    def maps(self) -> Values:
        """``(classes + 1, rows + 2, columns + 2, MAPS)``, zero around the image."""
        weights = self._map_weights.reshape(self.channels + 1, -1)
        least = np.tile(np.array([0, 0, -1, -1], np.float32), self.any_object + 1)
        maps = (self.cells.reshape(-1, self.channels) @ weights[:-1] + weights[-1]).clip(least, 1)
        maps = self.xp.pad(maps.reshape(self.rows, self.columns, -1))
        return self.xp.packed(maps.reshape(self.rows + 2, self.columns + 2, -1, MAPS).transpose(2, 0, 1, 3))

    @cached_property
    def integral(self) -> Values:
        """``[0, y, x]`` sums the cells above and left of that corner."""
        return self._integral(self.padded)

    @cached_property
    def running(self) -> list[Values]:
        """For each axis, the strongest channels summed along the other one."""
        return [self.xp.running(self.padded[:, :, :FEW_CHANNELS], axis)[None] for axis in (0, 1)]

    @cached_property
    def few_integral(self) -> Values:
        return self.xp.running(self.running[0][0], 1)[None]

    @cached_property
    def detail_integral(self) -> Values:
        return self._integral(self.xp.pad(self._detail))

    def _integral(self, padded: Values) -> Values:
        return self.xp.running(self.xp.running(padded, 0), 1)[None]

    def bins(self, integral: Values, across: Values, along: Values, axis: int) -> Values:
        """``[along, box, across, channel]``: the sums between these edges."""
        corners = self.xp.lattice(integral, self.xp.count(across) * 0, across, along, axis)
        strips = corners[1:] - corners[:-1]
        return strips[:, :, 1:] - strips[:, :, :-1]

    def clipped(self, xyxy: Values) -> Values:
        """Within the image, and not thinner than a quarter of a cell."""
        size = np.array([self.columns, self.rows], np.float32)
        first = xyxy[:, :2].clip(0, size - 0.25)
        return self.xp.join([first, xyxy[:, 2:].clip(first + 0.25, size)], 1)
