"""Boxes on the training views, with their features and what each regression and SVM should say of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hingebox.boxes import Array, iou, sides
from hingebox.methods.pooled.algebra import NUMPY
from hingebox.methods.pooled.pooling import describe
from hingebox.methods.pooled.sheet import Sheet
from hingebox.methods.pooled.sides import OUTWARD, REACHES, Sides, tightened, units
from hingebox.methods.pooled.views import View
from hingebox.methods.pooled.windows import best_windows, window_features

_SIDE_ERRORS = (0.15, 0.08, 0.045)
"""The spread of the errors that each stage learns to mend, in `units`."""
_WINDOW_ERROR, _SCORED_ERROR = 0.17, 0.13
_RANDOM_WINDOWS, _NEAR_WINDOWS, _NEAR_SCORED, _FIT_ROWS = 3000, 4000, 1500, 20_000
_NEAR_COPY = 0.8

Item = tuple[int, View, Array]
"""A view's number, the view, and the map weights to see it with."""


@dataclass(frozen=True, eq=False)
class Rows:
    features: Array
    targets: Array
    images: Array

    @classmethod
    def of(cls, view: View, features: Array, targets: Array) -> Self:
        return cls(
            features.astype(np.float16), targets.astype(np.float32), np.full(len(features), view.image)
        )

    @classmethod
    def joined(cls, groups: Iterable["Rows"]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(rows).values() for rows in groups), strict=True)))

    def among(self, images: Sequence[int]) -> Array:
        return np.flatnonzero(np.isin(self.images, images))


