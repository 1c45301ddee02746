"""Boxes drawn on their image."""

import io
import zlib
from base64 import b64encode
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hingebox.boxes import Array, Boxes, area

# First Okabe and Ito's palette, which colour-blind readers can tell apart. Black text is legible on each.
_COLOURS: tuple[str, ...] = ("#E69F00", "#56B4E9", "#009E73", "#F0E442", "#D55E00", "#CC79A7")
_COLOURS += ("#99DDCC", "#AA99FF", "#BBCC33", "#FFAABB", "#C49C94", "#BBBBBB")


def class_colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def draw(pixels: Array, boxes: Boxes, classes: Sequence[str] = (), parts: bool = True) -> Image.Image:
    """A copy of the image with each box, its caption and, thinner, its parts.

    The order of ``classes`` gives them distinct colours; otherwise a colour comes from the name.
    """
    picture = Image.fromarray(pixels.astype(np.uint8, copy=False))
    if not len(boxes):
        return picture
    pen = ImageDraw.Draw(picture, "RGBA")
    # Small objects in a large scan need fine lines.
    size = float(np.sqrt(np.median(area(boxes.xyxy))))
    stroke = max(min(max(2, round(max(picture.size) / 400)), round(size / 25)), 1)
    font, order = _font(max(11 * stroke // 2, 8)), {name: index for index, name in enumerate(classes)}
    colours = [
        class_colour(order.get(name, zlib.crc32(name.encode(errors="replace")))) for name in boxes.label
    ]
    worst_first = list(enumerate(colours))[::-1]
    for row, colour in worst_first:
        for part in boxes.parts[row] if parts else ():
            if not np.isnan(part).any():
                pen.rectangle(part.tolist(), outline=colour + "70", width=max(stroke // 2, 1))
        x0, y0, x1, y1 = boxes.xyxy[row].tolist()
        pen.rectangle((x0, y0, max(x0, x1), max(y0, y1)), outline=colour, width=stroke)
    for row, colour in worst_first:
        caption, (x0, y0) = _caption(boxes, row), boxes.xyxy[row, :2].tolist()
        _, _, wide, tall = pen.textbbox((0, 0), caption, font)
        x, y = max(min(x0, picture.width - wide - 2), 0), max(y0 - tall - 2, 0)
        pen.rectangle((x, y, x + wide + 2, y + tall + 2), fill=colour)
        pen.text((x + 1, y), caption, "black", font)
    return picture


@lru_cache(8)
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu has the accented, Greek and Cyrillic letters that Pillow's own font lacks."""
    package = find_spec("matplotlib")  # importing it would take longer than detecting
    assert package and package.origin
    font = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(io.BytesIO(font.read_bytes()), size, layout_engine=ImageFont.Layout.BASIC)


def _caption(boxes: Boxes, row: int) -> str:
    words = [str(boxes.label[row])]
    if not np.isnan(boxes.confidence[row]):
        words.append(f"{boxes.confidence[row]:.0%}")
    elif not np.isnan(boxes.score[row]):
        words.append(f"{boxes.score[row]:.2f}")
    if "angle" in boxes.extras and not np.isnan(boxes.extras["angle"][row]):
        words.append(f"{boxes.extras['angle'][row]:.0f}°")
    if "visible" in boxes.extras and boxes.extras["visible"][row] < 0.9:
        aspect = f"aspect {boxes.extras['aspect'][row]}, " if "aspect" in boxes.extras else ""
        words.append(f"({aspect}{boxes.extras['visible'][row]:.0%} visible)")
    return " ".join(words)


def contact_sheet(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Pictures of one size, in rows."""
    width, height = pictures[0].size
    sheet = Image.new("RGB", (columns * width, -(-len(pictures) // columns) * height), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet


def encoded(picture: Image.Image, format: str) -> bytes:
    content = io.BytesIO()
    picture.save(content, format, quality=80)
    return content.getvalue()


def data_address(picture: Image.Image, format: str) -> str:
    """The picture as the ``src`` of an image in a page."""
    return f"data:image/{format};base64,{b64encode(encoded(picture, format)).decode()}"
