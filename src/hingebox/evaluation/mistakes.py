"""Why each false alarm and each miss happened, after Hoiem et al. (2012)."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array, Boxes, iou
from hingebox.evaluation.evaluate import Evaluation
from hingebox.evaluation.matching import FALSE, IGNORED, TRUE, Matches

LIKELY_UNLABELLED, DUPLICATE, WRONG_CLASS = "likely unlabelled", "duplicate", "wrong class"
BADLY_PLACED, BACKGROUND, TOO_WEAK, NOT_FOUND = "badly placed", "background", "below threshold", "not found"
_SAME, _NEAR = 0.5, 0.1
"""Overlaps at which two boxes are of one object, and at which one is a poor attempt at the other."""
_PAIRS_AT_ONCE = 1 << 20


@dataclass(frozen=True, slots=True)
class Mistake:
    cause: str
    image: int
    detection: int | None
    """A row of the image's detections: the false alarm, or the one that came nearest a missed object."""
    object: int | None
    """A row of its labels: the missed object, or the one that a false alarm lies on."""


@dataclass(frozen=True)
class Mistakes:
    false_alarms: dict[str, list[Mistake]]
    """By the detection's class."""
    misses: dict[str, list[Mistake]]
    """By the object's class."""
    confusions: Counter[tuple[str, str]]
    """How many false alarms of the second class lie on an object of the first."""


def find_mistakes(result: Evaluation, matches: Mapping[str, Matches]) -> Mistakes:
    """At the result's thresholds. ``matches`` are its classes' VOC matches."""
    starts = np.cumsum([0, *map(len, result.detections)])
    outcomes = np.full(starts[-1], IGNORED)
    above, confident = np.zeros((2, starts[-1]), bool)
    for name, each in matches.items():
        rows, true = starts[each.image] + each.row, each.score[each.outcome == TRUE]
        outcomes[rows], above[rows] = each.outcome, each.counted(result.thresholds[name])
        confident[rows] = each.score >= (np.median(true) if len(true) else np.inf)
    mistakes = Mistakes({name: [] for name in matches}, {name: [] for name in matches}, Counter())
    for image, (found, truth) in enumerate(zip(result.detections, result.data.boxes, strict=True)):
        own = slice(starts[image], starts[image + 1])
        false = np.flatnonzero(above[own] & (outcomes[own] == FALSE))
        for cause, row, item in _false_alarms(found, truth, false, confident[own]):
            mistakes.false_alarms[found.label[row]].append(Mistake(cause, image, row, item))
            if cause == WRONG_CLASS:
                mistakes.confusions[str(truth.label[item]), str(found.label[row])] += 1
        for cause, near, missed in _misses(found, truth, outcomes[own], above[own]):
            if truth.label[missed] in matches:
                mistakes.misses[truth.label[missed]].append(Mistake(cause, image, near, missed))
    return mistakes


def _false_alarms(
    found: Boxes, truth: Boxes, rows: Array, confident: Array
) -> Iterator[tuple[str, int, int | None]]:
    for row, (same, share), (other, other_share) in zip(
        rows.tolist(), *_nearest(found[rows], truth), strict=True
    ):
        if share >= _SAME:
            yield DUPLICATE, row, same
        elif other_share >= _SAME:
            yield WRONG_CLASS, row, other
        elif share >= _NEAR:
            yield BADLY_PLACED, row, same
        else:
            yield LIKELY_UNLABELLED if confident[row] else BACKGROUND, row, None


def _misses(
    found: Boxes, truth: Boxes, outcomes: Array, above: Array
) -> Iterator[tuple[str, int | None, int]]:
    true, false = np.flatnonzero(outcomes == TRUE), np.flatnonzero(above & (outcomes == FALSE))
    # A true detection took the object of its class that it overlaps most; crowds are never taken.
    takeable = np.flatnonzero(~truth.extras.get("crowd", np.zeros(len(truth))).astype(bool))
    takers = {
        int(takeable[item]): row
        for row, (item, _) in zip(true.tolist(), _nearest(found[true], truth[takeable])[0], strict=True)
    }
    missed = [
        item
        for item in np.flatnonzero(~truth.difficult).tolist()
        if not (item in takers and above[takers[item]])
    ]
    for item, (same, share), (other, other_share) in zip(
        missed, *_nearest(truth[missed], found[false]), strict=True
    ):
        if other_share >= _SAME:
            yield WRONG_CLASS, int(false[other]), item
        elif item in takers:
            yield TOO_WEAK, takers[item], item
        elif share >= _NEAR:
            yield BADLY_PLACED, int(false[same]), item
        else:
            yield NOT_FOUND, None, item


def _nearest(boxes: Boxes, others: Boxes) -> tuple[list[tuple[int, float]], ...]:
    """For each box, the row and overlap of the best of ``others`` in its class; then of the best outside it."""
    if not len(others):
        return ([(0, 0.0)] * len(boxes),) * 2
    nearest: tuple[list[tuple[int, float]], ...] = ([], [])
    step = max(_PAIRS_AT_ONCE // len(others), 1)
    for start in range(0, len(boxes), step):
        some = boxes[start : start + step]
        overlaps, alike = iou(some.xyxy, others.xyxy), some.label[:, None] == others.label
        for best, shares in zip(nearest, (overlaps * alike, overlaps * ~alike), strict=True):
            best += zip(shares.argmax(axis=1).tolist(), shares.max(axis=1).tolist(), strict=True)
    return nearest
