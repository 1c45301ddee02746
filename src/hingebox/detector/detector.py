"""A trained detector: a model, its thresholds and its suppression rule."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hingebox.boxes import Array, Boxes, area, class_indices
from hingebox.data.images import open_image, read_image
from hingebox.data.problems import some_of
from hingebox.detector.calibration import Calibration
from hingebox.detector.model_file import write
from hingebox.detector.search_plan import plan_search
from hingebox.detector.sweep import suppress_sweep
from hingebox.errors import HingeboxError
from hingebox.methods.model import Model
from hingebox.parallel import Threads
from hingebox.search.suppression import Suppression

if TYPE_CHECKING:
    from PIL.Image import Image

    from hingebox.detector.context import Context
    from hingebox.detector.score_maps import ScoreMaps
    from hingebox.detector.streaming import Result

_BELOW_ANY_SCORE = -1e6
_MOST_CASCADE_IMAGES = 8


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
    calibration: Calibration | None = None
    """Gives each detection its confidence. Training fits it on held-out images."""
    context: "Context | None" = None
    """Rescores each detection from the others. The floors then hold for the scores before it, the rest after."""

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
        min_confidence: float | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        region: Sequence[float] | None = None,
        page: int | None = None,
        fast: bool = False,
        levels_per_octave: int | None = None,
        threads: int | None = None,
    ) -> Boxes:
        """Find the objects in a path, PIL image, or RGB or grey array; best first.

        ``threshold`` is a score that replaces every class's own; ``all`` goes down to the floors;
        ``min_confidence`` keeps those of them that are at least so likely to be right.
        ``min_size`` and ``max_size`` replace the stored size range, a size being the square root of a
        box's area in pixels. ``region`` is the part of the image to search, as x0, y0, x1, y1.
        ``fast`` skips hopeless positions, and loses a few weak detections. ``levels_per_octave`` replaces a
        star model's number of scales for each doubling of size; the time is in proportion to it.
        """
        plan = plan_search(
            self,
            threshold,
            all=all,
            min_confidence=min_confidence,
            min_size=min_size,
            max_size=max_size,
            fast=fast,
            levels_per_octave=levels_per_octave,
        )
        whole = open_image(image, self.intensity, page)
        pixels, corner = _crop(whole, region)
        pieces = plan.model.sweep(pixels, plan.floors, plan.sizes, Threads(threads))
        if min_size is not None or max_size is not None:
            pieces = ((_of_size(each, min_size or 0, max_size or math.inf), row) for each, row in pieces)
        found = suppress_sweep(pieces, partial(class_indices, classes=self.classes), self.suppression)
        found = self._above(plan.cuts, found).shifted(*corner)
        if self.context:
            found = self.context.rescored(found, self.classes, whole.shape[1], whole.shape[0])
            found = self._above(plan.thresholds, found)
        if self.calibration:
            found.confidence = self.calibration.confidence(found.score, class_indices(found, self.classes))
        return found if min_confidence is None else found[found.confidence >= min_confidence]

    def warm_up(self, *, fast: bool = False) -> None:
        """Compile, load and prepare all that `detect` needs, so that the first real image is not slow."""
        side = int(np.clip(4 * min(low for low, _ in self.model.size_ranges), 96, 2048))
        noise = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
        # The search must find something, or its last steps would not run.
        replace(self, context=None).detect(noise, _BELOW_ANY_SCORE, threads=1)
        self.detect(noise, fast=fast, threads=1)

    def learn_cascade(self, images: Any) -> "Detector":
        """A copy whose ``fast`` search is fitted to a few typical images, which need no labels.

        Training does this. Without it, a model is fitted to made-up clutter when it is first used.
        """
        from hingebox.methods.star.model import StarModel

        if not (isinstance(self.model, StarModel) and self.model.has_cascade):
            return self
        listed = _listed(images)
        if not listed:
            raise HingeboxError("give learn_cascade at least one image")
        chosen = listed[:: math.ceil(len(listed) / _MOST_CASCADE_IMAGES)]
        return replace(
            self, model=self.model.with_pruning(read_image(image, self.intensity) for image in chosen)
        )

    def stream(
        self, sources: Any, *, threads: int | None = None, executor: Any = None, **options: Any
    ) -> Iterator["Result"]:
        """A `Result` for each image and video frame of some files, folders and patterns, in order, as they come.

        ``options`` are those of `detect`. ``executor`` is a Dask client or scheduler's address, for images.
        """
        from hingebox.data.sources import find_sources
        from hingebox.detector.streaming import check_options, detect_each

        listed = _listed(sources)
        if not all(isinstance(source, str | os.PathLike) for source in listed):
            raise HingeboxError(
                "stream takes files, folders and patterns; give an array or PIL image to detect"
            )
        files, absent = find_sources(os.fspath(source) for source in listed)
        if absent:
            raise HingeboxError(next(iter(absent.values())))
        check_options(self, files, options)
        return detect_each(self, files, options, threads, executor)

    def draw(
        self, image: Any, boxes: Boxes | None = None, *, parts: bool = True, page: int | None = None
    ) -> "Image":
        """A picture of the image with ``boxes``, or else with what `detect` finds in it."""
        from hingebox.report.drawing import draw

        boxes = self.detect(image, page=page) if boxes is None else boxes
        return draw(read_image(image, self.intensity, page), boxes, self.classes, parts)

    def draw_filters(self, classes: Sequence[str] | None = None) -> "Image":
        """A picture of each template: its root filter, its parts, and what moving them costs."""
        from hingebox.report.figures import draw_filters

        wanted = self.classes if classes is None else [classes] if isinstance(classes, str) else classes
        if not wanted or not set(wanted) <= set(self.classes):
            raise HingeboxError(f"choose classes from {some_of(self.classes, 40)}, not {some_of(wanted)}")
        return draw_filters(self.model, wanted)

    def score_maps(self, image: Any, *, page: int | None = None, threads: int | None = None) -> "ScoreMaps":
        """For each class, the best score of a box centred at each place, before suppression and context."""
        from hingebox.detector.score_maps import score_maps

        return score_maps(self, read_image(image, self.intensity, page), Threads(threads))

    def _repr_html_(self) -> str:
        from hingebox.report.notebook import detector_html

        return detector_html(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, whole or not at all."""
        write({name: getattr(self, name) for name in self.__dataclass_fields__}, path)

    def _above(self, thresholds: Array, found: Boxes) -> Boxes:
        return found[found.score > thresholds[class_indices(found, self.classes)]]


def suppress(candidates: Boxes, classes: Sequence[str], rule: Suppression) -> Boxes:
    """The candidates that no better one removes, best first."""
    return suppress_sweep([(candidates, math.inf)], partial(class_indices, classes=classes), rule)


def _listed(images: Any) -> list[Any]:
    """One path or image, or several. An array is several only if it has a fourth axis."""
    single = (
        isinstance(images, str) or not isinstance(images, Iterable) or getattr(images, "ndim", 4) in (2, 3)
    )
    return [images] if single else list(images)


def _of_size(boxes: Boxes, least: float, greatest: float) -> Boxes:
    size = np.sqrt(area(boxes.xyxy))
    return boxes[(least <= size) & (size <= greatest)]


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
