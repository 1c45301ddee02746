"""Rescoring each detection by what else the image shows, and by where it lies (Felzenszwalb et al. 2010, 7.3)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array, Boxes, class_indices, sides

ABSENT_SCORE = -1.1
"""What stands for the best score of a class that has no detection above it."""
LAYOUT_TERMS = 15


@dataclass(frozen=True, eq=False)
class Context:
    weights: Array
    """``[class, term]``: a detection's score grows by its class's row times its `context_terms`."""

    def rescored(self, found: Boxes, classes: Sequence[str], width: int, height: int) -> Boxes:
        """One image's suppressed detections with their new scores, best first."""
        labels = class_indices(found, classes)
        terms = context_terms(found, labels, len(classes), width, height)
        return found.replace(score=found.score + (terms * self.weights[labels]).sum(axis=1)).best_first()

    def state(self) -> dict[str, Array]:
        return {"weights": self.weights}

    @classmethod
    def from_state(cls, arrays: Mapping[str, Array], class_count: int) -> "Context":
        if arrays["weights"].shape != (class_count, class_count + LAYOUT_TERMS):
            raise ValueError("its context weights do not fit its classes")
        return cls(arrays["weights"].astype(float))


def context_terms(found: Boxes, labels: Array, class_count: int, width: int, height: int) -> Array:
    """``[detection, term]``: each class's best score in the image, squashed, and then the layout terms.

    Those are the products of two of 1, the box's centre and the logs of its sides, all as shares of the image.
    """
    best = np.full(class_count, ABSENT_SCORE)
    np.maximum.at(best, labels, found.score)
    centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / (2 * width, 2 * height)
    shares = np.log(np.clip(sides(found.xyxy) / (width, height), 0.02, 1))
    layout = np.column_stack([np.ones(len(found)), centres - 0.5, shares + 1])
    first, second = np.triu_indices(layout.shape[1])
    scene = np.broadcast_to(1 / (1 + np.exp(-2 * best)), (len(found), class_count))
    return np.hstack([scene, layout[:, first] * layout[:, second]])
