"""Sets of boxes on a grid of cells: which sizes they hold, and how little they overlap a true box.

A box is ``x0, y0, x1, y1`` in cells, half-open. A set gives each of the four an interval, and is
written as the four lower ends, then the four upper ends (all inclusive).
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.jit import inline

Box = tuple[int, int, int, int]
BoxSet = tuple[int, int, int, int, int, int, int, int]
Range = tuple[float, float]
_ANY = (0.0, math.inf)
_MOST_CACHED = 1 << 18


@dataclass(frozen=True)
class BoxLimits:
    """The least and greatest allowed values, in cells. ``aspect`` is width over height."""

    width: Range = _ANY
    height: Range = _ANY
    area: Range = _ANY
    aspect: Range = _ANY

    def __post_init__(self) -> None:
        for name in ("width", "height", "area", "aspect"):
            least, greatest = getattr(self, name)
            if not 0 <= least <= greatest:
                raise HingeboxError(f"{name} limits must be 0 ≤ least ≤ greatest, not {least}, {greatest}")
            object.__setattr__(self, name, (float(least), float(greatest)))

    def allow(self, width: Array, height: Array) -> Array:
        allowed = np.array(True)
        for value, (least, greatest) in (
            (width, self.width),
            (height, self.height),
            (width * height, self.area),
            (width / height, self.aspect),
        ):
            allowed = allowed & (least <= value) & (value <= greatest)
        return allowed

    def longest_sides(self, rows: int, columns: int) -> tuple[int, int]:
        """No allowed box on such a grid is taller, or wider."""
        # The half cell keeps rounding from cutting off a box that lies exactly on a limit.
        tallest = math.sqrt(self.area[1] / self.aspect[0]) + 0.5 if 0 < self.aspect[0] < math.inf else rows
        widest = math.sqrt(self.area[1] * self.aspect[1]) + 0.5 if self.area[1] and self.aspect[1] else 0
        return int(min(rows, self.height[1], tallest)), int(min(columns, self.width[1], widest))


class Sizes(NamedTuple):
    """The sizes that limits allow on one grid."""

    running: Array
    """At ``[h, w]``, how many allowed sizes are at most ``h`` high and ``w`` wide."""
    widths: Array
    """For each height, the least and greatest allowed width; ``1, 0`` if there is none."""
    least_width: int
    least_height: int


class Space(NamedTuple):
    """What a search needs besides scores. An empty ``occupied`` or ``truth`` plays no part."""

    sizes: Sizes
    occupied: Array
    truth: Array


def allowed_sizes(limits: BoxLimits, rows: int, columns: int) -> Sizes | None:
    """None if no box is allowed."""
    rows, columns = limits.longest_sides(rows, columns)
    return (_sizes if rows * columns <= _MOST_CACHED else _sizes.__wrapped__)(limits, rows, columns)


@lru_cache(maxsize=64)
def _sizes(limits: BoxLimits, rows: int, columns: int) -> Sizes | None:
    allowed = np.zeros((rows + 1, columns + 1), bool)
    allowed[1:, 1:] = limits.allow(np.arange(1, columns + 1), np.arange(1, rows + 1)[:, None])
    heights, widths = np.flatnonzero(allowed.any(1)), np.flatnonzero(allowed.any(0))
    if not len(heights):
        return None
    allowed = allowed[: heights[-1] + 1, : widths[-1] + 1]
    narrowest = np.maximum(allowed.argmax(1), 1)
    return Sizes(
        allowed.cumsum(0, np.int32).cumsum(1, np.int32),
        np.stack([narrowest, narrowest + allowed.sum(1) - 1], axis=1),
        int(widths[0]),
        int(heights[0]),
    )


@inline
def tighten(boxes: BoxSet, sizes: Sizes) -> BoxSet:
    """Drop the ends of each interval that make only too small or too large a box."""
    left0, top0, right0, bottom0, left1, top1, right1, bottom1 = boxes
    tallest, widest = sizes.running.shape[0] - 1, sizes.running.shape[1] - 1
    return (
        max(left0, right0 - widest),
        max(top0, bottom0 - tallest),
        max(right0, left0 + sizes.least_width),
        max(bottom0, top0 + sizes.least_height),
        min(left1, right1 - sizes.least_width),
        min(top1, bottom1 - sizes.least_height),
        min(right1, left1 + widest),
        min(bottom1, top1 + tallest),
    )


@inline
def holds_allowed_box(boxes: BoxSet, sizes: Sizes) -> bool:
    left0, top0, right0, bottom0, left1, top1, right1, bottom1 = boxes
    running = sizes.running
    too_low, too_narrow = max(bottom0 - top1, 1) - 1, max(right0 - left1, 1) - 1
    high, wide = min(bottom1 - top0, running.shape[0] - 1), min(right1 - left0, running.shape[1] - 1)
    if high <= too_low or wide <= too_narrow:
        return False
    return box_sum(running, (too_narrow, too_low, wide, high)) > 0


@inline
def halves(boxes: BoxSet) -> tuple[BoxSet, BoxSet]:
    """Split the interval whose edge sweeps the most cells, as those are what loosen a bound."""
    left0, top0, right0, bottom0, left1, top1, right1, bottom1 = boxes
    width, height = right1 - left0, bottom1 - top0
    left, right = (left1 - left0) * height, (right1 - right0) * height
    top, bottom = (top1 - top0) * width, (bottom1 - bottom0) * width
    most = max(max(left, right), max(top, bottom))
    # The ends that move: the upper ones of the first half, and the lower ones of the second.
    left2, top2, right2, bottom2, left3, top3, right3, bottom3 = boxes
    if most == top:
        top3 = (top0 + top1) >> 1
        top2 = top3 + 1
    elif most == bottom:
        bottom3 = (bottom0 + bottom1) >> 1
        bottom2 = bottom3 + 1
    elif most == left:
        left3 = (left0 + left1) >> 1
        left2 = left3 + 1
    else:
        right3 = (right0 + right1) >> 1
        right2 = right3 + 1
    return (
        (left0, top0, right0, bottom0, left3, top3, right3, bottom3),
        (left2, top2, right2, bottom2, left1, top1, right1, bottom1),
    )


@inline
def largest(boxes: BoxSet) -> Box:
    """The union of the boxes."""
    return boxes[0], boxes[1], boxes[6], boxes[7]


@inline
def smallest(boxes: BoxSet) -> Box:
    """What the boxes all share; it has no area if that is nothing."""
    return boxes[4], boxes[5], max(boxes[2], boxes[4]), max(boxes[3], boxes[5])


@inline
def box_sum(integral: Array, box: Box) -> float:
    # Unsigned indices spare the check for negative ones.
    left, top, right, bottom = np.uintp(box[0]), np.uintp(box[1]), np.uintp(box[2]), np.uintp(box[3])
    return (integral[bottom, right] - integral[bottom, left]) - (integral[top, right] - integral[top, left])


@inline
def _shared_area(box: Box, truth: Array, row: int) -> float:
    width = min(box[2], truth[row, 2]) - max(box[0], truth[row, 0])
    height = min(box[3], truth[row, 3]) - max(box[1], truth[row, 1])
    return max(width, 0.0) * max(height, 0.0)


@inline
def loss_bound(boxes: BoxSet, truth: Array) -> float:
    """At least ``1 − IoU`` with the nearest true box, for every box of the set.

    Intersection and union both grow with the box, so IoU is at least the smallest box's
    intersection over the largest box's union.
    """
    outer, inner = largest(boxes), smallest(boxes)
    outer_area = (outer[2] - outer[0]) * (outer[3] - outer[1])
    overlap = 0.0
    for row in range(len(truth)):
        shared = _shared_area(inner, truth, row)
        if shared > 0:
            true_area = (truth[row, 2] - truth[row, 0]) * (truth[row, 3] - truth[row, 1])
            overlap = max(overlap, shared / (outer_area + true_area - _shared_area(outer, truth, row)))
    return 1 - overlap
