"""What a format reads into and writes from."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hingebox.boxes import Boxes
from hingebox.data.formats.outlines import OUTLINE_EXTRAS, orient, turned_bounds
from hingebox.data.problems import Problem
from hingebox.errors import HingeboxError

_LONGEST_NAME = 255


@dataclass(slots=True)
class Record:
    """One image as a label file describes it."""

    name: str
    boxes: Boxes
    size: tuple[int, int] | None = None
    link: str = ""  # a path to the image, from the label file's folder
    split: str = ""  # where the file itself says
    embedded: str = ""  # the image file in base64


@dataclass
class Context:
    """What a reader is told besides the file's bytes, and what it finds besides records."""

    file: str = ""
    classes: list[str] = field(default_factory=list)  # those that the file, or for YOLO its set, declares
    problems: list[Problem] = field(default_factory=list)
    size: tuple[int, int] = (1, 1)  # of the image, for a format that holds fractions of it
    keypoints: bool = False  # YOLO rows go on with keypoints, not with an outline

    def report(self, kind: str, detail: str = "") -> None:
        self.problems.append(Problem(kind, self.file, detail))


def class_name(value: Any) -> str:
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise HingeboxError("a class name is missing")
    if len(str(value)) > _LONGEST_NAME:  # every box's label takes the room of the longest
        raise HingeboxError(
            f"the class name {str(value)[:30]!r}... is past the limit of {_LONGEST_NAME} characters"
        )
    # Spreadsheets put in no-break spaces, and macOS and Windows spell accents differently.
    return unicodedata.normalize("NFC", " ".join(str(value).split()))


class BoxList:
    """Collects the shapes of one image."""

    def __init__(self) -> None:
        self._labels: list[str] = []
        self._corners: list[Sequence[float]] = []
        self._columns: list[dict[str, Any]] = []
        self._outlines: dict[int, Sequence[Sequence[float]]] = {}

    def add(self, label: Any, corners: Sequence[float], **columns: Any) -> None:
        """``columns`` are ``score``, ``confidence`` and extras."""
        self._labels.append(class_name(label))
        self._corners.append(corners)
        self._columns.append(columns)

    def add_points(
        self, label: Any, points: Sequence[Sequence[float]], outline: bool = True, **columns: Any
    ) -> None:
        if not points:
            raise HingeboxError("a shape has no points")
        if outline and len(points) > 2:
            self._outlines[len(self._labels)] = points
        xs, ys = zip(*points, strict=True)
        self.add(label, (min(xs), min(ys), max(xs), max(ys)), **columns)

    def add_turned(
        self, label: Any, corners: Sequence[float], clockwise: float, ellipse: bool = False, **columns: Any
    ) -> None:
        """A box, or the ellipse in it, turned about its centre by so many degrees."""
        x0, y0, x1, y1 = corners
        if clockwise % 360:
            length, breadth = abs(x1 - x0), abs(y1 - y0)
            corners = turned_bounds(((x0 + x1) / 2, (y0 + y1) / 2), length, breadth, clockwise, ellipse)
            columns |= {"angle": 180 - (180 + clockwise) % 360, "length": length, "breadth": breadth}
        self.add(label, corners, **columns)

    def boxes(self) -> Boxes:
        if self._outlines:
            points = np.array([point for outline in self._outlines.values() for point in outline])
            shapes = orient(points, np.array([len(outline) for outline in self._outlines.values()]))
            for row, shape in zip(self._outlines, shapes.tolist(), strict=True):
                if not np.isnan(shape[0]):
                    self._columns[row] |= zip(OUTLINE_EXTRAS, shape, strict=True)
        blanks = {
            name: False if isinstance(value, bool) else np.nan
            for row in self._columns
            for name, value in row.items()
        }
        extras = {name: [row.get(name, blank) for row in self._columns] for name, blank in blanks.items()}
        score, confidence = extras.pop("score", np.nan), extras.pop("confidence", np.nan)
        return Boxes(self._corners, self._labels, score, confidence, extras=extras)


def rows_of(boxes: Boxes) -> Iterator[tuple[str, list[float], dict[str, Any]]]:
    """Each box's label, corners, and those of its other values that are set, as plain Python."""
    columns = {"score": boxes.score, "confidence": boxes.confidence} | boxes.extras
    lists = {name: values.tolist() for name, values in columns.items() if values.ndim == 1}
    for row, (label, corners) in enumerate(zip(boxes.label.tolist(), boxes.xyxy.tolist(), strict=True)):
        values = ((name, column[row]) for name, column in lists.items())
        yield label, corners, {name: value for name, value in values if value == value and value is not False}
