"""Greedy non-maximum suppression."""

from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel


@dataclass(frozen=True)
class Suppression:
    """When a kept box of class ``i`` removes a weaker one of class ``j``. A limit of 1 never does."""

    overlap: Array
    """``[i, j]``: their intersection over union is above this."""
    cover: Array
    """``[i, j]``: or their intersection is above this share of the weaker box."""

    def keep(self, xyxy: Array, classes: Array) -> Array:
        """Which boxes survive. They must come best first."""
        xyxy = np.ascontiguousarray(xyxy, float)
        kept = np.ones(len(xyxy), bool)
        if len(xyxy):
            by_left = np.argsort(xyxy[:, 0], kind="stable")
            # A box can only meet those whose left edge is near its own, so most pairs are never seen.
            reach = np.maximum.accumulate(xyxy[by_left, 2])
            _sweep(
                xyxy, classes.astype(np.int64), by_left, xyxy[by_left], reach, self.overlap, self.cover, kept
            )
        return kept


@kernel
def _sweep(
    boxes: Array,
    classes: Array,
    by_left: Array,
    ordered: Array,
    reach: Array,
    overlap: Array,
    cover: Array,
    kept: Array,
) -> None:
    for index in range(len(boxes)):
        if not kept[index]:
            continue
        x0, y0, x1, y1 = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        start, stop = 0, len(boxes)
        while start < stop:
            middle = (start + stop) // 2
            start, stop = (middle + 1, stop) if reach[middle] <= x0 else (start, middle)
        for place in range(start, len(boxes)):
            left, top, right, bottom = (
                ordered[place, 0],
                ordered[place, 1],
                ordered[place, 2],
                ordered[place, 3],
            )
            if left >= x1:
                break
            tall, other = min(y1, bottom) - max(y0, top), by_left[place]
            if tall > 0 and other > index and kept[other]:
                shared, own = tall * max(min(x1, right) - max(x0, left), 0.0), (right - left) * (bottom - top)
                union = own + (x1 - x0) * (y1 - y0) - shared
                pair = classes[index], classes[other]
                if shared > overlap[pair] * union + 1e-9 or shared > cover[pair] * own + 1e-9:
                    kept[other] = False