@dataclass(frozen=True, eq=False)
class Sampler:
    """Small and picklable. What it draws for a view depends only on the seed and the view's number."""

    counts: Array
    """Each class's objects, over all views."""
    views: int
    shapes: Array
    extents: Array
    seed: int

    def first(self, item: Item) -> tuple[Rows, Rows]:
        """Rows for the sides' regressions, ``[row, stage, side, feature]``; and random windows."""
        number, view, maps = item
        sheet, random = view.sheet(maps), np.random.default_rng([self.seed, 0, number])
        objects = self._objects(view, np.clip(self.counts.sum(), 2500, 12_000), 40, random)
        truth, features, targets = view.xyxy[objects], [], []
        for reach, error in zip(REACHES, _SIDE_ERRORS, strict=True):
            xyxy = _shaken(sheet, truth, error, random)
            boxes = Sides(sheet, xyxy, view.labels[objects])
            features.append(np.concatenate([boxes.features(axis, reach) for axis in (0, 1)], 1))
            outward = (truth - xyxy).reshape(-1, 2, 2) * OUTWARD / (units(xyxy) * reach)[:, None]
            targets.append(outward.clip(-1.1, 1.1).transpose(0, 2, 1).reshape(-1, 4))
        side_rows = Rows.of(view, np.stack(features, 1), np.stack(targets, 1))

        objects = self._objects(view, _NEAR_WINDOWS, 30, random)
        labels = random.integers(len(self.counts), size=max(_RANDOM_WINDOWS // self.views, 2))
        size, aspect = random.normal(self.shapes[labels, :2], self.shapes[labels, 2:] + 0.2).T
        room = np.array([sheet.columns, sheet.rows])
        lengths = np.minimum(np.exp(size[:, None] + aspect[:, None] * [0.5, -0.5]), room)
        corners = random.random(lengths.shape) * (room - lengths)
        anywhere = sheet.clipped(np.hstack([corners, corners + lengths]).astype(np.float32))
        xyxy = np.vstack([_shaken(sheet, view.xyxy[objects], _WINDOW_ERROR, random), anywhere])
        return side_rows, self._window_rows(view, sheet, xyxy, np.append(view.labels[objects], labels))

    def hard_windows(self, windows: Array, item: Item) -> Rows:
        """The windows that the first weights like best."""
        _, view, maps = item
        sheet = view.sheet(maps)
        return self._window_rows(view, sheet, *best_windows(sheet, windows, self.shapes, self.extents)[:2])

    def scored(self, windows: Array, side_weights: Array, most: int, item: Item) -> tuple[Rows, Rows]:
        """At ``most`` so many boxes as detection will meet them: rows for the SVMs, and for the regression of fit.

        An SVM's target is the IoU with its class, or NaN on an ignored object.
        """
        number, view, maps = item
        sheet, random = view.sheet(maps), np.random.default_rng([self.seed, 1, number])
        xyxy, labels, _ = best_windows(sheet, windows, self.shapes, self.extents)
        xyxy = tightened(sheet, xyxy, labels, side_weights)
        kept = NUMPY.distinct(xyxy, -np.arange(len(xyxy)), _NEAR_COPY)
        exact, near = np.flatnonzero(~view.ignored), self._objects(view, _NEAR_SCORED, 4, random)
        shaken = _shaken(sheet, view.xyxy[near], _SCORED_ERROR, random)
        most = max(most, 3 * len(exact))
        xyxy = np.vstack([sheet.clipped(view.xyxy[exact]), xyxy[kept], shaken])[:most]
        labels = np.concatenate([view.labels[exact], labels[kept], view.labels[near]])[:most]
        overlaps, doubtful = (self._overlaps(view, xyxy, chosen) for chosen in (~view.ignored, view.ignored))
        targets = np.where((doubtful > 0.3) & (doubtful > overlaps), np.nan, overlaps)
        some = random.permutation(len(xyxy))[: max(_FIT_ROWS // self.views, 2)]
        fit = (np.maximum(overlaps, doubtful)[some].max(axis=1) - 0.3) / 0.6
        return (
            Rows.of(view, describe(sheet, xyxy), targets),
            Rows.of(view, Sides(sheet, xyxy[some], labels[some]).fit(), fit.clip(0, 1)),
        )

    def _objects(self, view: View, total: float, most: int, random: np.random.Generator) -> Array:
        """A view's share of ``total`` draws of objects, each drawn ``most`` times at most; rare classes more often."""
        roots = np.sqrt(np.maximum(self.counts, 1))
        rates = np.minimum(total / roots.sum() / roots, most)[view.labels] * ~view.ignored
        return np.repeat(np.arange(len(rates)), (rates + random.random(len(rates))).astype(int))

    def _overlaps(self, view: View, xyxy: Array, chosen: Array) -> Array:
        """``[box, class]``: the greatest IoU with the chosen objects. On a pair, less the next greatest."""
        pairs, overlaps = iou(xyxy, view.xyxy), np.zeros((len(xyxy), len(self.counts)), np.float32)
        for label in np.unique(view.labels[chosen]):
            own = np.sort(pairs[:, chosen & (view.labels == label)], axis=1)
            overlaps[:, label] = own[:, -1] - (own[:, -2] if view.paired and own.shape[1] > 1 else 0)
        return overlaps

    def _window_rows(self, view: View, sheet: Sheet, xyxy: Array, labels: Array) -> Rows:
        """A window on an object of another class is worth a little, as it may yet be given the right one."""
        overlaps = self._overlaps(view, xyxy, np.ones(len(view.xyxy), bool))
        merit = 0.75 * overlaps[np.arange(len(xyxy)), labels] + 0.25 * overlaps.max(axis=1)
        return Rows.of(
            view, window_features(sheet, xyxy, labels, self.shapes), ((merit - 0.2) / 0.6).clip(0, 1)
        )


def _shaken(sheet: Sheet, xyxy: Array, error: float, random: np.random.Generator) -> Array:
    spread = np.tile(units(xyxy), 2) * error * random.uniform(0.4, 1.4, (len(xyxy), 1))
    return np.asarray(sheet.clipped(random.normal(xyxy, spread).astype(np.float32)))


def class_shapes(views: Sequence[View], classes: int) -> tuple[Array, Array]:
    """`Head.shapes` and `Head.extents`. A class that the views lack takes those of all the objects."""
    lengths = np.log(np.concatenate([sides(view.xyxy) for view in views]).clip(0.25))
    labels = np.concatenate([np.where(view.ignored, -1, view.labels) for view in views])
    measures = np.column_stack([lengths.mean(axis=1), lengths[:, 0] - lengths[:, 1]])
    by_class = [measures[labels == label] if label in labels else measures for label in range(classes)]
    shapes = [[*own.mean(axis=0), *np.sqrt(own.var(axis=0) + 0.2**2)] for own in by_class]
    extents = [[np.exp(own[:, 0].min()) / 1.4, np.exp(own[:, 0].max()) * 1.5] for own in by_class]
    return np.array(shapes, np.float32), np.array(extents, np.float32)
