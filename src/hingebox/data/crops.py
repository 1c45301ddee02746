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


def as_trained(data: Dataset, index: int) -> tuple[Array, int]:
    """An image's pixels, with the border if it is a crop, and the border's width."""
    border = crop_border(data.boxes[index].xyxy, *data.sizes[index])
    return np.pad(data.pixels(index), [(border, border), (border, border), (0, 0)], "edge"), border
