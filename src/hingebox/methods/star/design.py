"""Choosing a class's templates and range of sizes from its boxes."""

import math
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array
from hingebox.features.pyramid import CELL
from hingebox.methods.model import SizeRange
from hingebox.methods.star.options import RigidOptions
from hingebox.methods.star.template import Aspect

_OBJECTS_PER_ASPECT = 45
_MOST_ASPECTS = 3
PLENTY = 200
"""Objects of a class, from which it can bear a larger and looser model."""
_LEAST_CELLS, _MOST_CELLS = 4.0, 7.0
"""Across a square object. A class with plenty gets one more."""
_PIXELS_PER_CELL = 7
_LEAST_PIXELS_PER_CELL = 3.0
_GOOD_MISFIT, _BAD_MISFIT = 0.25, 0.6
"""Logs of the ratio between an object's aspect and its template's."""
_LONGEST_SIDE = 60


@dataclass(frozen=True)
class Design:
    aspects: tuple[Aspect, ...]
    sizes: SizeRange


def design(objects: Array, options: RigidOptions) -> Design:
    """``objects`` are one class's `OBJECT` records."""
    extents, context = objects["sides"], int(objects["crop"].mean() < 0.5)
    sizes = np.sqrt(extents.prod(axis=1))
    # A few stray specks must not make every search enlarge the image; few boxes say little about the range.
    margin = 1.05 + 1.5 / math.sqrt(len(sizes) + 3)
    across = options.filter_size or np.clip(
        np.quantile(sizes, 0.2) / _PIXELS_PER_CELL, _LEAST_CELLS, _MOST_CELLS + (len(sizes) >= PLENTY)
    )
    slants = np.log(extents[:, 1] / extents[:, 0])
    boxes = [_box(np.median(group), across) for group in _groups(slants, options.components)]
    aspects = tuple(Aspect(box, context) for box in (boxes if options.components else dict.fromkeys(boxes)))
    # Enlarging further than this is slow and shows nothing new, so it is done only for a class that is all that small.
    sharp = min(across * _LEAST_PIXELS_PER_CELL, np.quantile(sizes, 0.2))
    # Nor is it done for the smallest fifth of a class whose sizes vary widely: they would take most of the time.
    sharp = max(sharp, min(across * CELL, np.quantile(sizes, 0.2), np.median(sizes) / 2))
    least = options.min_size or max(np.quantile(sizes, 0.02) / margin, sharp)
    greatest = options.max_size or sizes.max() * margin * 1.5
    if options.max_size and not options.min_size:
        least = min(least, greatest / 2)
    return Design(aspects, (float(least), float(max(greatest, least))))


def _groups(slants: Array, count: int | None) -> list[Array]:
    """Equal groups by aspect ratio: more of them while they are large and a single shape fits badly."""
    ordered = np.sort(slants)
    if count:
        return np.array_split(ordered, min(count, len(ordered)))
    for count in range(1, _MOST_ASPECTS + 1):
        groups = np.array_split(ordered, count)
        misfit = np.concatenate([abs(group - np.median(group)) for group in groups])
        # Shapes too unlike to overlap at all need their own template, however few they are.
        needed = 2 if np.quantile(misfit, 0.9) > _BAD_MISFIT else _OBJECTS_PER_ASPECT
        if np.quantile(misfit, 0.9) < _GOOD_MISFIT or len(ordered) < needed * (count + 1):
            break
    return groups


def _box(slant: float, across: float) -> tuple[int, int]:
    """Whole cells closest to that ratio of height to width and, less strictly, to that size."""
    height, width = np.mgrid[2 : _LONGEST_SIDE + 1, 2 : _LONGEST_SIDE + 1].reshape(2, -1)
    best = np.argmin((np.log(height / width) - slant) ** 2 + np.log(height * width / across**2) ** 2 / 4)
    return int(height[best]), int(width[best])


def part_count(aspect: Aspect) -> int:
    """Enough parts of 3x3 root cells to cover the object."""
    return int(np.clip(round(math.prod(aspect.box) / 7), 3, 8))
