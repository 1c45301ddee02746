"""The area-overlap loss for boxes (Blaschko and Lampert 2008)."""

import numpy as np
from numpy.typing import ArrayLike

from hingebox.boxes import Array, Boxes, iou


def overlap_loss(truth: ArrayLike | None, boxes: ArrayLike | None) -> float | Array:
    """``1 − IoU`` of the true ``x0, y0, x1, y1`` with one box, or with each row of an array of them.

    None stands for "no object": it costs 0 against itself and 1 against any box.
    """
    if boxes is None:
        return float(truth is not None)
    found = Boxes(boxes).xyxy
    losses = np.ones(len(found))
    if truth is not None:
        true = Boxes(truth).xyxy
        losses = np.where((found == true).all(axis=1), 0, np.maximum(1 - iou(true, found)[0], 0))
    return losses if np.ndim(boxes) == 2 else float(losses[0])
