"""How much detections may overlap, from how much the labels do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hingebox.boxes import Array, Boxes, area, class_indices, intersection, iou
from hingebox.search.suppression import SAME_OBJECT, Suppression

_RARE = 0.02
"""Overlaps rarer than this share of a class's objects are slips of the labelling, or not worth the duplicates."""
_ROWS_AT_ONCE = 512


def choose_suppression(
    labels: Sequence[Boxes],
    classes: Sequence[str],
    fixed_overlap: float | None,
    voting: float,
    demotes: bool = False,
) -> Suppression:
    """A search that ``demotes`` has dealt with covered boxes and rival classes, and needs only duplicates removed."""
    count = len(classes)
    owners, overlaps, covers = (
        np.concatenate(column)
        for column in zip(*(each for boxes in labels for each in _neighbours(boxes, classes)), strict=True)
    )
    overlap, cover = np.ones((count, count)), np.ones((count, count))
    shared = np.array([(overlaps[owners == k] > SAME_OBJECT).mean(axis=0) > _RARE for k in range(count)])
    overlap[~(shared | shared.T)] = 1 if demotes else SAME_OBJECT
    for k in range(count):
        overlap[k, k] = np.clip(np.quantile(overlaps[owners == k, k], 1 - _RARE) + 0.05, 0.35, 0.6)
        cover[k, k] = np.clip(np.quantile(covers[owners == k], 1 - _RARE) + 0.1, 0.6, 1)
        if demotes:
            overlap[k, k], cover[k, k] = max(overlap[k, k], 0.45), 1
        if fixed_overlap is not None:
            overlap[k, k], cover[k, k] = fixed_overlap, 1
    return Suppression(overlap, cover, voting)


def rules_to_try(rule: Suppression, exclusive: bool | None) -> list[Suppression]:
    """``rule``, and the same with no class removing another. In a hard set, weak false alarms remove weaker truths."""
    apart = replace(rule, overlap=np.where(np.eye(len(rule.overlap)), rule.overlap, 1))
    if exclusive or np.array_equal(apart.overlap, rule.overlap):
        return [rule]
    return [rule, apart] if exclusive is None else [apart]


def _neighbours(boxes: Boxes, classes: Sequence[str]) -> list[tuple[Array, Array, Array]]:
    """For each object: its class, its greatest IoU with each class, and how much of it one of its own class covers."""
    boxes = boxes[~boxes.difficult]
    owners, chunks = class_indices(boxes, classes), []
    for first in range(0, len(boxes), _ROWS_AT_ONCE):
        rows = np.arange(first, min(first + _ROWS_AT_ONCE, len(boxes)))
        pairs, shares = (
            iou(boxes.xyxy[rows], boxes.xyxy),
            intersection(boxes.xyxy[rows], boxes.xyxy) / area(boxes.xyxy[rows, None]),
        )
        # A box given twice is one object, as is a box with itself.
        apart = (pairs < 0.9) | (owners[rows, None] != owners)
        by_class = [(pairs * apart)[:, owners == k].max(axis=1, initial=0) for k in range(len(classes))]
        chunks.append(
            (
                owners[rows],
                np.column_stack(by_class),
                (shares * apart * (owners[rows, None] == owners)).max(axis=1),
            )
        )
    return chunks
