"""How well each class scores all over an image, before suppression."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter

from hingebox.boxes import Array, area
from hingebox.errors import HingeboxError
from hingebox.methods.pooled.model import PooledModel
from hingebox.methods.subwindow.model import SubwindowModel
from hingebox.parallel import Executor

if TYPE_CHECKING:
    from hingebox.detector.detector import Detector

_MOST_ACROSS = 1000
_BELOW_THE_FLOOR = 0.5
_SPREAD = 0.12
"""A box's score is shown this share of its size around its centre, which closes the gaps between positions."""


@dataclass(frozen=True, eq=False, repr=False)
class ScoreMaps(Mapping[str, Array]):
    """For each class, ``[row, column]``: the best score of a box, of any size, that is centred about there.

    An entry covers ``step`` pixels a side, and is −inf where no box beats the class's ``lowest``.
    """

    scores: Mapping[str, Array]
    step: int
    lowest: Mapping[str, float]
    thresholds: Mapping[str, float]
    thumbnail: Array
    """The image in grey, at the maps' size."""

    def __getitem__(self, name: str) -> Array:
        return self.scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"ScoreMaps({', '.join(self)}; shape {self.thumbnail.shape}, step {self.step})"

    def draw(self) -> Image.Image:
        from hingebox.report.figures import draw_score_maps

        return draw_score_maps(self)

    def _repr_png_(self) -> bytes:
        from hingebox.report.drawing import encoded

        return encoded(self.draw(), "png")


def score_maps(detector: "Detector", pixels: Array, executor: Executor) -> ScoreMaps:
    model = detector.model
    if isinstance(model, SubwindowModel):
        raise HingeboxError("a subwindow model has no score map: its search never scores most boxes")
    if isinstance(model, PooledModel):
        raise HingeboxError("a pooled model has no score map: its SVMs score only the likeliest boxes")
    step = -(-max(pixels.shape[:2]) // _MOST_ACROSS)
    thumbnail = pixels[::step, ::step].mean(axis=2)
    lowest = {name: detector.floors[name] - _BELOW_THE_FLOOR for name in model.classes}
    maps = {name: np.full(thumbnail.shape, -np.inf, np.float32) for name in model.classes}
    for found, _ in model.sweep(pixels, np.array(list(lowest.values())), model.size_ranges, executor):
        centres = (found.xyxy[:, 1::-1] + found.xyxy[:, :1:-1]) / (2 * step)
        places = np.minimum(centres.astype(int), np.subtract(thumbnail.shape, 1))
        # Half-octave steps keep the number of passes small.
        reaches = np.rint(2 ** (np.rint(np.log2(area(found.xyxy) + 1)) / 2) * _SPREAD / step).astype(int)
        for name, scores in maps.items():
            own = found.label == name
            for reach in np.unique(reaches[own]):
                rows = own & (reaches == reach)
                _spread(scores, places[rows], found.score[rows], reach)
    return ScoreMaps(maps, step, lowest, detector.thresholds, thumbnail)


def _spread(scores: Array, places: Array, values: Array, reach: int) -> None:
    top, left = corner = np.maximum(places.min(axis=0) - reach, 0)
    bottom, right = places.max(axis=0) + reach + 1
    window = scores[top:bottom, left:right]
    points = np.full_like(window, -np.inf)
    np.maximum.at(points, tuple((places - corner).T), values)
    np.maximum(window, maximum_filter(points, 2 * reach + 1), out=window)
