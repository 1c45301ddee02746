"""PASCAL Annotation Version 1.00: the text files of the INRIA and TU Darmstadt sets."""

import re

from hingebox.data.formats import syntax
from hingebox.data.formats.record import BoxList, Context, Record
from hingebox.data.formats.voc import from_one_based
from hingebox.errors import HingeboxError

_CORNERS = re.compile(r"\(([^(),]+),([^(),]+)\)\s*-\s*\(([^(),]+),([^(),]+)\)")
_OBJECT = re.compile(r'(original label|bounding box) for object\s+(\d+)\s+"([^"]*)"', re.IGNORECASE)


def read(content: bytes, context: Context) -> list[Record]:
    name, size, expected = "", None, None
    labels: dict[str, str] = {}
    found = BoxList()
    # The INRIA files are Latin-1, in their comments only.
    lines = syntax.to_lines(re.sub(rb"(?m)^(#|Database)[^\r\n]*", b"", content))
    for line_number, line in enumerate(lines, 1):
        key, _, value = (part.strip() for part in line.partition(":"))
        key, item = key.lower(), _OBJECT.match(key)
        if key.startswith("image filename"):
            name = value.strip('"')
        elif key.startswith("image size"):
            size = syntax.stated_size(*[*value.split("x"), None][:2])
        elif key.startswith("objects with ground truth"):
            expected = syntax.number(value.partition("{")[0], f"line {line_number}: the count")
        elif item and key.startswith("original"):
            labels[item[2]] = value.strip('"')
        elif key.startswith("bounding box"):
            with syntax.at(f"line {line_number}"):
                if not item or not (corners := _CORNERS.fullmatch(value)):
                    raise HingeboxError('a box should read "NAME" ... : (Xmin, Ymin) - (Xmax, Ymax)')
                numbers = [syntax.number(text, "a corner") for text in corners.groups()]
                found.add(labels.get(item[2], item[3]), from_one_based(*numbers))
    boxes = found.boxes()
    if expected is None and not len(boxes):
        raise HingeboxError("it is not a PASCAL 1.00 annotation")
    if expected not in (None, len(boxes)):
        raise HingeboxError(f"it announces {expected:g} objects and holds {len(boxes)} boxes")
    return [Record(name, boxes, size)]
