"""How good a detector is on a labelled set."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hingebox.boxes import Array, Boxes
from hingebox.cluster import reachable, working_on
from hingebox.data.dataset import Dataset
from hingebox.data.problems import some_of
from hingebox.errors import HingeboxError, HingeboxWarning
from hingebox.evaluation.matching import TRUE, Matcher, Matches
from hingebox.evaluation.precision import (
    COCO_OVERLAPS,
    COCO_RECALLS,
    VOC2007_RECALLS,
    average_precision,
    counts_at,
)
from hingebox.evaluation.reliability import calibration_error
from hingebox.evaluation.selection import check_selection
from hingebox.parallel import Executor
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
    count_error: float  # the mean distance of an image's count of detections from its count of objects
    count_bias: float  # the same with its sign: above 0, the detector counts too many
    calibration_error: float  # overall, it is that of all classes' detections together


@dataclass(frozen=True, repr=False)
class Evaluation(Figures):
    """The overall figures, with each class's in ``classes``."""

    classes: dict[str, Figures]
    thresholds: dict[str, float]
    images: int
    unreadable: list[str]  # a message for each image that was left out
    data: Dataset = field(compare=False)  # the images that were read
    detections: list[Boxes] = field(compare=False)  # in each of them, down to the floors

    def __repr__(self) -> str:
        shown = ("ap50", "coco_ap", "precision", "recall")
        return f"Evaluation({', '.join(f'{name}={getattr(self, name):.3f}' for name in shown)})"

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for what is undefined."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        return finite(values | {"classes": {name: asdict(each) for name, each in self.classes.items()}})

    def save_report(self, path: str | os.PathLike[str], title: str = "Evaluation") -> None:
        """Write one HTML page with curves, a threshold slider, confusions and galleries of mistakes."""
        from hingebox.report.page import save_report

        save_report(self, path, title)

    def _repr_html_(self) -> str:
        from hingebox.report.tables import as_html, evaluation_rows

        return as_html(evaluation_rows(self))


def evaluate(
    detector: Detects | Sequence[Boxes],
    dataset: Dataset,
    threads: int | None = None,
    *,
    threshold: float | None = None,
    min_confidence: float | None = None,
    max_detections: int | None = None,
    fast: bool = False,
    levels_per_octave: int | None = None,
    progress: Progress | None = None,
    executor: Any = None,
) -> Evaluation:
    """Score a detector, or ready detections with one ``Boxes`` for each image.

    ``threshold`` or ``min_confidence`` replaces the detector's own thresholds for precision, recall and counts.
    ``max_detections`` is COCO's ``maxDets`` and bears on ``coco_ap`` alone; by default nothing is capped.
    ``fast`` and ``levels_per_octave`` are passed to the detector. ``executor`` is a Dask client or a scheduler's
    address, to use instead of threads.
    """
    if not isinstance(dataset, Dataset) or not len(dataset):
        raise HingeboxError("evaluate needs a Dataset with images in it, such as read_dataset returns")
    check_selection(threshold, False, min_confidence, getattr(detector, "calibration", True) is not None)
    unreadable = []
    if isinstance(detector, Detects):
        thresholds = {name: float(detector.thresholds[name]) for name in detector.classes}
        _compare_classes(list(thresholds), dataset)
        asked = {"fast": fast or None, "levels_per_octave": levels_per_octave}
        options = {name: value for name, value in asked.items() if value is not None}
        with working_on(executor, threads) as workers:
            results = _detect_all(detector, dataset, options, workers, progress or Progress())
        unreadable = [result for result in results if isinstance(result, str)]
        if len(unreadable) == len(dataset):
            raise HingeboxError(f"none of the {len(dataset)} images could be searched: {unreadable[0]}")
        for message in unreadable:
            warnings.warn(f"{message} (left out of the figures)", HingeboxWarning, stacklevel=2)
        dataset = dataset[[isinstance(result, Boxes) for result in results]]
        dataset = dataset.with_intensity(getattr(detector, "intensity", None))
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
    matcher = Matcher(found, dataset.boxes)
    matches = {name: matcher.voc(name) for name in thresholds}
    if min_confidence is not None:
        thresholds = {name: _threshold_for(min_confidence, matcher, matches[name]) for name in matches}
    classes = {
        name: _measure(matcher, name, matches[name], thresholds[name], max_detections) for name in matches
    }
    overall = _overall(list(classes.values()))
    overall["calibration_error"] = calibration_error(*verdicts(matcher, matches, thresholds))
    return Evaluation(
        **overall,
        classes=classes,
        thresholds=thresholds,
        images=len(dataset),
        unreadable=unreadable,
        data=dataset,
        detections=found,
    )


def verdicts(matcher: Matcher, matches: Mapping[str, Matches], thresholds: Mapping[str, float]) -> Array:
    """Two rows: the confidence of each detection that is counted, and whether it is right."""
    columns = [
        np.array([matcher.confidences(each), each.outcome == TRUE])[:, each.counted(thresholds[name])]
        for name, each in matches.items()
    ]
    return np.hstack([np.empty((2, 0)), *columns])


def _threshold_for(min_confidence: float, matcher: Matcher, matches: Matches) -> float:
    """The best score that falls short; within a class, confidence rises with the score."""
    confidences = matcher.confidences(matches)
    if np.isnan(confidences).any():
        raise HingeboxError("these detections have no confidences; select them by threshold")
    return float(matches.score[confidences < min_confidence].max(initial=-np.inf))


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


def _detect(detector: Detects, options: Mapping[str, Any], image: Any) -> Boxes | str:
    try:
        found = detector.detect(image, all=True, threads=1, **options)
    except HingeboxError as error:
        return str(error)
    return found.replace(parts=None, extras=None)  # part boxes would be most of the memory


def _detect_all(
    detector: Detects, dataset: Dataset, options: Mapping[str, Any], executor: Executor, progress: Progress
) -> list[Boxes | str]:
    progress.expect(len(dataset))
    results = []
    work = partial(_detect, detector, options)
    for result in executor.map(work, reachable(executor, dataset.images)):
        results.append(result)
        progress.advance("detecting")
    return results


def _measure(
    matcher: Matcher, label: str, matches: Matches, threshold: float, max_detections: int | None
) -> Figures:
    coco = matcher.coco(label, COCO_OVERLAPS, max_detections)
    true, false = counts_at(matches, threshold)
    objects = matcher.objects_by_image(label)
    surplus = np.bincount(matches.image[matches.counted(threshold)], minlength=len(objects)) - objects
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
        count_error=float(abs(surplus).mean()),
        count_bias=float(surplus.mean()),
        calibration_error=calibration_error(*verdicts(matcher, {label: matches}, {label: threshold})),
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


def finite(value: Any) -> Any:
    """For JSON: None in place of each float that is not finite."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not np.isfinite(value) else value
