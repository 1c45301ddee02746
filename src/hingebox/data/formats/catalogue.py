"""The label formats: how each is recognised, and what it can hold."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from hingebox.data.formats import coco, cvat, imglab, labelme, pascal, syntax, table, voc, yolo
from hingebox.data.formats.record import Context, Record
from hingebox.errors import HingeboxError


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    suffixes: tuple[str, ...]
    per_image: bool
    recognises: Callable[[bytes], object]  # from the first bytes of a file
    read: Callable[[bytes, Context], list[Record]]
    write: Callable[[list[Record], list[str]], str] | None = None
    holds: tuple[str, ...] = ()  # the values that it keeps besides label and corners
    whole_pixels: bool = False
    inside_only: bool = False


def _root(tag: str) -> Callable[[bytes], bool]:
    first_element = re.compile(rb"<!--.*?-->|<(?:\w+:)?(\w+)", re.DOTALL)
    return lambda head: next((m[1] for m in first_element.finditer(head) if m[1]), b"") == tag.encode()


def _has(pattern: bytes) -> Callable[[bytes], object]:
    return re.compile(pattern).search


_FLAGS = ("difficult", "truncated")
_COCO_KEYS = _has(rb'"(images|annotations|categories)"\s*:\s*\[')
_LABELME_KEYS = _has(rb'"(shapes|imagePath|imageData)"\s*:')
_YOLO_ROW = _has(rb"\A(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(#.*\n\s*)*\d[\d.]*([ \t,;]+[-+.\d][-+.\deE]*){4}")
_PASCAL_LINE = _has(rb"(?i)PASCAL Annotation Version|Objects with ground truth")
_ALL = (*_FLAGS, "crowd", "score", "confidence", "angle")

# fmt: off
FORMATS = {each.name: each for each in (
    Format("voc", "VOC XML", (".xml",), True, _root("annotation"), voc.read, voc.write, _FLAGS, True, True),
    Format("cvat", "CVAT XML", (".xml",), False, _root("annotations"), cvat.read, cvat.write, _FLAGS),
    Format("imglab", "imglab XML", (".xml",), False, _root("dataset"), imglab.read, imglab.write, _FLAGS, True),
    Format("labelme", "LabelMe JSON", (".json",), True, _LABELME_KEYS, labelme.read, labelme.write,
           (*_FLAGS, "score")),
    Format("coco", "COCO JSON", (".json",), False, _COCO_KEYS, coco.read, coco.write,
           (*_FLAGS, "crowd", "score")),
    Format("yolo", "YOLO", (".txt",), True, _YOLO_ROW, yolo.read, yolo.write, inside_only=True),
    Format("pascal", "PASCAL 1.00", (".txt",), True, _PASCAL_LINE, pascal.read),
    Format("csv", "CSV", (".csv", ".tsv"), False, table.recognises, table.read, table.write, _ALL),
)}
# fmt: on
LABEL_SUFFIXES = frozenset(suffix for each in FORMATS.values() for suffix in each.suffixes)


def format_named(name: str) -> Format:
    """``darknet`` is YOLO in another layout."""
    key = "yolo" if name.lower() == "darknet" else name.lower()
    if key not in FORMATS:
        raise HingeboxError(f"no label format is named {name!r}; choose from {', '.join(FORMATS)}, darknet")
    return FORMATS[key]


def recognise(path: str, suffix: str) -> Format | None:
    with syntax.at(path), open(path, "rb", buffering=0) as stream:
        # Without its zero bytes, UTF-16 is recognised too, and its reader can say what is wrong.
        head = stream.read(2**16).replace(b"\0", b"")
    return next(
        (each for each in FORMATS.values() if suffix in each.suffixes and each.recognises(head)), None
    )
