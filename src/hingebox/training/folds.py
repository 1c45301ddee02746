"""Which images to hold out. Near-copies stay together, or held-out figures would flatter."""

from collections.abc import Sequence

import numpy as np

from hingebox.boxes import Array
from hingebox.data.dataset import Dataset
from hingebox.data.near_copies import group_near_copies
from hingebox.errors import HingeboxError
from hingebox.progress import Progress
from hingebox.training.usable import object_counts

Split = tuple[Sequence[int], Dataset]
"""The images to train on, and the set to validate on."""

_FOLDS = 4
ENOUGH_IMAGES = 400
"""To choose settings on. More would cost much time and change little."""
_ENOUGH = ((16, 12), (8, 100), (4, 300))
"""Held-out groups, and objects of a typical class, with which no further fold needs its turn."""


def validation_splits(
    data: Dataset, val: Dataset | bool | None, many: bool, seed: int, threads: int | None, progress: Progress
) -> list[Split]:
    """With ``many``, a large set holds out a whole quarter, not just enough to choose settings."""
    if isinstance(val, Dataset):
        if not set(val.classes) & set(data.classes):
            raise HingeboxError(
                f"the validation set has none of the classes {', '.join(data.classes)}; check its labels"
            )
        return [(range(len(data)), _shuffled(val, seed).with_intensity(data.intensity))]
    if val is not None and not val:
        return []
    groups = group_near_copies(data, threads)
    masks = held_out_folds(
        groups, object_counts(data), seed, _FOLDS if many else max(_FOLDS, len(data) // ENOUGH_IMAGES)
    )
    if not masks and len(set(groups)) < len(data):
        progress.note("The images are too alike to hold any out; --val gives a set to validate on.")
    return [(np.flatnonzero(~mask).tolist(), _shuffled(data[mask], seed)) for mask in masks]


def _shuffled(data: Dataset, seed: int) -> Dataset:
    """Validation may stop early, and files often come sorted by class."""
    return data[np.random.default_rng(seed).permutation(len(data))]


def held_out_folds(groups: Array, counts: Array, seed: int, folds: int = _FOLDS) -> list[Array]:
    """A mask of held-out images for each fold; none if there is too little to hold out.

    ``groups`` names each image's group, and ``counts[image, class]`` its objects.
    """
    _, groups = np.unique(groups, return_inverse=True)
    held = np.zeros((groups.max() + 1, counts.shape[1]), int)
    np.add.at(held, groups, counts)
    # The only group that shows some class must always be trained on.
    movable = held[:, (held > 0).sum(axis=0) == 1].sum(axis=1) == 0
    folds = min(folds, int(held[movable].any(axis=1).sum()))
    if not folds or movable.sum() < 2:
        return []
    folds = max(folds, 2)
    fold_of = _deal(held, movable, folds, np.random.default_rng(seed))
    masks: list[Array] = []
    for fold in range(folds):
        if held[fold_of == fold].any() and held[fold_of != fold].any(axis=0).all():
            masks.append(fold_of[groups] == fold)
            seen = np.any(masks, axis=0)
            if (
                (np.array([len(set(groups[seen])), np.median(counts[seen].sum(axis=0))]) >= _ENOUGH)
                .all(axis=1)
                .any()
            ):
                break
    return masks


def _deal(held: Array, movable: Array, folds: int, random: np.random.Generator) -> Array:
    """Each group goes to the fold that has least of its rarest class, so that every class is spread."""
    showing = (held > 0).sum(axis=0)
    rarity = np.where(held > 0, showing, len(held) + 1)
    order = random.permutation(np.flatnonzero(movable))
    fold_of, dealt, sizes = np.full(len(held), -1), np.zeros((folds, held.shape[1])), np.zeros(folds)
    for group in order[np.argsort(rarity[order].min(axis=1), kind="stable")]:
        rarest = dealt[:, rarity[group].argmin()] * held[group].any()
        fold = fold_of[group] = np.lexsort((sizes, rarest))[0]
        dealt[fold] += held[group] > 0
        sizes[fold] += 1
    return fold_of
