"""Boxes: the one type for labels and detections, and its geometry.

Coordinates are float pixels, 0-based and half-open: ``x0, y0, x1, y1``.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hingebox.errors import HingeboxError

Array = NDArray[Any]
DEFAULT_LABEL = "object"
_COLUMNS = ("xyxy", "label", "score", "confidence", "parts")


class Boxes:
    """Parallel arrays with one row for each box. Index it like an array.

    ``label`` holds class names. ``score`` and ``confidence`` are NaN where there
    is none. ``parts`` is ``(n, P, 4)``, padded with NaN. ``extras`` holds further
    parallel arrays, such as ``difficult`` or ``component``.
    """

    __slots__ = (*_COLUMNS, "extras")
    xyxy: Array
    label: Array
    score: Array
    confidence: Array
    parts: Array
    extras: dict[str, Array]

    def __init__(
        self,
        xyxy: ArrayLike = (),
        label: ArrayLike = DEFAULT_LABEL,
        score: ArrayLike = np.nan,
        confidence: ArrayLike = np.nan,
        parts: ArrayLike | None = None,
        extras: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.xyxy = _corners(xyxy)
        count = len(self.xyxy)
        self.label = _column("label", label, count, str)
        self.score = _column("score", score, count, float)
        self.confidence = _column("confidence", confidence, count, float)
        self.parts = np.empty((count, 0, 4)) if parts is None else _column("parts", parts, count, float)
        self.extras = {name: _column(name, values, count) for name, values in (extras or {}).items()}

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: Any) -> "Boxes":
        if isinstance(rows, int | np.integer):
            rows = [rows]
        chosen = object.__new__(Boxes)
        for name in _COLUMNS:
            setattr(chosen, name, getattr(self, name)[rows])
        chosen.extras = {name: values[rows] for name, values in self.extras.items()}
        return chosen

    def __repr__(self) -> str:
        rows = [
            f"  {label} [{', '.join(f'{value:.1f}' for value in box)}]"
            + ("" if np.isnan(score) else f" {score:.3f}")
            for label, box, score in zip(self.label[:10], self.xyxy, self.score, strict=False)
        ]
        return "\n".join([f"Boxes({len(self)})", *rows, *(["  ..."] if len(self) > 10 else [])])

    def _repr_html_(self) -> str:
        from hingebox.report.tables import as_html, box_rows

        return as_html(box_rows(self))

    def to_pandas(self) -> Any:
        """A ``DataFrame``: label, score, confidence, x0, y0, x1, y1, and each extra that is one value a box."""
        import pandas

        columns = {"label": self.label, "score": self.score, "confidence": self.confidence}
        columns |= dict(zip(("x0", "y0", "x1", "y1"), self.xyxy.T, strict=True))
        return pandas.DataFrame(
            columns | {name: each for name, each in self.extras.items() if each.ndim == 1}
        )

    def to_supervision(self, classes: Sequence[str]) -> Any:
        """``supervision.Detections``. A ``class_id`` is a place in ``classes``, such as ``detector.classes``.

        Its ``confidence`` is None if the boxes have none; the score is in its ``data``.
        """
        import supervision

        return supervision.Detections(
            self.xyxy.astype(np.float32),
            confidence=None if np.isnan(self.confidence).any() else self.confidence.astype(np.float32),
            class_id=np.array(self._ids({name: index for index, name in enumerate(classes)}), int),
            data={"class_name": self.label, "score": self.score, **self.extras},
        )

    def to_coco(self, image_id: int | str, category_ids: Mapping[str, int]) -> list[dict[str, Any]]:
        """Entries of a COCO results file. ``category_ids`` gives each class name its id in the labels' file."""
        places = np.hstack([self.xyxy[:, :2], sides(self.xyxy)]).tolist()
        scores = np.nan_to_num(self.score, nan=1).tolist()
        return [
            {
                "image_id": np.asarray(image_id).item(),
                "category_id": int(category),
                "bbox": place,
                "score": score,
            }
            for category, place, score in zip(self._ids(category_ids), places, scores, strict=True)
        ]

    def _ids(self, ids: Mapping[str, int]) -> list[int]:
        labels = self.label.tolist()
        if not isinstance(ids, Mapping) or set(labels).difference(ids):
            raise HingeboxError(
                f"each of the classes {sorted(set(labels))} needs an id, but these were given: {ids}"
            )
        return [ids[label] for label in labels]

    @property
    def difficult(self) -> Array:
        """Which boxes count as neither object nor background."""
        return self.extras.get("difficult", np.zeros(len(self), bool)).astype(bool)

    def replace(self, **columns: Any) -> "Boxes":
        """A copy with some columns changed."""
        return Boxes(**{name: getattr(self, name) for name in self.__slots__} | columns)

    def shifted(self, x: float, y: float) -> "Boxes":
        """The same boxes and parts, moved right by ``x`` and down by ``y``."""
        if not (x or y):
            return self
        return self.replace(xyxy=np.add(self.xyxy, (x, y, x, y)), parts=np.add(self.parts, (x, y, x, y)))

    def best_first(self) -> "Boxes":
        return self[np.argsort(-self.score, kind="stable")]

    @staticmethod
    def concatenate(groups: Sequence["Boxes"]) -> "Boxes":
        """All rows in order. An extra that a group lacks is zero there."""
        if not groups:
            return Boxes()
        parts = np.full((sum(map(len, groups)), max(group.parts.shape[1] for group in groups), 4), np.nan)
        start = 0
        for group in groups:
            parts[start : start + len(group), : group.parts.shape[1]] = group.parts
            start += len(group)
        samples = {name: values for group in groups for name, values in group.extras.items()}
        extras = {
            name: np.concatenate(
                [g.extras.get(name, np.zeros((len(g), *like.shape[1:]), like.dtype)) for g in groups]
            )
            for name, like in samples.items()
        }
        columns = {name: np.concatenate([getattr(g, name) for g in groups]) for name in _COLUMNS[:-1]}
        return Boxes(**columns, parts=parts, extras=extras)


