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
    recognises: Callable[[bytes], object]  # from the first bytes of a file
    read: Callable[[bytes, Context], list[Record]]
    write: Callable[[list[Record], list[str]], str] | None = None
    holds: tuple[str, ...] = ()  # the values that it keeps besides label and corners
    per_image: bool = False
    lists_classes: bool = False
    whole_pixels: bool = False
    inside_only: bool = False


def _root(tag: str) -> Callable[[bytes], bool]:
    first_element = re.compile(rb"<!--.*?(?:-->|$)|<(?:\w+:)?(\w+)", re.DOTALL)
    return lambda head: next((m[1] for m in first_element.finditer(head) if m[1]), b"") == tag.encode()


def _has(pattern: bytes) -> Callable[[bytes], object]:
    return re.compile(pattern).search


_FLAGS = ("difficult", "truncated")
_COCO_KEYS = _has(rb'"(images|annotations|categories)"\s*:\s*\[')
_LABELME_KEYS = _has(rb'"(shapes|imagePath|imageData)"\s*:')
_YOLO_ROW = _has(rb"\A(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(#.*\n\s*)*\d[\d.]*([ \t,;]+[-+.\d][-+.\deE]*){4}")
_PASCAL_LINE = _has(rb"(?i)PASCAL Annotation Version|Objects with ground truth")
_ALL = (*_FLAGS, "crowd", "score", "confidence", "angle")

_FORMATS = (
    Format(
        "voc",
        "VOC XML",
        (".xml",),
        _root("annotation"),
        voc.read,
        voc.write,
        _FLAGS,
        per_image=True,
        whole_pixels=True,
        inside_only=True,
    ),
    Format(
        "cvat", "CVAT XML", (".xml",), _root("annotations"), cvat.read, cvat.write, _FLAGS, lists_classes=True
    ),
    Format(
        "imglab",
        "imglab XML",
        (".xml",),
        _root("dataset"),
        imglab.read,
        imglab.write,
        _FLAGS,
        whole_pixels=True,
    ),
    Format(
        "labelme",
        "LabelMe JSON",
        (".json",),
        _LABELME_KEYS,
        labelme.read,
        labelme.write,
        (*_FLAGS, "score"),
        per_image=True,
    ),
    Format(
        "coco",
        "COCO JSON",
        (".json",),
        _COCO_KEYS,
        coco.read,
        coco.write,
        (*_FLAGS, "crowd", "score"),
        lists_classes=True,
    ),
    Format(
        "yolo",
        "YOLO",
        (".txt",),
        _YOLO_ROW,
        yolo.read,
        yolo.write,
        per_image=True,
        inside_only=True,
        lists_classes=True,
    ),
    Format("pascal", "PASCAL 1.00", (".txt",), _PASCAL_LINE, pascal.read, per_image=True),
    Format("csv", "CSV", (".csv", ".tsv"), table.recognises, table.read, table.write, _ALL),
)
FORMATS = {each.name: each for each in _FORMATS}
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
