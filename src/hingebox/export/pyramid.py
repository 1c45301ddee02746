"""The levels of `features.pyramid` in a graph."""

import math

from hingebox.export.hog import HogCells
from hingebox.export.network import template_grid
from hingebox.export.pictures import resize
from hingebox.features.hog import SMALLEST_PICTURE
from hingebox.features.network.templates import NetworkFeatures
from hingebox.features.pyramid import CELL, PyramidSpec
from hingebox.features.resize import SMALLEST_SIDE, scaled_side
from hingebox.onnx_graph import Tensor


class GraphPyramid:
    """Each picture and grid is written when it is first asked for."""

    def __init__(self, picture: Tensor, spec: PyramidSpec, halvings: int) -> None:
        self._spec, self._sides = spec, picture.shape[1:]
        shorter = min(self._sides)
        self.last_level = math.floor(spec.level_of(shorter / spec.fewest_cells) + 1e-9)
        self._halvings = halvings if shorter >> halvings >= 2 * SMALLEST_PICTURE else 0
        self._source = resize(picture, *(scaled_side(side, 0.5**self._halvings) for side in self._sides))
        self._pictures: dict[tuple[int, int], Tensor | None] = {}
        self._cells: dict[Tensor, HogCells] = {}
        self._grids: dict[int, Tensor] = {}

    def grid(self, level: int) -> Tensor | None:
        """See `HogCells.grid`; None where the picture is too small."""
        if isinstance(features := self._spec.features, NetworkFeatures):
            height, width = self._sides
            shape = self._spec.network_shape(level, height, width, features.stride)
            if shape and level not in self._grids:
                cells = template_grid(features, resize(self._source, *shape))
                self._grids[level] = (cells - features.outside[:, None, None])[None]
            return self._grids.get(level)
        octave, phase = divmod(level, self._spec.levels_per_octave)
        octave -= self._halvings
        shrinks = min(max(octave, round(math.log2(self._spec.finest_cell / CELL))), 0)
        picture = self._picture(phase, octave - shrinks)
        if picture is None:
            return None
        if picture not in self._cells:
            self._cells[picture] = HogCells(picture, features)
        if level not in self._grids:
            self._grids[level] = self._cells[picture].grid(CELL >> -shrinks)
        return self._grids[level] if all(self._grids[level].shape) else None

    def _picture(self, phase: int, octave: int) -> Tensor | None:
        if (phase, octave) not in self._pictures:
            source = self._picture(phase, octave - 1) if octave > 0 else self._source
            if source is None or min(self._sides) < SMALLEST_SIDE:
                return None
            if octave > 0:
                shape = [scaled_side(side, 0.5) for side in source.shape[1:]]
            else:
                scale = 0.5 ** (phase / self._spec.levels_per_octave + self._halvings) * 0.5**octave
                shape = [scaled_side(side, scale) for side in self._sides]
            self._pictures[phase, octave] = resize(source, *shape) if min(shape) >= SMALLEST_PICTURE else None
        return self._pictures[phase, octave]