def _corners(xyxy: ArrayLike) -> Array:
    try:
        corners = np.asarray(xyxy, dtype=float)
    except (TypeError, ValueError) as error:
        raise HingeboxError(f"boxes must be rows of four numbers x0, y0, x1, y1: {error}") from error
    if corners.shape in ((0,), (4,)):
        corners = corners.reshape(-1, 4)
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise HingeboxError(f"boxes must be rows of x0, y0, x1, y1, not an array of shape {corners.shape}")
    if not np.isfinite(corners).all():
        raise HingeboxError("box coordinates must be finite numbers")
    return corners


def _column(name: str, values: ArrayLike, count: int, dtype: type | None = None) -> Array:
    column: Array = np.asarray(values, dtype=dtype)
    if column.ndim == 0:
        return np.full(count, column)
    if len(column) != count:
        raise HingeboxError(f"{name} has {len(column)} entries for {count} boxes")
    return column


def class_indices(boxes: Boxes, classes: Sequence[str]) -> Array:
    """The place in ``classes`` of each box's label."""
    order = np.argsort(classes)
    return order[np.searchsorted(classes, boxes.label, sorter=order)]


def sides(xyxy: Array) -> Array:
    """Width and height, along the last axis; never negative."""
    return np.maximum(xyxy[..., 2:] - xyxy[..., :2], 0)


def area(xyxy: Array) -> Array:
    extent = sides(xyxy)
    return extent[..., 0] * extent[..., 1]


def intersection(first: Array, second: Array) -> Array:
    """The area that each box of ``first`` (rows) shares with each of ``second`` (columns)."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Array, second: Array) -> Array:
    """Intersection over union of each pair; 0 where neither box has an area."""
    shared = intersection(first, second)
    return shared / np.maximum(area(first)[:, None] + area(second) - shared, np.finfo(float).tiny)


def clip(xyxy: Array, width: float, height: float) -> Array:
    return np.clip(xyxy, 0, (width, height, width, height))
