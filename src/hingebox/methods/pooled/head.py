"""All that is learned on top of the network, and the steps from a view's cells to scored boxes."""

from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.pooled.algebra import Values
from hingebox.methods.pooled.pooling import BOX_FEATURES, describe
from hingebox.methods.pooled.sheet import CHANNELS, MAPS, Sheet
from hingebox.methods.pooled.sides import PROFILE_FEATURES, REACHES, SIDE_FEATURES, Sides, tightened
from hingebox.methods.pooled.windows import WINDOW_FEATURES, best_windows
from hingebox.search.suppression import SAME_OBJECT

_FIT_WEIGHT, _WINDOW_WEIGHT = 0.7, 0.5
"""An SVM trained on few objects knows their class better than their outline; these two regressions add that."""
_HEIGHT = 0.75
"""Added to the sum of the three, it leaves background at about 0."""
_NOTHING, _SCORE_A_HEIGHT = -1.15, 0.65
"""Heights become scores on the scale of the other methods, where background lies near −1."""
_RUNNER_UP = 0.6
"""The height that a class never reaches on an object that another class wins."""
_FREE_COVER, _COVERED = 0.3, 0.5


@dataclass(frozen=True, eq=False)
class Head:
    maps: Array
    windows: Array
    sides: Array
    fit: Array
    scorers: Array
    """``(BOX_FEATURES, classes)``: the SVMs."""
    shapes: Array
    """See `oddness`."""
    extents: Array
    """Each class's least and greatest size, in cells."""
    rivals: Array
    """``[i, j]`` is 1 if no object is of both classes, and otherwise 0."""

    @staticmethod
    def layout(classes: int) -> dict[str, tuple[int, ...]]:
        return {
            "maps": (CHANNELS + 1, classes + 1, MAPS),
            "windows": (WINDOW_FEATURES,),
            "sides": (len(REACHES), 2, 2, SIDE_FEATURES),
            "fit": (3 * PROFILE_FEATURES,),
            "scorers": (BOX_FEATURES, classes),
            "shapes": (classes, 4),
            "extents": (classes, 2),
            "rivals": (classes, classes),
        }

    def detect(self, sheet: Sheet) -> tuple[Values, Values]:
        """Boxes in cells, and ``[box, class]`` scores, which are far below −1 where there is no sign of it."""
        xp = sheet.xp
        xyxy, labels, promise = best_windows(sheet, self.windows, self.shapes, self.extents)
        xyxy = tightened(sheet, xyxy, labels, self.sides)
        placing = Sides(sheet, xyxy, labels).fit() @ self.fit * _FIT_WEIGHT + promise * _WINDOW_WEIGHT
        heights = describe(sheet, xyxy) @ self.scorers + (placing + _HEIGHT)[:, None]
        # Moved apart, boxes whose best classes differ do not meet.
        apart = heights.argmax(1).astype(np.float32)[:, None] * (sheet.rows + sheet.columns)
        kept = xp.distinct(xyxy + apart, heights.max(1), SAME_OBJECT)
        xyxy, heights = xyxy.take(kept, axis=0), heights.take(kept, axis=0)
        shares = self._shares(sheet, xyxy, heights)
        return xyxy, _NOTHING + _SCORE_A_HEIGHT * heights * shares - 9 * (heights <= 0).astype(np.float32)

    def _shares(self, sheet: Sheet, xyxy: Values, heights: Values) -> Values:
        """What is left of each height beside better boxes, which come first.

        A box within a better one may be a part of it or a second object, and a beaten class may yet be the right
        one. They sink in the ranking and are not removed.
        """
        xp, winners, ranks = sheet.xp, heights.argmax(1), sheet.xp.count(xyxy)
        first, last = xyxy[:, None, :2].clip(xyxy[:, :2], 1e9), xyxy[:, None, 2:].clip(0, xyxy[:, 2:])
        extent, own = (last - first).clip(0, 1e9), xyxy[:, 2:] - xyxy[:, :2]
        shared, area = extent[:, :, 0] * extent[:, :, 1], own[:, :1] * own[:, 1:]
        better_alike = (ranks < ranks[:, None]) & (abs(winners - winners[:, None]) < 1)
        cover = (shared / area * better_alike.astype(np.float32)).max(1)
        share = (1 - (cover - _FREE_COVER).clip(0, 1) * (_COVERED / (1 - _FREE_COVER)))[:, None]
        claimant = (shared > SAME_OBJECT * (area + area[:, 0] - shared)).astype(np.float32).argmax(1)
        beaten = xp.constant(self.rivals).take(winners.take(claimant, axis=0), axis=0)
        return share * (1 - beaten + beaten * _RUNNER_UP / (heights.clip(0, 1e9) * share + _RUNNER_UP))
