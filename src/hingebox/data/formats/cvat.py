"""CVAT for images 1.1: one XML file, with shapes of several kinds."""

from typing import Any
from xml.etree.ElementTree import Element, SubElement

from hingebox.data.formats import syntax
from hingebox.data.formats.record import BoxList, Context, Record, class_name, rows_of
from hingebox.errors import HingeboxError

_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_FLAGS = ("difficult", "truncated")


def read(content: bytes, context: Context) -> list[Record]:
    root = syntax.to_xml(content, "annotations")
    if root.find("track") is not None:
        raise HingeboxError("it holds video tracks; export it as 'CVAT for images 1.1'")
    context.classes += [class_name(name.text) for name in root.iterfind("meta/*/labels/label/name")]
    records = []
    for image in root.iterfind("image"):
        name, found = image.get("name", ""), BoxList()
        with syntax.at(f"image {name}"):
            for shape in image:
                if not _add(found, shape):
                    context.report("shapes with no extent, left out", f"<{shape.tag}> in {name}")
        size = syntax.stated_size(image.get("width"), image.get("height"))
        records.append(Record(name, found.boxes(), size, split=image.get("subset", "")))
    return records


def _add(found: BoxList, shape: Element) -> bool:
    def numbers(*keys: str) -> list[float]:
        return [syntax.number(shape.get(key), key) for key in keys]

    label, rotation = shape.get("label"), syntax.number(shape.get("rotation", 0), "rotation")
    flags: dict[str, Any] = {
        name: syntax.flag(attribute.text, name)
        for attribute in shape.iterfind("attribute")
        if (name := attribute.get("name", "")) in _FLAGS
    }
    if shape.tag == "box":
        found.add_turned(label, numbers(*_CORNERS), rotation, **flags)
    elif shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        found.add_turned(label, (x - rx, y - ry, x + rx, y + ry), rotation, ellipse=True, **flags)
    elif shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        found.add(label, (x, y, x + width, y + height), **flags)
    elif shape.tag in ("polygon", "polyline"):
        pairs = (pair.partition(",")[::2] for pair in shape.get("points", "").split(";"))
        points = [[syntax.number(value, "a point") for value in pair] for pair in pairs]
        found.add_points(label, points, outline=shape.tag == "polygon", **flags)
    elif shape.tag == "cuboid":
        corners = [numbers(f"x{key}", f"y{key}") for key in "tl1 bl1 tr1 br1 tl2 bl2 tr2 br2".split()]  # noqa: SIM905
        found.add_points(label, corners, outline=False, **flags)
    else:
        return False
    return True


def write(records: list[Record], classes: list[str]) -> str:
    root = syntax.add_children(Element("annotations"), version="1.1")
    task = syntax.add_children(SubElement(SubElement(root, "meta"), "task"), size=len(records))
    labels = SubElement(task, "labels")
    for name in classes:
        attributes = SubElement(syntax.add_children(SubElement(labels, "label"), name=name), "attributes")
        for flag in _FLAGS:
            checkbox = {
                "mutable": False,
                "input_type": "checkbox",
                "default_value": "false",
                "values": "false",
            }
            syntax.add_children(SubElement(attributes, "attribute"), name=flag, **checkbox)
    for index, record in enumerate(records):
        width, height = map(str, record.size or (0, 0))
        image = SubElement(root, "image", id=str(index), name=record.name, width=width, height=height)
        if record.split:
            image.set("subset", record.split)
        for label, corners, values in rows_of(record.boxes):
            place = {key: f"{value:.2f}" for key, value in zip(_CORNERS, corners, strict=True)}
            box = SubElement(image, "box", {"label": label, "occluded": "0", **place, "z_order": "0"})
            for flag in filter(values.get, _FLAGS):
                SubElement(box, "attribute", name=flag).text = "true"
    return syntax.from_xml(root)
