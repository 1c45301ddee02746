"""Moving each side of a box by linear regression on what lies across it."""

from functools import cache, cached_property

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.pooled.algebra import Values
from hingebox.methods.pooled.sheet import DETAIL, DETAIL_CHANNELS, FEW_CHANNELS, MAPS, Sheet

REACHES = (0.42, 0.25, 0.14)
"""How far each stage looks to either side of an edge, in `units`."""
_SCHEDULE = (0, 1, 1, 2)
_LIKENESS_CHANNELS = 64
_POINTS, _STRIPS, _SEGMENTS = 8, 4, 5
OUTWARD = np.array([-1, 1], np.float32)[:, None]
_DETAIL_GAIN, _COLOUR_GAIN = 0.3, 0.3
"""Pixels place an edge exactly, but few examples overfit them."""
PROFILE_FEATURES = _POINTS * (2 * 4 + 2 + 2 * DETAIL_CHANNELS + 3) + 3
SIDE_FEATURES = PROFILE_FEATURES + _STRIPS * FEW_CHANNELS


def units(xyxy: Values) -> Values:
    """``(boxes, 2)``. The two added cells stand for the network's blur, which small boxes cannot shed."""
    return xyxy[:, 2:] - xyxy[:, :2] + 2


@cache
def _spaced(first: float, last: float, count: int) -> Array:
    return np.linspace(first, last, count, dtype=np.float32)


def tightened(sheet: Sheet, xyxy: Values, labels: Values, weights: Array) -> Values:
    """The boxes after every stage. ``weights`` is ``[stage, axis, side, feature]``."""
    for stage in _SCHEDULE:
        xyxy = Sides(sheet, xyxy, labels).moved(REACHES[stage], weights[stage])
    return xyxy


