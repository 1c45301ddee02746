"""COCO JSON: one file of images, categories and annotations. Read by columns, since it can be huge."""

import json
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from hingebox.boxes import Array, Boxes
from hingebox.data.formats import syntax
from hingebox.data.formats.outlines import OUTLINE_EXTRAS, orient
from hingebox.data.formats.record import Context, Record, class_name, rows_of
from hingebox.errors import HingeboxError

_FLAGS = ("difficult", "truncated")
_OUTLINES_AT_ONCE = 1024  # keeps the temporaries in the processor's cache
_Id = int | float | str


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str | None = None
    coco_url: str | None = None
    path: Any = None
    split: Any = None
    width: Any = None
    height: Any = None


class _Category(msgspec.Struct, gc=False):
    id: _Id
    name: _Id
    supercategory: Any = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, ...] | None = None
    segmentation: Any = None
    iscrowd: Any = None
    ignore: Any = None
    attributes: Any = None  # CVAT keeps VOC's flags here
    score: float | None = None


class _Document(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


def read(content: bytes, context: Context) -> list[Record]:
    document = syntax.to_json(content, _Document, "COCO")
    images, categories, annotations = document.images, document.categories, document.annotations
    names = [class_name(item.name) for item in categories]
    category = _look_up([item.category_id for item in annotations], categories, "category")
    image = _look_up([item.image_id for item in annotations], images, "image")
    # Roboflow lists the project as a category above the real ones.
    parents = {str(item.supercategory) for item in categories if item.supercategory != item.name}
    counts = np.bincount(category, minlength=len(names))
    context.classes += [
        name for name, count in zip(names, counts, strict=True) if count or name not in parents
    ]
    boxes = _boxes(annotations, np.array(names, str)[category])[np.argsort(image, kind="stable")]
    ends = np.cumsum(np.bincount(image, minlength=len(images))).tolist()
    return [
        Record(
            item.file_name or str(item.coco_url or item.id).rpartition("/")[2],
            boxes[start:end],
            syntax.stated_size(item.width, item.height),
            str(item.path or ""),
            str(item.split or ""),
        )
        for item, start, end in zip(images, [0, *ends], ends, strict=False)
    ]


def _look_up(wanted: list[_Id], table: Sequence[_Image | _Category], what: str) -> Array:
    """The row of ``table`` that has each id."""
    rows = {item.id: row for row, item in enumerate(table)}
    if len(rows) < len(table):
        twice = next(item.id for row, item in enumerate(table) if rows[item.id] != row)
        raise HingeboxError(f"{what} id {twice!r} is used twice; give each its own")
    if unknown := set(wanted).difference(rows):  # 7 in one place and "7" in the other
        spelled = {str(identifier): row for identifier, row in rows.items()}
        if lost := [identifier for identifier in unknown if str(identifier) not in spelled]:
            raise HingeboxError(f"an annotation has {what}_id {lost[0]!r}, and no {what} has that id")
        rows |= {identifier: spelled[str(identifier)] for identifier in unknown}
    return np.fromiter(map(rows.__getitem__, wanted), int, len(wanted))


def _numbers(rows: Sequence[Sequence[Any]], what: str) -> Array:
    try:
        values = np.fromiter(chain.from_iterable(rows), float, sum(map(len, rows)))
    except (TypeError, ValueError, OverflowError) as error:
        raise HingeboxError(f"a {what} holds something other than numbers ({error})") from error
    if len(wrong := values[~(np.abs(values) <= syntax.MAX_COORDINATE)]):
        raise HingeboxError(f"a {what} holds {wrong[0]:g}, which is no place in an image")
    return values


def _boxes(annotations: list[_Annotation], labels: Array) -> Boxes:
    def marked(values: list[Any], what: str) -> Array:
        if not any(values):
            return np.zeros(len(annotations), bool)
        return np.array([bool(value) and syntax.flag(value, what) for value in values])

    def column(name: str) -> list[Any]:
        return list(map(attrgetter(name), annotations))

    places = [item.bbox or _bounds(item) for item in annotations]
    if set(map(len, places)) - {4}:
        wrong = next(list(place) for place in places if len(place) != 4)
        raise HingeboxError(f"the bbox {str(wrong)[:60]} should be [x, y, width, height]")
    corners = _numbers(places, "bbox").reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    attributes, scores = column("attributes"), column("score")
    attributes = [each if type(each) is dict else {} for each in attributes] if any(attributes) else []
    extras = {name: marked([each.get(name) for each in attributes], name) for name in _FLAGS}
    extras["crowd"] = marked(column("iscrowd"), "iscrowd")
    extras["difficult"] |= extras["crowd"] | marked(column("ignore"), "ignore")
    extras = {name: flags for name, flags in extras.items() if flags.any()}
    score = np.nan if scores.count(None) == len(scores) else np.array(scores, float)
    return Boxes(corners, labels, score, extras=extras | _orientations(annotations))


def _polygons(annotation: _Annotation) -> list[list[Any]]:
    parts = annotation.segmentation if type(annotation.segmentation) is list else []
    return [
        part
        for part in parts
        if type(part) is list and len(part) >= 6 and len(part) % 2 == 0 and type(part[0]) is not list
    ]


def _bounds(annotation: _Annotation) -> tuple[float, ...]:
    if not (polygons := _polygons(annotation)):
        raise HingeboxError(
            f"an annotation of image {annotation.image_id!r} has neither a bbox nor a polygon"
        )
    points = _numbers(polygons, "segmentation").reshape(-1, 2)
    return (*points.min(0), *np.ptp(points, axis=0))


def _orientations(annotations: list[_Annotation]) -> dict[str, Array]:
    """From the outlines that are in one piece."""
    outlines = {
        row: polygons[0]
        for row, item in enumerate(annotations)
        if item.segmentation and len(polygons := _polygons(item)) == 1
    }
    shapes, rows = np.full((len(annotations), 3), np.nan), list(outlines)
    for start in range(0, len(rows), _OUTLINES_AT_ONCE):
        some = rows[start : start + _OUTLINES_AT_ONCE]
        parts = [outlines[row] for row in some]
        points = _numbers(parts, "segmentation").reshape(-1, 2)
        shapes[some] = orient(points, np.array([len(part) // 2 for part in parts]))
    return {} if np.isnan(shapes[:, 0]).all() else dict(zip(OUTLINE_EXTRAS, shapes.T, strict=True))


def write(records: list[Record], classes: list[str]) -> str:
    ids = {name: index for index, name in enumerate(classes, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, record in enumerate(records, 1):
        width, height = record.size or (0, 0)
        images.append(
            {"id": image_id, "file_name": record.name, "path": record.link, "width": width, "height": height}
            | ({"split": record.split} if record.split else {})
        )
        for label, (x0, y0, x1, y1), values in rows_of(record.boxes):
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": ids[label],
                "bbox": [round(value, 4) for value in (x0, y0, x1 - x0, y1 - y0)],
                "area": round((x1 - x0) * (y1 - y0), 4),
                "segmentation": [],
                "iscrowd": int(bool(values.get("crowd"))),
            }
            if flags := dict.fromkeys(filter(values.get, _FLAGS), True):
                annotation["attributes"] = flags
            if "score" in values:
                annotation["score"] = values["score"]
            annotations.append(annotation)
    categories = [{"id": index, "name": name, "supercategory": name} for name, index in ids.items()]
    document = {"images": images, "categories": categories, "annotations": annotations}
    return json.dumps({"info": {}, "licenses": []} | document) + "\n"
