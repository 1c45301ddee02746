"""With rotations: what the labels say about each object's angle and upright shape."""

from collections.abc import Sequence

import numpy as np

from hingebox.boxes import Array, Boxes, sides
from hingebox.features.rotation import Frame

_ELONGATED = 0.3
"""The log of a ratio of sides."""
_USUAL_ROUNDNESS = 0.5
"""Between a rectangle and an ellipse, so that a turned box overlaps either well."""


def orient(objects: Array, boxes: Sequence[Boxes], classes: int) -> tuple[float, ...]:
    """Fill in the angles and sides of all `OBJECT` records, in place. Returns each class's roundness."""
    outlines = Boxes.concatenate(boxes).extras
    if "length" in outlines:
        known = (outlines["length"] > 0) & (outlines["breadth"] > 0)
        objects["sides"][known] = np.column_stack([outlines["length"], outlines["breadth"]])[known]
        objects["angle"][known] = objects["first_angle"][known] = outlines["angle"][known]
    roundness = []
    for label in range(classes):
        own, outlined = (objects["label"] == label) & objects["target"], ~np.isnan(objects["angle"])
        _guess_from_boxes(objects, np.flatnonzero(own & ~outlined))
        roundness.append(_roundness(objects[own & outlined]))
    return tuple(roundness)


def _guess_from_boxes(objects: Array, rows: Array) -> None:
    """Where boxes are both tall and wide, the longest hold objects along an axis, and the rest diagonal ones."""
    extents = objects["sides"][rows]
    slants = np.log(extents[:, 1] / extents[:, 0])
    if not len(rows) or np.quantile(slants, 0.1) > -_ELONGATED or np.quantile(slants, 0.9) < _ELONGATED:
        return
    aligned = abs(slants) >= np.median(abs(slants))
    objects["first_angle"][rows] = np.where(aligned, 90 * (slants > 0), np.nan)
    # Turning an ellipse keeps the diagonal of its box.
    ratios = np.exp(np.where(aligned, abs(slants), np.median(abs(slants[aligned]))))
    breadths = np.hypot(*extents.T) / np.hypot(ratios, 1)
    objects["sides"][rows] = np.column_stack([ratios * breadths, breadths])


def _roundness(outlined: Array) -> float:
    """The least-squares blend of a turned rectangle's and a turned ellipse's box that gives the labelled boxes."""
    agreement, spread = _USUAL_ROUNDNESS * 1e-3, 1e-3
    for each in outlined[:500]:
        rectangle, ellipse = (Frame(0, 0, each["angle"]).extents(each["sides"], share) for share in (0, 1))
        agreement += float((1 - sides(each["box"]) / rectangle) @ (1 - ellipse / rectangle))
        spread += float(((1 - ellipse / rectangle) ** 2).sum())
    return float(np.clip(agreement / spread, 0, 1))
