"""How good a detector is on a labelled set."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hingebox.boxes import Boxes
from hingebox.data.dataset import Dataset
from hingebox.data.problems import some_of
from hingebox.errors import HingeboxError, HingeboxWarning
from hingebox.evaluation.matching import Matcher
from hingebox.evaluation.precision import (
    COCO_OVERLAPS,
    COCO_RECALLS,
    VOC2007_RECALLS,
    average_precision,
    counts_at,
)
from hingebox.parallel import Executor, Threads
from hingebox.progress import Progress


@runtime_checkable
class Detects(Protocol):
    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def thresholds(self) -> Mapping[str, float]: ...

    def detect(self, image: Any, *, all: bool, threads: int) -> Boxes: ...


@dataclass(frozen=True)
class Figures:
    """Measures of one class, or their means over the classes that have objects."""

    ap50: float  # all-point, VOC matching
    ap50_11point: float  # as in the VOC2007 tables
    ap75: float  # all-point, VOC matching
    coco_ap: float
    precision: float  # this and the rest are at the threshold, with an overlap of 0.5
    recall: float
    objects: int
    true_positives: int
    false_positives: int


@dataclass(frozen=True, repr=False)
class Evaluation(Figures):
    """The overall figures, with each class's in ``classes``."""

    classes: dict[str, Figures]
    thresholds: dict[str, float]
    images: int
    unreadable: list[str]  # a message for each image that was left out

    def __repr__(self) -> str:
        shown = ("ap50", "coco_ap", "precision", "recall")
        return f"Evaluation({', '.join(f'{name}={getattr(self, name):.3f}' for name in shown)})"

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for what is undefined."""
        return _finite(asdict(self))


def evaluate(
    detector: Detects | Sequence[Boxes],
    dataset: Dataset,
    threads: int | None = None,
    *,
    threshold: float | None = None,
    max_detections: int | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> Evaluation:
    """Score a detector, or ready detections with one ``Boxes`` for each image.

    ``threshold`` replaces the detector's own for precision and recall. ``max_detections`` is COCO's
    ``maxDets`` and bears on ``coco_ap`` alone; by default nothing is capped. ``executor``, such as a
    ``hingebox.cluster.Cluster``, takes the place of threads.
    """
    if not isinstance(dataset, Dataset) or not len(dataset):
        raise HingeboxError("evaluate needs a Dataset with images in it, such as read_dataset returns")
    truth, unreadable = dataset.boxes, []
    if isinstance(detector, Detects):
        thresholds = {name: float(detector.thresholds[name]) for name in detector.classes}
        _compare_classes(list(thresholds), dataset)
        results = _detect_all(detector, dataset, executor or Threads(threads), progress or Progress())
        unreadable = [result for result in results if isinstance(result, str)]
        if len(unreadable) == len(dataset):
            raise HingeboxError(f"none of the {len(dataset)} images could be read: {unreadable[0]}")
        for message in unreadable:
            warnings.warn(f"{message} (left out of the figures)", HingeboxWarning, stacklevel=2)
        truth = [boxes for boxes, result in zip(truth, results, strict=True) if isinstance(result, Boxes)]
        found = [result for result in results if isinstance(result, Boxes)]
    else:
        if not isinstance(detector, Sequence) or not all(isinstance(boxes, Boxes) for boxes in detector):
            raise HingeboxError("evaluate needs a detector, or a list with one Boxes for each image")
        found = list(detector)
        labels = {label for boxes in found for label in set(boxes.label.tolist())}
        if strays := sorted(labels.difference(dataset.classes)):
            warnings.warn(f"the labels have no class named {some_of(strays)}", HingeboxWarning, stacklevel=2)
        thresholds = dict.fromkeys([*dataset.classes, *strays], -np.inf)
    if threshold is not None:
        thresholds = dict.fromkeys(thresholds, threshold)
    matcher = Matcher(found, truth)
    classes = {name: _measure(matcher, name, least, max_detections) for name, least in thresholds.items()}
    return Evaluation(
        **_overall(list(classes.values())),
        classes=classes,
        thresholds=thresholds,
        images=len(truth),
        unreadable=unreadable,
    )


def _compare_classes(known: list[str], dataset: Dataset) -> None:
    labelled = sorted({label for boxes in dataset.boxes for label in boxes.label.tolist()})
    unknown = [name for name in labelled if name not in known]
    if unknown and not set(known) & set(dataset.classes):
        raise HingeboxError(
            f"the model finds {some_of(known)}, but the labels are {some_of(labelled)}; the names must match"
        )
    if unknown:
        message = f"left out of the figures, since the model has no such class: {some_of(unknown, 20)}"
        warnings.warn(message, HingeboxWarning, stacklevel=3)


def _detect(detector: Detects, image: Any) -> Boxes | str:
    try:
        found = detector.detect(image, all=True, threads=1)
    except HingeboxError as error:
        return str(error)
    return found.replace(parts=None, extras=None)  # part boxes would be most of the memory


def _detect_all(
    detector: Detects, dataset: Dataset, executor: Executor, progress: Progress
) -> list[Boxes | str]:
    progress.expect(len(dataset))
    results = []
    for result in executor.map(partial(_detect, detector), dataset.images):
        results.append(result)
        progress.advance("detecting")
    return results


def _measure(matcher: Matcher, label: str, threshold: float, max_detections: int | None) -> Figures:
    matches = matcher.voc(label)
    coco = matcher.coco(label, COCO_OVERLAPS, max_detections)
    true, false = counts_at(matches, threshold)
    return Figures(
        ap50=average_precision(matches),
        ap50_11point=average_precision(matches, VOC2007_RECALLS),
        ap75=average_precision(matcher.voc(label, 0.75)),
        coco_ap=float(np.mean([average_precision(each, COCO_RECALLS) for each in coco])),
        precision=true / max(true + false, 1),
        recall=true / matches.objects if matches.objects else np.nan,
        objects=matches.objects,
        true_positives=true,
        false_positives=false,
    )


def _overall(classes: list[Figures]) -> dict[str, Any]:
    """Counts are summed over all classes, and shares averaged over those with objects."""
    scored = [figures for figures in classes if figures.objects]
    return {
        name: sum(getattr(figures, name) for figures in classes)
        if kind is int
        else float(np.mean([getattr(figures, name) for figures in scored] or np.nan))
        for name, kind in Figures.__annotations__.items()
    }


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not np.isfinite(value) else value
