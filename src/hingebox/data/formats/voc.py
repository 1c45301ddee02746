"""PASCAL VOC XML: a file for each image, with 1-based corners that are both inside the box."""

import math
from xml.etree.ElementTree import Element, SubElement

from hingebox.data.formats import syntax
from hingebox.data.formats.record import BoxList, Context, Record, rows_of

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def from_one_based(xmin: float, ymin: float, xmax: float, ymax: float) -> list[float]:
    return [max(xmin - 1, 0), max(ymin - 1, 0), xmax, ymax]


def read(content: bytes, context: Context) -> list[Record]:
    root = syntax.to_xml(content, "annotation")
    found = BoxList()
    for item in root.findall("object") + root.findall("objects/object"):
        name = item.findtext("name")
        flags = {tag: syntax.flag(item.findtext(tag), f"<{tag}>") for tag in ("difficult", "truncated")}
        if (box := item.find("bndbox")) is not None:
            found.add(name, from_one_based(*_numbers(box, _CORNERS)), **flags)
        elif (box := item.find("robndbox")) is not None:  # roLabelImg
            x, y, width, height, radians = _numbers(box, ("cx", "cy", "w", "h", "angle"))
            corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            found.add_turned(name, corners, math.degrees(radians), False, **flags)
        else:
            context.report("objects with no box, left out", f"{name} has no <bndbox>")
    size = root.find("size")
    return [
        Record(
            root.findtext("filename", "").strip(),
            found.boxes(),
            None if size is None else syntax.stated_size(size.findtext("width"), size.findtext("height")),
            link=root.findtext("path", "").strip(),
        )
    ]


def _numbers(parent: Element, tags: tuple[str, ...]) -> list[float]:
    return [syntax.number(parent.findtext(tag), f"<{tag}>") for tag in tags]


def write(records: list[Record], classes: list[str]) -> str:
    (record,) = records
    root = syntax.add_children(Element("annotation"), filename=record.name.split("/")[-1], path=record.link)
    width, height = record.size or (0, 0)
    syntax.add_children(SubElement(root, "size"), width=width, height=height, depth=3)
    for label, corners, values in rows_of(record.boxes):
        flags = {tag: int(bool(values.get(tag))) for tag in ("truncated", "difficult")}
        item = syntax.add_children(SubElement(root, "object"), name=label, pose="Unspecified", **flags)
        x0, y0, x1, y1 = map(round, corners)
        syntax.add_children(SubElement(item, "bndbox"), xmin=x0 + 1, ymin=y0 + 1, xmax=x1, ymax=y1)
    return syntax.from_xml(root)
