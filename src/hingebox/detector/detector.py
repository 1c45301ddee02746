"""A trained detector: a model, its thresholds and its suppression rule."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from hingebox.boxes import Array, Boxes, area
from hingebox.data.images import read_image
from hingebox.detector.model_file import write
from hingebox.errors import HingeboxError
from hingebox.methods.model import Model, SizeRange
from hingebox.parallel import Threads
from hingebox.search.suppression import Suppression


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """Immutable, picklable, and safe to call from many threads. `train` and `load` make one."""

    model: Model
    thresholds: Mapping[str, float]
    """The score that a detection of each class must beat by default."""
    floors: Mapping[str, float]
    """The lower scores down to which ``all=True`` and evaluation look."""
    suppression: Suppression
    intensity: Any = None
    """How images deeper than 8 bits are scaled; see `read_image`."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """What training chose and measured."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    def __repr__(self) -> str:
        return f"Detector({', '.join(self.classes)})"

    def detect(
        self,
        image: Any,
        threshold: float | None = None,
        *,
        all: bool = False,
        min_size: float | None = None,
        max_size: float | None = None,
        region: Sequence[float] | None = None,
        page: int | None = None,
        threads: int | None = None,
    ) -> Boxes:
        """Find the objects in a path, PIL image, or RGB or grey array; best first.

        ``threshold`` is a score that replaces every class's own; ``all`` goes down to the floors.
        ``min_size`` and ``max_size`` replace the stored size range, a size being the square root of a
        box's area in pixels. ``region`` is the part of the image to search, as x0, y0, x1, y1.
        """
        thresholds = self._thresholds(threshold, all)
        sizes = self._sizes(min_size, max_size)
        pixels, corner = _crop(read_image(image, self.intensity, page), region)
        candidates = self.model.search(pixels, self._search_floors(thresholds), sizes, Threads(threads))
        if min_size is not None or max_size is not None:
            size = np.sqrt(area(candidates.xyxy))
            candidates = candidates[((min_size or 0) <= size) & (size <= (max_size or math.inf))]
        found = suppress(candidates, self.classes, self.suppression)
        found = found[found.score > thresholds[class_indices(found, self.classes)]]
        return found.shifted(*corner)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, whole or not at all."""
        write({name: getattr(self, name) for name in self.__dataclass_fields__}, path)

    def _thresholds(self, threshold: float | None, all: bool) -> Array:
        if threshold is None:
            return np.array([(self.floors if all else self.thresholds)[name] for name in self.classes])
        if all:
            raise HingeboxError("give either a threshold or all, not both")
        if not isinstance(threshold, Real) or math.isnan(threshold):
            raise HingeboxError(f"the threshold must be one number, not {threshold!r}")
        return np.full(len(self.classes), float(threshold))

    def _search_floors(self, thresholds: Array) -> Array:
        """Low enough to see every box that can remove or move one above its threshold."""
        rule = self.suppression
        rivals = np.where((rule.overlap < 1) | (rule.cover < 1), thresholds, np.inf).min(axis=1)
        voters = np.maximum(
            thresholds - rule.vote_range(np.minimum(thresholds, 1e9)),
            [self.floors[name] for name in self.classes],
        )
        return np.min([thresholds, rivals, voters], axis=0)

    def _sizes(self, least: float | None, greatest: float | None) -> list[SizeRange]:
        if any(size is not None and not size > 0 for size in (least, greatest)):
            raise HingeboxError("min_size and max_size must be positive numbers of pixels")
        if least and greatest and least > greatest:
            raise HingeboxError(f"min_size ({least:g}) is above max_size ({greatest:g})")
        # One limit beyond the stored range takes the other along, to leave an octave to search.
        return [
            (least or min(low, (greatest or math.inf) / 2), greatest or max(high, (least or 0) * 2))
            for low, high in self.model.size_ranges
        ]


def class_indices(boxes: Boxes, classes: Sequence[str]) -> Array:
    order = np.argsort(classes)
    return order[np.searchsorted(classes, boxes.label, sorter=order)]


def suppress(candidates: Boxes, classes: Sequence[str], rule: Suppression) -> Boxes:
    """The candidates that no better one removes, best first."""
    order = np.argsort(-candidates.score, kind="stable")
    kept, xyxy = rule.merge(
        candidates.xyxy[order], class_indices(candidates, classes)[order], candidates.score[order]
    )
    return candidates[order[kept]].replace(xyxy=xyxy)


def _crop(pixels: Array, region: Sequence[float] | None) -> tuple[Array, Array]:
    if region is None:
        return pixels, np.zeros(2)
    height, width = pixels.shape[:2]
    if len(region) != 4 or np.isnan(region).any():
        raise HingeboxError(f"a region is four numbers x0, y0, x1, y1, not {region}")
    x0, y0, x1, y1 = np.clip(region, 0, (width, height, width, height)).round().astype(int)
    if x0 >= x1 or y0 >= y1:
        raise HingeboxError(
            f"the region {tuple(region)} holds no pixel of the {width}x{height} image; it is x0, y0, x1, y1"
        )
    return pixels[y0:y1, x0:x1], np.array([x0, y0])