class Sides:
    """Boxes on a sheet, each with a class."""

    def __init__(self, sheet: Sheet, xyxy: Values, labels: Values) -> None:
        self.sheet, self.xp, self.xyxy, self.labels = sheet, sheet.xp, xyxy, labels
        self.lengths = xyxy[:, 2:] - xyxy[:, :2]

    def moved(self, reach: float, weights: Array) -> Values:
        """The boxes after one stage, whose ``weights`` are ``[axis, side, feature]``."""
        shifts = [
            (self.features(axis, reach).transpose(1, 0, 2) @ weights[axis][:, :, None]).transpose(1, 0, 2)
            for axis in (0, 1)
        ]
        outward = self.xp.join(shifts, 2).clip(-1, 1) * OUTWARD * (units(self.xyxy) * reach)[:, None]
        return self.sheet.clipped(self.xyxy + outward.reshape(-1, 4))

    def fit(self) -> Values:
        """``[box, feature]``: the mean, greatest and least of the four profiles, which say how well a box fits."""
        four = self.xp.join([self._profiles(axis, REACHES[1]) for axis in (0, 1)], 1)
        return self.xp.join([four.sum(1) / 4, four.max(1), -(-four).max(1)], 1)

    def features(self, axis: int, reach: float) -> Values:
        """``[box, side, feature]`` for the two sides across this axis, each seen from within the box."""
        return self.xp.join([self._profiles(axis, reach), self._strips(axis, reach)], 2)

    def _profiles(self, axis: int, reach: float) -> Values:
        """The features that mean the same for every side and class."""
        xp, sheet = self.xp, self.sheet
        # A padded grid's index is half a cell past the coordinate.
        across = self._across(axis, reach, _POINTS) + 0.5
        along = self._along(axis, _spaced(0.1, 0.9, _SEGMENTS)) + 0.5
        pieces = []
        for labels in (self.labels, self.labels * 0 + sheet.any_object):
            maps = xp.lattice(sheet.maps, labels, across, along, axis).reshape(
                _SEGMENTS, -1, 2, _POINTS, MAPS
            )
            inside, middle = maps[:, :, :, :, 0], maps[1:-1].sum(0) / (_SEGMENTS - 2)
            pieces += [
                inside.max(0),
                middle[:, :, :, 0],
                middle[:, :, :, 1],
                middle[:, :, :, 2 + axis] * OUTWARD,
            ]
        like = xp.lattice(self._likeness, xp.count(across), across, along, axis).reshape(
            _SEGMENTS, -1, 2, _POINTS
        )
        pieces += [like.max(0), like.sum(0) / _SEGMENTS]
        pieces += self._detail(axis, reach)
        own, other = (xp.log(self.lengths[:, which : which + 1])[:, None] for which in (axis, 1 - axis))
        both = abs(OUTWARD)
        pieces += [(own - 1.5) * both, (other - 1.5) * both, own * 0 + both]
        return xp.join(pieces, 2)

    def _across(self, axis: int, reach: float, count: int, span: float = 1.0) -> Values:
        """``(boxes, 2 · count)`` coordinates, from inside each side to outside it."""
        offsets = OUTWARD * _spaced(-reach * span, reach * span, count)
        edges, unit = self.xyxy[:, axis::2, None], units(self.xyxy)[:, axis, None, None]
        return (edges + unit * offsets).reshape(-1, 2 * count)

    def _along(self, axis: int, shares: Array) -> Values:
        other = slice(1 - axis, 2 - axis)
        return self.xyxy[:, other] + self.lengths[:, other] * shares

    def _core(self, integral: Values, scale: int) -> Values:
        """``(boxes, channels)``: the mean of the middle of each box."""
        across, along = (self._along(axis, _spaced(0.25, 0.75, 2)) * scale for axis in (1, 0))
        area = self.lengths[:, :1] * self.lengths[:, 1:] * (scale * scale / 4)
        return self.sheet.bins(integral, across, along, 0)[0, :, 0] / area

    @cached_property
    def _likeness(self) -> Values:
        """For each box, a map of how much each cell is like its middle. It needs no training."""
        sheet = self.sheet
        core = self._core(sheet.integral, 1)[:, :_LIKENESS_CHANNELS]
        cells = sheet.padded[:, :, :_LIKENESS_CHANNELS].reshape(-1, _LIKENESS_CHANNELS)
        like = core / ((core * core).sum(1)[:, None] + 1e-3) @ cells.transpose(1, 0)
        return like.clip(0, 0.8).reshape(-1, sheet.rows + 2, sheet.columns + 2, 1)

    @cached_property
    def _colour(self) -> Values:
        return self._core(self.sheet.detail_integral, DETAIL)

    def _detail(self, axis: int, reach: float) -> list[Values]:
        across = self._across(axis, reach, _POINTS + 1) * DETAIL
        along = self._along(axis, np.array([0, 0.33, 0.67, 1], np.float32)) * DETAIL
        corners = self.xp.lattice(self.sheet.detail_integral, self.xp.count(across) * 0, across, along, axis)
        strips = (corners[1:] - corners[:-1]).reshape(3, -1, 2, _POINTS + 1, DETAIL_CHANNELS)
        area = units(self.xyxy)[:, axis] * self.lengths[:, 1 - axis] * (2 * reach * DETAIL**2 / _POINTS / 3)
        means = (strips[:, :, :, 1:] - strips[:, :, :, :-1]) * (OUTWARD / area[:, None, None])[:, :, :, None]
        unlike = means - self._colour[:, None, None]
        unlike = self.xp.sqrt((unlike * unlike) @ (np.arange(DETAIL_CHANNELS) < 3).astype(np.float32) + 1e-4)
        unlike = unlike / (unlike.sum(0).sum(2).sum(1)[:, None, None] / (6 * _POINTS) + 0.03) * _COLOUR_GAIN
        order = np.array([0, 1, 2, 3 + axis, 4 - axis, 5, 6, 7])
        whole, middle = (
            each.take(order, axis=3).reshape(-1, 2, _POINTS * DETAIL_CHANNELS) * _DETAIL_GAIN
            for each in (means.sum(0) / 3, means[1])
        )
        return [whole, middle, unlike[1], -(-unlike).max(0), unlike.sum(0) / 3]

    def _strips(self, axis: int, reach: float) -> Values:
        """The network's own channels, averaged along the side at a few distances from it."""
        across = self._across(axis, reach, _STRIPS, 0.9) + 0.5
        along = self._along(axis, _spaced(0.15, 0.85, 2))
        ends = self.xp.lattice(self.sheet.running[axis], self.xp.count(across) * 0, across, along, axis)
        means = (ends[1] - ends[0]) * (1 / 0.7 / self.lengths[:, 1 - axis, None, None])
        return means.reshape(-1, 2, _STRIPS * FEW_CHANNELS)
