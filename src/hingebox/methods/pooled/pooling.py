"""ψ: the features by which the SVMs score a box."""

import numpy as np

from hingebox.methods.pooled.algebra import Values
from hingebox.methods.pooled.sheet import CHANNELS, FEW_CHANNELS, Sheet
from hingebox.methods.pooled.windows import BINS, EDGES

_FLANK_CHANNELS = CHANNELS // 2
_FLANK_GAIN, _CORNER_GAIN, _RING_GAIN, _SHAPE_GAIN = 0.5, 0.4, 0.2, 0.3
"""The further a bin lies from the box's middle column, the more it shows of the background of the few examples."""
BOX_FEATURES = 3 * CHANNELS + 2 * _FLANK_CHANNELS + 8 * FEW_CHANNELS + 5


def describe(sheet: Sheet, xyxy: Values) -> Values:
    """The means of 3x3 bins, together of unit length; those of four bins around them; the box's shape; and 1."""
    xp, lengths = sheet.xp, xyxy[:, 2:] - xyxy[:, :2]
    area = lengths[:, :1] * lengths[:, 1:]
    across, along = xyxy[:, :1] + lengths[:, :1] * EDGES, xyxy[:, 1:2] + lengths[:, 1:] * EDGES
    sums = sheet.bins(sheet.integral, across[:, 1:-1], along[:, 1:-1], 0)
    pieces = [sums[row, :, 1] for row in range(3)]
    pieces += [sums[1, :, column, :_FLANK_CHANNELS] * _FLANK_GAIN for column in (0, 2)]
    pieces += [sums[row, :, column, :FEW_CHANNELS] * _CORNER_GAIN for row in (0, 2) for column in (0, 2)]
    inner = xp.join(pieces, 1)
    inner = inner / (xp.sqrt((inner * inner).sum(1))[:, None] + area * 1e-4)
    outer = np.array([0, 1, BINS - 1, BINS])
    around = sheet.bins(sheet.few_integral, across.take(outer, axis=1), along.take(outer, axis=1), 0)
    ring = xp.join([around[0, :, 1], around[2, :, 1], around[1, :, 0], around[1, :, 2]], 1)
    shape = xp.log(lengths) - 1.5
    ring_gain = _RING_GAIN / float(EDGES[1] - EDGES[0]) / area
    return xp.join(
        [inner, ring * ring_gain, shape * _SHAPE_GAIN, shape * shape * (_SHAPE_GAIN / 2), area * 0 + 1], 1
    )
