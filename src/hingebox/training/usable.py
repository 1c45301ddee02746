"""The part of a dataset that can be trained on. What is left out is named."""

import numpy as np

from hingebox.boxes import Array, clip, sides
from hingebox.data.dataset import Dataset
from hingebox.data.images import read_samples
from hingebox.data.problems import some_of
from hingebox.errors import HingeboxError, warn
from hingebox.parallel import Executor

_LEAST_SIDE = 2
"""Pixels. A thinner box is a slip of the mouse."""


def readable_images(data: Dataset, executor: Executor) -> Dataset:
    """Decoding each image now, coarsely, keeps a damaged one from ending a long run."""

    def fault(index: int) -> str:
        try:
            read_samples(data.images[index], shrink_to=1)
        except HingeboxError as error:
            return str(error)
        return ""

    faults = list(executor.map(fault, range(len(data))))
    if faults and all(faults):
        raise HingeboxError(f"no image can be read; {faults[0]}")
    if any(faults):
        warn(f"Left out unreadable images: {some_of(list(filter(None, faults)))}")
    return data[[not each for each in faults]]


def usable_boxes(data: Dataset) -> Dataset:
    """Boxes clipped to their image, without those that leave no area."""
    sizes = zip(data.names, data.stated_sizes, data.sizes.tolist(), strict=True)
    if unlike := [name for name, stated, size in sizes if stated and list(stated) != size]:
        warn(
            f"These images are not the size that their labels state, so check their boxes: {some_of(unlike)}"
        )
    kept, dropped = [], []
    for name, boxes, (width, height) in zip(data.names, data.boxes, data.sizes, strict=True):
        inside = boxes.replace(xyxy=clip(boxes.xyxy, width, height))
        empty = sides(inside.xyxy).min(axis=1) < _LEAST_SIDE
        kept.append(inside[~empty])
        dropped += [f"{name} {box.round().astype(int).tolist()}" for box in boxes.xyxy[empty]]
    if dropped:
        warn(f"Set aside {len(dropped)} boxes with next to no area inside their image: {some_of(dropped)}")
    return data.with_boxes(kept)


def object_counts(data: Dataset) -> Array:
    """``[image, class]``, without the difficult ones."""
    counts = [
        (boxes.label[~boxes.difficult, None] == np.array(data.classes, str)).sum(axis=0)
        for boxes in data.boxes
    ]
    return np.array(counts, int).reshape(len(data), len(data.classes))


def present_classes(data: Dataset) -> Dataset:
    present = object_counts(data).any(axis=0)
    if not present.any():
        raise HingeboxError(
            "there is no usable box to train on; label some objects, and not all as difficult"
        )
    if not present.all():
        warn(f"Left out classes with no usable box: {some_of(np.array(data.classes)[~present].tolist())}")
    return data.select(np.array(data.classes)[present].tolist())
