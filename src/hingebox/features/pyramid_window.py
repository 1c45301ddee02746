"""One window of a pyramid, on the whole image's grid, so that tiles give the scores that the whole would."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array
from hingebox.features.pyramid import CELL, Pyramid, PyramidSpec
from hingebox.features.resize import SMALLEST_SIDE, Placing, resize
from hingebox.features.rotation import Frame, warp
from hingebox.memory import aligned

_PIXELS_AT_ONCE = 1 << 20
Shape = tuple[int, int]


@dataclass(frozen=True)
class Canvas:
    """A frame's canvas, made a window at a time. A window is ``[(top, left), (bottom, right)]``."""

    pixels: Array
    frame: Frame

    @property
    def shape(self) -> Shape:
        width, height = self.frame.canvas_size.tolist()
        return height, width

    def within(self, window: Array) -> Array:
        (top, left), (bottom, right) = window.tolist()
        if not self.frame.angle:
            return self.pixels[top:bottom, left:right]
        return warp(self.pixels, self.frame.to_image, bottom - top, right - left, (top, left))

    def resized(self, shapes: Sequence[Shape], window: Array) -> Array:
        """A window of the picture that resizing to each shape in turn gives. Strips keep the memory small."""
        if not shapes:
            return self.within(window)
        old, new = np.array([self.shape, *shapes][-2:])
        height, width = window[1] - window[0]
        # The image's own pixels are a quarter the size of a picture's.
        most = _PIXELS_AT_ONCE * (4 if len(shapes) == 1 and not self.frame.angle else 1)
        rows = int(np.clip(most / (width * np.prod(old / new)), SMALLEST_SIDE, height))

        def strip(top: int) -> Array:
            corner = window[0] + (top, 0)
            first = np.clip(corner * old // new - 2, 0, old - SMALLEST_SIDE)
            stop = np.clip(np.add(corner, (rows, width)) * old // new + 3, first + SMALLEST_SIDE, old)
            source = self.resized(shapes[:-1], np.array([first, stop]))
            return resize(source, rows, width, Placing(old, new, first, corner))

        if rows == height:
            return strip(0)
        picture = aligned((3, height, width))
        for top in np.minimum(np.arange(0, height, rows), height - rows):
            picture[:, top : top + rows] = strip(top)
        return picture


class PyramidWindow(Pyramid):
    """The cells around ``core``, a window of the canvas; or, with no core, all of them.

    Each chain covers the core and ``reach`` more cells of its last level: ``[before, after]`` along each axis.
    """

    def __init__(
        self, canvas: Canvas, spec: PyramidSpec, halvings: int, core: Array | None, reach: Array
    ) -> None:
        self._canvas, self._core, self._reach = canvas, core, reach
        self._measure(canvas.shape, spec, halvings)

    def owned(self, level: Array | int) -> Array:
        """The window of each level's cells that is the core's. It has no end where the canvas has one."""
        if self._core is None:
            return np.array([[-np.inf] * 2, [np.inf] * 2])
        ends = np.where(self._core == [(0, 0), self._canvas.shape], [[-np.inf], [np.inf]], self._core)
        return np.round(ends / self.spec.cell_size(np.asarray(level)[..., None, None]))

    def covered(self, level: Array | int) -> Array:
        """The window of the whole level that a chain ending there gives."""
        return np.maximum(self.owned(level) + self._reach * [[-1], [1]], 0)

    def _network_picture(self, shape: Shape, chain: range, level: int, stride: int) -> Array:
        pixels = self.covered(chain[-1]) * stride * 2.0 ** ((chain[-1] - level) // chain.step)
        return self._canvas.resized([shape], np.minimum(pixels, shape).astype(int))

    def _pictures(self, phase: int, octaves: range) -> Iterator[tuple[int, Array]]:
        cells = self.covered((octaves[-1] + self._halvings) * self.spec.levels_per_octave + phase)
        start = [self._shape(0.5**self._halvings)] if self._halvings else []
        shapes, previous = start, None
        for octave, shape in self._shapes(phase, octaves):
            shapes = [*(shapes if octave > 0 else start), shape]
            if 0 <= octave < octaves.start:
                continue
            window = np.minimum(cells * CELL * 2.0 ** (octaves[-1] - octave), shape).astype(int)
            if octave > 0 and previous:
                # This may lack a pixel at the window's edge, in cells that are only there as a margin.
                placing = Placing(np.array(shapes[-2]), np.array(shape), previous[1][0], window[0])
                height, width = window[1] - window[0]
                picture = resize(previous[0], height, width, placing)
            else:
                picture = self._canvas.resized(shapes, window)
            previous = picture, window
            yield octave, picture
