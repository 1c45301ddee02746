"""Feature pyramids. Level ``l`` has cells of ``8 · 2^(l / levels_per_octave)`` image pixels.

Levels an octave apart form a *chain*: they come from one picture, halved again and again, and a
star model reads only within a chain. So chains are the unit of parallel work, and none is kept.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from hingebox.boxes import Array
from hingebox.features.hog import SMALLEST_PICTURE, Hog
from hingebox.features.network.templates import NetworkFeatures
from hingebox.features.resize import SMALLEST_SIDE, resize, scaled_side

CELL = 8
Features = Hog | NetworkFeatures


@dataclass(frozen=True)
class PyramidSpec:
    features: Features
    levels_per_octave: int
    finest_cell: int = 4
    """Below level 0, cells shrink to this many pixels before the picture is enlarged instead."""
    fewest_cells: int = 2
    """The pyramid ends where the image's shorter side has fewer cells."""

    def cell_size(self, level: Array | float) -> Array | float:
        return CELL * 2.0 ** (level / self.levels_per_octave)

    def network_shape(self, level: int, height: int, width: int, stride: int) -> tuple[int, int] | None:
        """The picture on which a network's cells cover what HOG's do at that level; None if it is too small."""
        scale = stride / float(self.cell_size(level))
        shape = scaled_side(height, scale), scaled_side(width, scale)
        return shape if min(shape) >= max(2 * stride, SMALLEST_SIDE) else None

    def level_of(self, cell_size: float) -> float:
        return self.levels_per_octave * math.log2(cell_size / CELL)


class Pyramid:
    """The levels of one image. ``halvings`` shrinks it first, when no level needs its full detail.

    ``stretched_to``, a width and height, gives the levels that the image would have at that size.
    """

    def __init__(
        self, pixels: Array, spec: PyramidSpec, halvings: int = 0, stretched_to: tuple[int, int] | None = None
    ) -> None:
        self._measure(stretched_to[::-1] if stretched_to else pixels.shape, spec, halvings)
        self._source = resize(pixels, *self._shape(0.5**halvings)) if self._halvings else pixels

    def _measure(self, shape: tuple[int, ...], spec: PyramidSpec, halvings: int) -> None:
        self.spec = spec
        self.height, self.width = shape[:2]
        shorter = min(self.height, self.width)
        self.last_level = math.floor(spec.level_of(max(shorter, 1) / spec.fewest_cells) + 1e-9)
        self._halvings = halvings if shorter >> halvings >= 2 * SMALLEST_PICTURE else 0

    def _shape(self, scale: float) -> tuple[int, int]:
        return scaled_side(self.height, scale), scaled_side(self.width, scale)

    def chains(self, levels: range) -> list[range]:
        """Those of ``levels`` that this image has, finest and so costliest chain first."""
        if min(self.height, self.width) < SMALLEST_SIDE:
            return []
        step, stop = self.spec.levels_per_octave, min(levels.stop, self.last_level + 1)
        return [range(first, stop, step) for first in range(levels.start, min(levels.start + step, stop))]

    def grids(self, chain: range) -> Iterator[tuple[int, Array]]:
        """Each level of the chain with its cells, unpadded."""
        if isinstance(features := self.spec.features, NetworkFeatures):
            for level in chain:
                if shape := self.spec.network_shape(level, self.height, self.width, features.stride):
                    picture = self._network_picture(shape, chain, level, features.stride)
                    yield level, features.grids(picture, [features.stride])[0]
            return
        first_octave, phase = divmod(chain.start, self.spec.levels_per_octave)
        first_octave -= self._halvings
        octaves = range(first_octave, first_octave + len(chain))
        levels = iter(chain)
        for picture_octave, picture in self._pictures(phase, octaves):
            if picture_octave:
                served = [picture_octave + (self._shrinks if picture_octave < 0 else 0)]
            else:
                served = list(range(self._shrinks, 1))
            cells = [round(CELL * 2.0 ** (octave - picture_octave)) for octave in served if octave in octaves]
            if cells:
                for grid in self.spec.features.grids(picture, cells):
                    yield next(levels), grid

    def _network_picture(self, shape: tuple[int, int], chain: range, level: int, stride: int) -> Array:
        return resize(self._source, *shape)

    @property
    def _shrinks(self) -> int:
        """The octave of the finest cells on a picture that is not enlarged."""
        return round(math.log2(self.spec.finest_cell / CELL))

    def _pictures(self, phase: int, octaves: range) -> Iterator[tuple[int, Array]]:
        picture = self._source
        for octave, shape in self._shapes(phase, octaves):
            picture = resize(picture if octave > 0 else self._source, *shape)
            yield octave, picture

    def _shapes(self, phase: int, octaves: range) -> Iterator[tuple[int, tuple[int, int]]]:
        """Each picture's octave and shape. Up to octave 0 it comes from the source, and then from the last."""
        scale = 0.5 ** (phase / self.spec.levels_per_octave + self._halvings)
        for octave in range(
            min(octaves.start - self._shrinks, 0), max(octaves.stop, min(octaves.stop - self._shrinks, 1))
        ):
            if octave <= 0:
                shape = self._shape(scale * 0.5**octave)
            else:
                shape = (scaled_side(shape[0], 0.5), scaled_side(shape[1], 0.5))
            if min(shape) < SMALLEST_PICTURE:
                return
            yield octave, shape
