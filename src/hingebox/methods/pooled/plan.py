"""All that the labels and options decide before the network runs: the resolution, and the views of each image."""

import math
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array, Boxes, area
from hingebox.data.crops import crop_border
from hingebox.data.dataset import Dataset
from hingebox.errors import HingeboxError
from hingebox.methods.pooled.options import PooledOptions
from hingebox.methods.pooled.scale import MOST_ENLARGEMENT, MOST_IMAGE_CELLS, Scale

_USUAL_CELLS = (450, 1000)
"""Of an image. Fewer starve the network of context, and more are slow; only tiny objects get more."""
_SMALL_OBJECT, _TINY_OBJECT, _CROP_OBJECT = 3.0, 1.5, 6.0
"""Cells across a small object: what is wanted, what is insisted on, and what a crop gets."""
_TINY_ENLARGEMENT = 2
"""The most that tiny objects are enlarged unasked."""
_FILLS_FRAME = 0.25
_CELLS_IN_ALL, _CELLS_AN_IMAGE, _MOST_VIEWS = 33_000, 700, 8
"""What the network is given in training. Few images get several views each, and many get one."""
_SCALE_STEPS = (0, 0, -1, 0.6, -0.5, -1.6, 1.0, -2.0)


class Look(NamedTuple):
    """How one view differs from its image."""

    zoom: float = 1.0
    mirrored: bool = False
    gamma: float = 1.0
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)


class Plan:
    def __init__(self, data: Dataset, options: PooledOptions, stride: int) -> None:
        if options.zoom and options.image_cells:
            raise HingeboxError("give either zoom or image_cells, not both")
        self._options = options
        wanted = [boxes[~boxes.difficult] for boxes in data.boxes]
        counts, objects = list(map(len, wanted)), Boxes.concatenate(wanted)
        self._sizes, self._members = (
            np.sqrt(area(objects.xyxy)),
            objects.label == np.array(data.classes)[:, None],
        )
        self._frames = np.repeat(np.sqrt(data.sizes.prod(axis=1)), counts)
        crops = [crop_border(each.xyxy, *size) > 0 for each, size in zip(data.boxes, data.sizes, strict=True)]
        self.scale = self._scale(stride, np.repeat(crops, counts).mean() > 0.5)
        self.size_ranges = tuple(
            (float(self._sizes[own].min() / 1.4), float(self._sizes[own].max() * 1.5))
            for own in self._members
        )
        across = self._sizes / np.array([self.scale.cell(side, side) for side in self._frames])
        self.largest = float(across.max() * 1.5)
        """In cells."""
        self._variety = float(np.clip(self._spread(across), 0.08, 0.3))
        self.cells = np.array(
            [width * height / self.scale.cell(width, height) ** 2 for width, height in data.sizes]
        )
        affordable = round((_CELLS_IN_ALL + _CELLS_AN_IMAGE * len(data)) / self.cells.sum())
        self.views = options.views or int(np.clip(affordable, 1, _MOST_VIEWS))

    def look(self, image: int, view: int, seed: int) -> Look:
        """The first view is the image itself. Scale varies about as much as the objects' sizes do."""
        mirrored = self._options.mirror and view % 2 == 1
        if view < 1 + self._options.mirror:
            return Look(1.0, mirrored)
        random = np.random.default_rng([seed, image, view])
        step = _SCALE_STEPS[max(view, 2)] if view < len(_SCALE_STEPS) else random.uniform(-2, 1)
        gains = np.exp(random.normal(0, 0.08) + random.normal(0, 0.025, 3))
        return Look(
            math.exp(step * self._variety), mirrored, math.exp(random.normal(0, 0.12)), tuple(gains.tolist())
        )

    def describe(self, stride: int) -> str:
        value = self.scale.value
        size = f"to {value:.0f} cells" if self.scale.relative else f"by {stride / value:.2f}"
        return f"images resized {size}, {self.views} view{'s' * (self.views > 1)} of each"

    def _spread(self, sizes: Array) -> float:
        return float(np.mean([np.log(sizes[own]).std() for own in self._members]))

    def _scale(self, stride: int, crops: bool) -> Scale:
        if self._options.zoom:
            return Scale(False, stride / self._options.zoom)
        if self._options.image_cells:
            return Scale(True, self._options.image_cells)
        if crops:
            return Scale(False, max(float(np.median(self._sizes)) / _CROP_OBJECT, stride / MOST_ENLARGEMENT))
        shares, frame = self._sizes / self._frames, float(np.median(self._frames))
        relative = (
            np.median(shares) > _FILLS_FRAME or self._spread(shares) < 0.8 * self._spread(self._sizes) - 0.01
        )
        weights = (self._members / self._members.sum(axis=1, keepdims=True)).sum(axis=0)
        small = np.quantile(
            shares if relative else self._sizes / frame, 0.1, weights=weights, method="inverted_cdf"
        )
        side = np.clip(_SMALL_OBJECT / small, *np.sqrt(_USUAL_CELLS))
        side = float(max(side, min(_TINY_OBJECT / small, _TINY_ENLARGEMENT * frame / stride)))
        return (
            Scale(True, min(round(side**2), MOST_IMAGE_CELLS))
            if relative
            else Scale(False, max(frame / side, stride / MOST_ENLARGEMENT))
        )
