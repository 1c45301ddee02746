"""What the options of a detection come to, before any image is seen."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.evaluation.selection import check_selection
from hingebox.methods.model import Model, SizeRange

if TYPE_CHECKING:
    from hingebox.detector.detector import Detector


@dataclass(frozen=True)
class SearchPlan:
    """The arrays hold a score for each class."""

    model: Model
    sizes: list[SizeRange]
    floors: Array
    """Low enough to see every box that can remove or move one above its cut."""
    cuts: Array
    """What a box must beat after suppression."""
    thresholds: Array
    """What it must beat after context, if there is one."""


def plan_search(
    detector: "Detector",
    threshold: float | None = None,
    *,
    all: bool = False,
    min_confidence: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    fast: bool = False,
    levels_per_octave: int | None = None,
) -> SearchPlan:
    """Check the options of `Detector.detect`, and work them out."""
    check_selection(threshold, all, min_confidence, detector.calibration is not None)
    floors, thresholds = (
        np.array([scores[name] for name in detector.classes])
        for scores in (detector.floors, detector.thresholds)
    )
    if threshold is not None:
        thresholds = np.full(len(floors), float(threshold))
    elif all or min_confidence is not None:
        thresholds = np.full(len(floors), -np.inf) if detector.context else floors
    if min_confidence is not None and detector.calibration:
        thresholds = np.maximum(thresholds, detector.calibration.scores_short_of(min_confidence))
    cuts, rule = floors if detector.context else thresholds, detector.suppression
    rivals = np.where((rule.overlap < 1) | (rule.cover < 1), cuts, np.inf).min(axis=1)
    voters = np.maximum(cuts - rule.vote_range(np.minimum(cuts, 1e9)), floors)
    model = detector.model.quicker(bool(fast), levels_per_octave)
    return SearchPlan(
        model, _sizes(model, min_size, max_size), np.min([cuts, rivals, voters], axis=0), cuts, thresholds
    )


def _sizes(model: Model, least: float | None, greatest: float | None) -> list[SizeRange]:
    if any(
        size is not None and not (isinstance(size, Real) and float(size) > 0) for size in (least, greatest)
    ):
        raise HingeboxError("min_size and max_size must be positive numbers of pixels")
    if least and greatest and least > greatest:
        raise HingeboxError(f"min_size ({least:g}) is above max_size ({greatest:g})")
    # One limit beyond the stored range takes the other along, to leave an octave to search.
    return [
        (least or min(low, (greatest or math.inf) / 2), greatest or max(high, (least or 0) * 2))
        for low, high in model.size_ranges
    ]
