"""COCO JSON: one file of images, categories and annotations. Read by columns, since it can be huge."""

import json
from itertools import chain
from typing import Any

import numpy as np

from hingebox.boxes import Array, Boxes
from hingebox.data.formats import syntax
from hingebox.data.formats.outlines import OUTLINE_EXTRAS, orient
from hingebox.data.formats.record import Context, Record, class_name, rows_of
from hingebox.errors import HingeboxError

_FLAGS = ("difficult", "truncated")
_OUTLINES_AT_ONCE = 1024  # keeps the temporaries in the processor's cache


def read(content: bytes, context: Context) -> list[Record]:
    document = syntax.to_json(content)
    if not isinstance(document, dict) or "images" not in document:
        raise HingeboxError(
            "it has no 'images', so it is not a COCO file (a bare list of results names none)"
        )
    images, categories, annotations = (
        _table(document, key) for key in ("images", "categories", "annotations")
    )
    if "annotations" not in document:
        raise HingeboxError("it has no 'annotations', so its images are not labelled")
    names = [class_name(name) for name in _column(categories, "name", "category")]
    category = _look_up(annotations, "category_id", categories, "category")
    image = _look_up(annotations, "image_id", images, "image")
    # Roboflow lists the project as a category above the real ones.
    used, parents = set(np.unique(category).tolist()), {str(item.get("supercategory")) for item in categories}
    context.classes += [
        name
        for index, name in enumerate(names)
        if index in used or name not in parents or categories[index].get("supercategory") == name
    ]
    boxes = _boxes(annotations, np.array(names, str)[category])[np.argsort(image, kind="stable")]
    ends = np.cumsum(np.bincount(image, minlength=len(images))).tolist()
    return [
        Record(
            str(item.get("file_name") or str(item.get("coco_url") or item["id"]).rpartition("/")[2]),
            boxes[start:end],
            syntax.stated_size(item.get("width"), item.get("height")),
            str(item.get("path") or ""),
            str(item.get("split") or ""),
        )
        for item, start, end in zip(images, [0, *ends], ends, strict=False)
    ]


def _table(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    rows = document.get(key) or []
    if not isinstance(rows, list) or set(map(type, rows)) - {dict}:
        raise HingeboxError(f"'{key}' should be a list of objects")
    return rows


def _column(rows: list[dict[str, Any]], key: str, what: str) -> list[Any]:
    try:
        return [row[key] for row in rows]
    except KeyError:
        place = next(count for count, row in enumerate(rows, 1) if key not in row)
        raise HingeboxError(f"{what} number {place} has no '{key}'") from None


def _look_up(annotations: list[dict[str, Any]], key: str, table: list[dict[str, Any]], what: str) -> Array:
    """The row of ``table`` that each annotation refers to."""
    ids, wanted = _column(table, "id", what), _column(annotations, key, "annotation")
    try:
        rows = {identifier: row for row, identifier in enumerate(ids)}
        if len(rows) < len(ids):
            twice = next(identifier for row, identifier in enumerate(ids) if rows[identifier] != row)
            raise HingeboxError(f"{what} id {twice!r} is used twice; give each its own")
        if unknown := set(wanted).difference(rows):  # 7 in one place and "7" in the other
            spelled = {str(identifier): row for identifier, row in rows.items()}
            rows |= {identifier: spelled[str(identifier)] for identifier in unknown}
        return np.fromiter(map(rows.__getitem__, wanted), int, len(wanted))
    except KeyError as error:
        raise HingeboxError(f"an annotation has {key} {error.args[0]}, and no {what} has that id") from None
    except TypeError as error:
        raise HingeboxError(f"{what} ids should be numbers or text") from error


def _numbers(rows: list[Any], what: str) -> Array:
    try:
        values = np.fromiter(chain.from_iterable(rows), float)
    except (TypeError, ValueError, OverflowError):
        values = np.array([np.nan])
    if not (np.abs(values) <= syntax.MAX_COORDINATE).all():
        for row in rows:
            for value in row:
                syntax.number(value, f"a value in the {what} {str(row)[:60]}")
        raise HingeboxError(f"a {what} holds text where numbers should be")
    return values


def _boxes(annotations: list[dict[str, Any]], labels: Array) -> Boxes:
    keys = set().union(*annotations)
    places = [item.get("bbox") or _bounds(item) for item in annotations]
    if set(map(type, places)) - {list} or set(map(len, places)) - {4}:
        wrong = next(place for place in places if not isinstance(place, list) or len(place) != 4)
        raise HingeboxError(f"the bbox {str(wrong)[:60]} should be [x, y, width, height]")
    corners = _numbers(places, "bbox").reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]

    def marked(key: str, rows: list[Any] = annotations) -> Array:
        values = [row.get(key) for row in rows] if key in keys else []
        flags = np.zeros(len(rows), bool)
        if any(values):
            flags[:] = [syntax.flag(value, key) if value else False for value in values]
        return flags

    attributes = annotations
    if "attributes" in keys:  # CVAT keeps VOC's flags here
        attributes = [found if type(found := item.get("attributes")) is dict else {} for item in annotations]
        keys = keys.union(*attributes)
    extras = {"crowd": marked("iscrowd"), "truncated": marked("truncated", attributes)}
    extras["difficult"] = extras["crowd"] | marked("ignore") | marked("difficult", attributes)
    extras = {name: flags for name, flags in extras.items() if flags.any()}
    score: Any = np.nan
    if "score" in keys:
        scores = (item.get("score") for item in annotations)
        score = [np.nan if value is None else syntax.number(value, "a score") for value in scores]
    return Boxes(corners, labels, score, extras=extras | _orientations(annotations))


def _polygons(annotation: dict[str, Any]) -> list[list[Any]]:
    parts = annotation.get("segmentation")
    if type(parts) is not list:
        return []
    return [part for part in parts if type(part) is list and len(part) >= 6 and len(part) % 2 == 0]


def _bounds(annotation: dict[str, Any]) -> list[float]:
    if not (polygons := _polygons(annotation)):
        raise HingeboxError(f"annotation {annotation.get('id')!r} has neither a bbox nor a polygon")
    points = _numbers(polygons, "segmentation").reshape(-1, 2)
    return [*points.min(0), *np.ptp(points, axis=0)]


def _orientations(annotations: list[dict[str, Any]]) -> dict[str, Array]:
    """From the outlines that are in one piece."""
    outlines = {
        row: polygons[0]
        for row, item in enumerate(annotations)
        if item.get("segmentation") and len(polygons := _polygons(item)) == 1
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
