"""dlib's imglab XML: one file, with whole 0-based pixels."""

from xml.etree.ElementTree import Element, SubElement

from hingebox.boxes import DEFAULT_LABEL
from hingebox.data.formats import syntax
from hingebox.data.formats.record import BoxList, Context, Record, rows_of


def read(content: bytes, context: Context) -> list[Record]:
    root = syntax.to_xml(content, "dataset")
    named = sorted({_label(box) for box in root.iterfind("images/image/box")} - {""})
    records = []
    for image in root.iterfind("images/image"):
        name, found = image.get("file", ""), BoxList()
        with syntax.at(f"image {name}"):
            for box in image.iterfind("box"):
                x, y, w, h = (syntax.number(box.get(key), key) for key in ("left", "top", "width", "height"))
                flags = {key: syntax.flag(box.get(key), key) for key in ("difficult", "truncated")}
                flags["difficult"] |= syntax.flag(box.get("ignore"), "ignore")
                # dlib ignores such a region whatever the class.
                unnamed = named if named and flags["difficult"] else [DEFAULT_LABEL]
                for label in [_label(box)] if _label(box) else unnamed:
                    found.add(label, (x, y, x + w, y + h), **flags)
        size = syntax.stated_size(image.get("width"), image.get("height"))
        records.append(Record(name, found.boxes(), size, split=image.get("subset", "")))
    return records


def _label(box: Element) -> str:
    return box.findtext("label", "").strip()


def write(records: list[Record], classes: list[str]) -> str:
    root = syntax.add_children(Element("dataset"), name="hingebox")
    images = SubElement(root, "images")
    for record in records:
        size = zip(("width", "height"), map(str, record.size or ()), strict=False)
        image = SubElement(images, "image", {"file": record.link} | dict(size))
        if record.split:
            image.set("subset", record.split)
        for label, corners, values in rows_of(record.boxes):
            x0, y0, x1, y1 = map(round, corners)
            box = SubElement(image, "box", top=str(y0), left=str(x0), width=str(x1 - x0), height=str(y1 - y0))
            for extra, key in (("difficult", "ignore"), ("truncated", "truncated")):
                if values.get(extra):
                    box.set(key, "1")
            syntax.add_children(box, label=label)
    return syntax.from_xml(root)
