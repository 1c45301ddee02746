"""How finely an image is cut into cells, and the windows in which a large one is searched."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array
from hingebox.features.network.tiles import Cut, cuts
from hingebox.features.pyramid_window import Canvas
from hingebox.features.resize import SMALLEST_SIDE
from hingebox.features.rotation import Frame

MOST_ENLARGEMENT = 4
MOST_IMAGE_CELLS = 50_000
"""Of an image that is resized as a whole."""
_WINDOW = 96
_WIDEST_MARGIN = 40
"""Cells."""


@dataclass(frozen=True)
class Scale:
    """Objects of photographs keep their share of the frame, and those of scans and fixed cameras their pixels."""

    relative: bool
    value: float
    """The cells of a whole image if ``relative``, and otherwise a cell's side in pixels."""

    def cell(self, width: int, height: int) -> float:
        """A cell's side in the pixels of such an image."""
        return math.sqrt(width * height / self.value) if self.relative else self.value


@dataclass(frozen=True)
class Window:
    """A part of an image's grid of cells."""

    shape: tuple[int, int]
    """The whole grid's rows and columns."""
    down: Cut
    across: Cut

    @property
    def corner(self) -> Array:
        return np.array([self.across.whole.start, self.down.whole.start] * 2, np.float32)

    @property
    def bounds(self) -> Array:
        """``[(top, left), (bottom, right)]`` in cells."""
        down, across = self.down.whole, self.across.whole
        return np.array([(down.start, across.start), (down.stop, across.stop)])

    @property
    def core(self) -> Array:
        """Where its boxes' centres may lie. Cores overlap by a cell, so that no object falls between two."""
        down, across = self.down.core, self.across.core
        return np.array(
            [across.start - 0.5, down.start - 0.5, across.stop + 0.5, down.stop + 0.5], np.float32
        )

    def cell_sides(self, width: int, height: int) -> Array:
        """In the image's pixels, as ``x, y, x, y``."""
        return np.array([width / self.shape[1], height / self.shape[0]] * 2)

    def picture(self, pixels: Array, stride: int) -> Array:
        if min(pixels.shape[:2]) < SMALLEST_SIDE:
            for axis in (0, 1):
                pixels = np.repeat(np.asarray(pixels), -(-SMALLEST_SIDE // pixels.shape[axis]), axis)
        canvas = Canvas(pixels, Frame(pixels.shape[1], pixels.shape[0], 0))
        return canvas.resized([(self.shape[0] * stride, self.shape[1] * stride)], self.bounds * stride)


def windows(width: int, height: int, cell: float, largest: float) -> Iterator[Window]:
    """They overlap by enough for objects of the ``largest`` size, in cells."""
    shape = max(round(height / cell), 2), max(round(width / cell), 2)
    margin = 2 * min(math.ceil(0.3 * largest + 1), _WIDEST_MARGIN // 2)
    downs, acrosses = (cuts(side, max(_WINDOW, 4 * margin), margin, 2) for side in shape)
    return (Window(shape, down, across) for down in downs for across in acrosses)


def octaves(extents: Array, asked: Sequence[Sequence[float]], usual: Sequence[Sequence[float]]) -> range:
    """The fewest doublings of the cell that find the sizes ``asked`` for.

    With none, one pass finds each class's ``extents``, which stand for the ``usual`` sizes.
    """
    wanted, covered = ([np.min(each, axis=0)[0], np.max(each, axis=0)[1]] for each in (asked, extents))
    steps = np.log2(np.clip(wanted, 1e-3, 1e9) / covered) * ~np.equal(asked, usual).all(axis=0)
    finest, coarsest = math.floor(steps[0] + 0.25), math.ceil(steps[1] - 0.25)
    if finest >= coarsest:
        finest = coarsest = min(max(coarsest, 0), finest)
    return range(finest, coarsest + 1)
