"""Precision, recall and average precision from matched detections.

Each is NaN for a class with no objects, and 0 for one with no detections.
"""

import numpy as np

from hingebox.boxes import Array
from hingebox.evaluation.matching import IGNORED, TRUE, Matches

COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
# COCO's own rounding of these levels decides which recall reaches them.
COCO_RECALLS = np.linspace(0, 1, 101)
VOC2007_RECALLS = np.arange(11) / 10


def precision_recall(matches: Matches) -> tuple[Array, Array, Array]:
    """The score, precision and recall after each detection that counts, best first."""
    counted = matches.outcome != IGNORED
    hits = np.cumsum(matches.outcome[counted] == TRUE)
    return matches.score[counted], hits / np.arange(1, len(hits) + 1), hits / max(matches.objects, 1)


def average_precision(matches: Matches, recalls: Array | None = None) -> float:
    """The area under the precision envelope, or its mean at the given ``recalls``."""
    if not matches.objects:
        return np.nan
    ranks = 1 + np.flatnonzero(matches.outcome[matches.outcome != IGNORED] == TRUE)
    hits = np.arange(1, len(ranks) + 1)
    envelope = np.maximum.accumulate((hits / ranks)[::-1])[::-1]
    if recalls is None:
        return float(envelope.sum() / matches.objects)
    return float(np.append(envelope, 0)[np.searchsorted(hits / matches.objects, recalls)].mean())


def counts_at(matches: Matches, threshold: float) -> tuple[int, int]:
    """How many true and false detections score above ``threshold``."""
    outcome = matches.outcome[matches.counted(threshold)]
    true = int((outcome == TRUE).sum())
    return true, len(outcome) - true
