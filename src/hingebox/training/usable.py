"""The part of a dataset that can be trained on. What is left out is named."""

import zlib
from hashlib import sha256

import numpy as np

from hingebox.boxes import Array, clip, sides
from hingebox.cluster import local_threads, reachable
from hingebox.data.checking import LEAST_USABLE_SIDE
from hingebox.data.dataset import Dataset
from hingebox.data.images import ImageSource, read_samples
from hingebox.data.problems import some_of
from hingebox.errors import HingeboxError, warn
from hingebox.parallel import Executor


def readable_images(data: Dataset, executor: Executor) -> tuple[Dataset, str]:
    """The images that every worker can read, and a digest of them and their labels.

    Decoding each image now, coarsely, keeps a damaged one from ending a long run.
    """
    looks = list(local_threads(executor).map(_look_at, data.images))
    faults = [look for look in looks if isinstance(look, str)]
    if faults and len(faults) == len(data):
        raise HingeboxError(f"no image can be read; {faults[0]}")
    if faults:
        warn(f"Left out unreadable images: {some_of(faults)}")
    data = data[[not isinstance(look, str) for look in looks]]
    data.images = reachable(executor, data.images)
    digest = sha256(repr((data.classes, [look for look in looks if not isinstance(look, str)])).encode())
    for boxes in data.boxes:
        columns = [boxes.xyxy, boxes.label, *boxes.extras.values()]
        digest.update(repr([column.tolist() for column in columns]).encode())
    return data, digest.hexdigest()


def _look_at(image: ImageSource) -> int | str:
    """A checksum, or what is wrong."""
    try:
        return zlib.crc32(np.ascontiguousarray(read_samples(image, shrink_to=1)).data)
    except HingeboxError as error:
        return str(error)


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
        empty = sides(inside.xyxy).min(axis=1) < LEAST_USABLE_SIDE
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
