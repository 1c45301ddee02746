"""LabelMe JSON: a file for each image, which may hold the image too."""

import json
import math
from typing import Any

from hingebox.data.formats import syntax
from hingebox.data.formats.record import BoxList, Context, Record, rows_of
from hingebox.errors import HingeboxError

_FLAGS = ("difficult", "truncated")


def read(content: bytes, context: Context) -> list[Record]:
    document = syntax.to_json(content)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise HingeboxError("it has no list of 'shapes', so it is not a LabelMe file")
    found = BoxList()
    for count, shape in enumerate(document["shapes"], 1):
        with syntax.at(f"shape {count}"):
            if not _add(found, shape):
                context.report("shapes with no extent, left out", f"shape {count} is a point")
    name, embedded = (str(document.get(key) or "") for key in ("imagePath", "imageData"))
    size = syntax.stated_size(document.get("imageWidth"), document.get("imageHeight"))
    return [Record(name, found.boxes(), size, embedded=embedded)]


def _add(found: BoxList, shape: Any) -> bool:
    try:
        points = [(syntax.number(x, "a point"), syntax.number(y, "a point")) for x, y in shape["points"]]
    except (TypeError, KeyError, ValueError) as error:
        raise HingeboxError("'points' should be a list of [x, y] numbers") from error
    label, kind = shape.get("label"), shape.get("shape_type") or "polygon"
    flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
    columns: dict[str, Any] = {name: syntax.flag(flags[name], name) for name in _FLAGS if name in flags}
    if shape.get("difficult") is True:  # X-AnyLabeling
        columns["difficult"] = True
    if isinstance(shape.get("score"), int | float):
        columns["score"] = syntax.number(shape["score"], "score")
    if kind in ("point", "points"):
        return False
    if kind == "circle":
        if len(points) != 2:
            raise HingeboxError("a circle should have two points: its centre, and one on its rim")
        (x, y), radius = points[0], math.dist(*points)
        found.add(label, (x - radius, y - radius, x + radius, y + radius), **columns)
    else:
        found.add_points(label, points, outline=kind not in ("line", "linestrip"), **columns)
    return True


def write(records: list[Record], classes: list[str]) -> str:
    (record,) = records
    shapes = [
        {
            "label": label,
            "points": [corners[:2], corners[2:]],
            "group_id": None,
            "shape_type": "rectangle",
            "flags": dict.fromkeys(filter(values.get, _FLAGS), True),
        }
        | ({"score": values["score"]} if "score" in values else {})
        for label, corners, values in rows_of(record.boxes)
    ]
    width, height = record.size or (None, None)
    image = {"imagePath": record.link, "imageData": None, "imageHeight": height, "imageWidth": width}
    return json.dumps({"version": "5.2.1", "flags": {}, "shapes": shapes} | image, indent=2) + "\n"
