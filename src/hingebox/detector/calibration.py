"""From a detection's score to the probability that it is right."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each class, a line through ``(scores, confidences)`` that never falls and is level beyond its ends."""

    scores: Array
    """``(points,)``, rising."""
    confidences: Array
    """``[class, point]``."""

    def confidence(self, scores: Array, classes: Array) -> Array:
        """``classes`` holds the index of each score's class."""
        result = np.empty(len(scores))
        for label in np.unique(classes):
            rows = classes == label
            result[rows] = np.interp(scores[rows], self.scores, self.confidences[label])
        return result

    def scores_short_of(self, confidence: float) -> Array:
        """For each class, a score at and below which no detection reaches ``confidence``."""
        return np.append(-np.inf, self.scores)[(self.confidences < confidence).sum(axis=1)]

    def state(self) -> dict[str, Array]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, arrays: Mapping[str, Array], class_count: int) -> "Calibration":
        scores, confidences = (arrays[name].astype(float) for name in ("scores", "confidences"))
        if scores.ndim != 1 or not len(scores) or confidences.shape != (class_count, len(scores)):
            raise ValueError("its calibration does not fit its classes")
        if (np.diff(scores) <= 0).any() or (np.diff(confidences, prepend=0, append=1) < 0).any():
            raise ValueError("its calibration is not a rising probability")
        return cls(scores, confidences)
