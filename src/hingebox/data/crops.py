"""Crops: images that are each one whole object, so that nothing is known of its surroundings."""

import math

import numpy as np

from hingebox.boxes import Array
from hingebox.data.dataset import Dataset


def crop_border(xyxy: Array, width: int, height: int) -> int:
    """Pixels of repeated edge to put around an image with these boxes; 0 unless it is a crop.

    Without them, a detector would learn that objects are what fills the frame.
    """
    is_crop = len(xyxy) == 1 and (abs(xyxy - (0, 0, width, height)) <= 1).all()
    return math.ceil(0.25 * max(width, height)) if is_crop else 0


def region_of(pixels: Array, region: tuple[int, int, int, int]) -> Array:
    """The pixels from ``x0, y0`` to ``x1, y1``. Beyond the image, its edge repeats."""
    x0, y0, x1, y1 = region
    beyond = np.maximum([(-y0, y1 - pixels.shape[0]), (-x0, x1 - pixels.shape[1]), (0, 0)], 0)
    inside = pixels[max(y0, 0) : y1, max(x0, 0) : x1]
    return np.pad(inside, beyond, "edge") if beyond.any() else inside


def as_trained(data: Dataset, index: int) -> tuple[Array, int]:
    """An image's pixels, with the border if it is a crop, and the border's width."""
    width, height = data.sizes[index].tolist()
    border = crop_border(data.boxes[index].xyxy, width, height)
    return region_of(data.pixels(index), (-border, -border, width + border, height + border)), border
