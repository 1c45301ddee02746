"""Boxes drawn on their image."""

import zlib
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hingebox.boxes import Array, Boxes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#F0E442", "#D55E00", "#CC79A7")


def draw(pixels: Array, boxes: Boxes, parts: bool = True) -> Image.Image:
    """A copy of the image with each box, its caption and, thinner, its parts."""
    picture = Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(picture, "RGBA")
    stroke = max(2, round(max(picture.size) / 400))
    font = ImageFont.load_default(6 * stroke)
    for row in reversed(range(len(boxes))):
        colour = _COLOURS[zlib.crc32(boxes.label[row].encode()) % len(_COLOURS)]
        for part in boxes.parts[row] if parts else ():
            if not np.isnan(part).any():
                pen.rectangle(part.tolist(), outline=colour + "70", width=stroke // 2)
        x0, y0, x1, y1 = boxes.xyxy[row].tolist()
        pen.rectangle((x0, y0, x1, y1), outline=colour, width=stroke)
        caption = _caption(boxes, row)
        _, _, wide, tall = pen.textbbox((0, 0), caption, font)
        x, y = max(min(x0, picture.width - wide - 2), 0), max(y0 - tall - 2, 0)
        pen.rectangle((x, y, x + wide + 2, y + tall + 2), fill=colour)
        pen.text((x + 1, y), caption, "black", font)
    return picture


def _caption(boxes: Boxes, row: int) -> str:
    words = [str(boxes.label[row])]
    if not np.isnan(boxes.score[row]):
        words.append(f"{boxes.score[row]:.2f}")
    if "angle" in boxes.extras and not np.isnan(boxes.extras["angle"][row]):
        words.append(f"{boxes.extras['angle'][row]:.0f}°")
    if "visible" in boxes.extras and boxes.extras["visible"][row] < 0.9:
        words.append(f"(aspect {boxes.extras['aspect'][row]}, {boxes.extras['visible'][row]:.0%} visible)")
    return " ".join(words)


def contact_sheet(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Pictures of one size, in rows."""
    width, height = pictures[0].size
    sheet = Image.new("RGB", (columns * width, -(-len(pictures) // columns) * height), "white")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet
