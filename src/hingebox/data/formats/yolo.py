"""YOLO text: a file for each image, with a class number and fractions of the image in each row."""

import re

from hingebox.data.formats import syntax
from hingebox.data.formats.record import BoxList, Context, Record, rows_of
from hingebox.errors import HingeboxError

# Further outside 0..1 than this, a value is no slip of the mouse.
_SLACK = 0.5
_ROUNDING = 1e-5


def read(content: bytes, context: Context) -> list[Record]:
    found = BoxList()
    for line_number, line in enumerate(syntax.to_lines(content), 1):
        if line and not line.startswith("#"):
            with syntax.at(f"line {line_number}"):
                if _add(found, line, context):
                    context.report("values outside 0..1, clipped", f"line {line_number}")
    return [Record("", found.boxes())]


def _add(found: BoxList, line: str, context: Context) -> bool:
    """Add one row, and say whether it had to be clipped."""
    cells = line.split()
    if len(cells) < 5 or cells[0].endswith(","):
        cells = re.split(r"\s*;\s*" if ";" in line else r"\s*,\s*", line)
    if len(cells) < 5:
        raise HingeboxError(f"{line[:60]!r} should be: class, centre x, centre y, width, height")
    index, *values = (syntax.number(cell, "a value") for cell in cells[: 5 if context.keypoints else None])
    if index < 0 or index % 1:
        raise HingeboxError(f"the class is {cells[0]}, where a whole number from 0 should be")
    if context.classes and index >= len(context.classes):
        raise HingeboxError(
            f"class {index:.0f} has no name; the names run from 0 to {len(context.classes) - 1}"
        )
    label = context.classes[int(index)] if context.classes else f"{index:.0f}"
    score = {"score": values.pop()} if len(values) % 2 else {}
    if not -_SLACK <= min(values) <= max(values) <= 1 + _SLACK:
        raise HingeboxError(
            f"{max(values, key=abs):g} looks like pixels, but YOLO values are fractions of the image, "
            "from 0 to 1; divide by its width and height"
        )
    if len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    pixels = [min(max(value, 0), 1) * context.size[place % 2] for place, value in enumerate(values)]
    if len(pixels) == 4:
        found.add(label, pixels, **score)
    else:
        found.add_points(label, list(zip(pixels[::2], pixels[1::2], strict=True)), True, **score)
    return min(values) < -_ROUNDING or max(values) > 1 + _ROUNDING


def write(records: list[Record], classes: list[str]) -> str:
    (record,) = records
    if record.size is None:
        raise HingeboxError(f"YOLO needs the size of {record.name}; name the images' folder with --images")
    width, height = record.size
    lines = []
    for label, (x0, y0, x1, y1), _ in rows_of(record.boxes):
        values = (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height
        lines.append(f"{classes.index(label)} {' '.join(f'{value:.8f}' for value in values)}\n")
    return "".join(lines)
