"""Learning the class maps: ridge regression from each cell to its place in an object."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hingebox.boxes import Array, area
from hingebox.methods.pooled.sheet import CHANNELS, MAPS
from hingebox.methods.pooled.views import View
from hingebox.parallel import Executor

GROUPS = 5
_RIDGE = 0.3
"""Against a channel's mean energy, for ten images."""
_CORNER_WEIGHT = 0.2
"""A box's corners are mostly background."""


def fit_maps(views: Sequence[View], classes: int, executor: Executor) -> tuple[Array, dict[int, Array]]:
    """The weights, and for each image the weights that a group of the other images gives.

    Later steps train on the second kind, and so meet maps as rough as those of unseen images.
    """
    images = sorted({view.image for view in views})
    group = {image: rank % GROUPS for rank, image in enumerate(images)}
    sizes = np.sqrt(np.concatenate([area(view.xyxy) for view in views]))
    mass = np.bincount(np.concatenate([view.labels for view in views]), sizes, classes)
    rarity = sum(view.cells[..., 0].size for view in views) / (2 * classes * np.maximum(mass, 1e-9))
    sums = np.zeros((GROUPS, CHANNELS + 1, CHANNELS + 1 + (classes + 1) * MAPS))
    for view, products in zip(views, executor.map(partial(_products, rarity), views), strict=True):
        sums[group[view.image]] += products
    total = sums.sum(axis=0)
    weights = _solve(total, len(images))
    if len(images) == 1:
        return weights, dict.fromkeys(images, weights)
    without = [_solve(total - own, len(images)) for own in sums]
    return weights, {image: without[group[image]] for image in images}


def _products(rarity: Array, view: View) -> Array:
    targets, weights = _targets(view, rarity)
    rows = np.dstack([view.cells, np.ones_like(weights), targets.reshape(*weights.shape, -1)])
    rows = (rows * np.sqrt(weights)[..., None]).reshape(weights.size, -1)
    return np.asarray(rows[:, : CHANNELS + 1].T @ rows)


def _targets(view: View, rarity: Array) -> tuple[Array, Array]:
    """Each cell's maps, and its weight, which is greater on small objects and rare classes."""
    shape = view.cells.shape[:2]
    targets, weights = np.zeros((*shape, len(rarity) + 1, MAPS), np.float32), np.ones(shape, np.float32)
    areas = area(view.xyxy)
    for row in np.argsort(-areas, kind="stable"):
        box, label = view.xyxy[row].reshape(2, 2), view.labels[row]
        xs, ys = (
            np.arange(int(box[0, axis]), min(np.ceil(box[1, axis]), shape[1 - axis])) for axis in (0, 1)
        )
        if not (len(xs) and len(ys)):
            continue
        cells, place = (
            np.stack(np.meshgrid(xs, ys), 2),
            np.s_[int(ys[0]) : int(ys[-1]) + 1, int(xs[0]) : int(xs[-1]) + 1],
        )
        covered = (np.minimum(cells + 1, box[1]) - np.maximum(cells, box[0])).prod(axis=2)
        offsets = ((2 * cells + 1 - box.sum(axis=0)) / (box[1] - box[0])).clip(-1, 1)
        radius = (offsets**2).sum(axis=2)
        own = np.dstack([np.ones_like(radius), np.exp(-2 * radius), offsets])
        for each in (label, -1):
            targets[place][:, :, each] += covered[..., None] * (own - targets[place][:, :, each])
        weight = np.clip(np.sqrt(rarity[label] / np.sqrt(areas[row])), 1, 10) * (
            0.1 if view.ignored[row] else 1
        )
        corner = (radius > 1) & (covered > 0.7)
        weights[place] += covered * (weight * np.where(corner, _CORNER_WEIGHT, 1) - weights[place])
    return targets, weights


def _solve(products: Array, images: int) -> Array:
    gram, moments = products[:, : CHANNELS + 1], products[:, CHANNELS + 1 :]
    ridge = _RIDGE * gram.diagonal()[:-1].mean() * np.sqrt(10 / images)
    weights = np.linalg.solve(gram + np.diag([ridge + 1e-3] * CHANNELS + [1e-3]), moments)
    # The ridge flattens a rare class's maps; they are raised again to about the height of the others.
    heights = (weights * moments).sum(axis=0)[::MAPS] / np.maximum(moments[-1, ::MAPS], 1e-6)
    return np.asarray(
        weights.reshape(CHANNELS + 1, -1, MAPS) * (0.8 / heights.clip(0.25, 0.8))[:, None], np.float32
    )
