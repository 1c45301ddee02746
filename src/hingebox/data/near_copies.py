"""Images that are the same or nearly so: identical files, augmented copies, neighbouring frames.

Two images are near-copies if their thumbnails' detail agrees under some flip or quarter turn, and
their boxes agree under the same one. The boxes tell a copy from another photo on the same background.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from hingebox.boxes import Array, Boxes, iou
from hingebox.data.dataset import Dataset
from hingebox.data.decoding import upright
from hingebox.data.identity import content_keys, equal_pairs
from hingebox.data.images import ImageSource, image_size, read_samples
from hingebox.errors import HingeboxError
from hingebox.parallel import Threads

_SIDE = 32
_ORIENTATIONS = range(1, 9)  # as EXIF numbers them
_NEIGHBOURS = 4
_TREES, _LEAF = 4, 1024
# Correlations of detail: enough with boxes that agree, with no boxes, and whatever the boxes.
_LIKE, _VERY_LIKE, _SAME = 0.6, 0.9, 0.998
_BOXES_AGREEING = 0.98
_MOST_BOXES = 500
_AUGMENTED = re.compile(
    r"(.+?)(\.rf\.[0-9a-f]{8,}|([-_](aug(mented)?|[hv]?flip(ped)?|rot(ated)?|mirror(ed)?)[-_]?\d*)+)?(\.\w+)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Pair:
    first: int
    second: int
    likeness: float  # 1 for identical files and for exports of one source image


def group_near_copies(data: Dataset, threads: int | None = None) -> Array:
    """A group number for each image, counting from 0 in order of first appearance.

    Likeness alone grows no group past a fifth of the set: one long video is cut where it changes most.
    """
    largest = max(8, len(data) // 5)
    parent, size = list(range(len(data))), [1] * len(data)

    def root(index: int) -> int:
        while parent[index] != index:
            index = parent[index]
        return index

    for pair in sorted(find_near_copies(data, threads), key=lambda pair: -pair.likeness):
        small, large = sorted((root(pair.first), root(pair.second)), key=size.__getitem__)
        if small != large and (pair.likeness >= _SAME or size[small] + size[large] <= largest):
            parent[small] = large
            size[large] += size[small]
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(root(index), len(numbers)) for index in range(len(data))], int)


def find_near_copies(data: Dataset, threads: int | None = None) -> list[Pair]:
    """Enough pairs to connect each set of near-copies. An unreadable image is like no other."""
    certain = {*equal_pairs(content_keys(data.images)), *equal_pairs(_source_names(data.names))}
    pairs = [Pair(first, second, 1.0) for first, second in sorted(certain)]
    if len(data) < 2:
        return pairs
    thumbnails = np.array(list(Threads(threads).map(_thumbnail, data.images)))
    spectra = _COSINES @ thumbnails @ _COSINES.T
    detail = _unit(_COSINES.T @ (spectra * _BAND) @ _COSINES)
    by_name = sorted(range(len(data)), key=data.names.__getitem__)
    nearby = [*_nearest(_signatures(spectra)), np.column_stack([by_name[:-1], by_name[1:]])]
    candidates = np.unique(np.sort(np.concatenate(nearby), axis=1), axis=0)
    for start in range(0, len(candidates), 512):
        some = candidates[start : start + 512]
        first, second = (np.moveaxis(detail[some[:, side]], 0, -1) for side in (0, 1))
        likeness = np.array([np.einsum("yxn,yxn->n", upright(first, way), second) for way in _ORIENTATIONS])
        for place in np.flatnonzero(likeness.max(0) > _LIKE):
            one, other = some[place].tolist()
            way, best = 1 + int(likeness[:, place].argmax()), float(likeness[:, place].max())
            if (one, other) not in certain and (best > _SAME or _boxes_agree(data, one, other, way, best)):
                pairs.append(Pair(one, other, min(best, _SAME)))
    return pairs


def _source_names(names: Sequence[str]) -> list[Hashable]:
    """What is left of each name without the marks of augmenting tools, where any copy bears one."""
    matches = [_AUGMENTED.fullmatch(name) for name in names]
    augmented = {match[1] for match in matches if match and match[2]}
    return [match[1] if match and match[1] in augmented else index for index, match in enumerate(matches)]


def _thumbnail(image: ImageSource) -> Array:
    try:
        samples = read_samples(image, shrink_to=_SIDE)
    except HingeboxError:
        return np.zeros((_SIDE, _SIDE), np.float32)
    step = max(1, min(samples.shape[:2]) // (8 * _SIDE))
    grey = samples[::step, ::step, : 1 if samples.shape[2] < 3 else 3].astype(np.float32)
    grey = np.nan_to_num(grey @ np.ones(grey.shape[2], np.float32), posinf=0, neginf=0)
    return np.asarray(Image.fromarray(grey).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))


_STEPS = np.arange(_SIDE, dtype=np.float32)
_COSINES = np.cos(np.float32(np.pi / _SIDE) * np.outer(_STEPS, _STEPS + 0.5))
# Lighting is in the lowest frequencies, and the least movement changes the highest.
_BAND = np.minimum(np.hypot(_STEPS, _STEPS[:, None]) / 8, 1)


def _unit(rows: Array) -> Array:
    lengths = np.sqrt(np.square(rows).sum(axis=(1, 2), keepdims=True))
    return rows / np.maximum(lengths, 1e-20)


def _signatures(spectra: Array) -> Array:
    """Vectors that no flip or quarter turn changes: those only swap and negate cosine coefficients."""
    sizes = np.abs(spectra * _BAND)[:, :12, :12]
    turned = sizes.swapaxes(1, 2)
    ordered = np.where(np.tri(12, dtype=bool), np.maximum(sizes, turned), np.minimum(sizes, turned))
    return _unit(ordered).reshape(len(spectra), -1)


def _nearest(signatures: Array) -> Iterator[Array]:
    """Each image paired with its likeliest copies, within the leaves of a few random trees."""
    random = np.random.default_rng(0)
    pending = [np.arange(len(signatures))] * (_TREES if len(signatures) > _LEAF else 1)
    while pending:
        rows = pending.pop()
        vectors = signatures[rows]
        if len(rows) > _LEAF:
            direction = np.subtract(*vectors[random.choice(len(rows), 2, replace=False)])
            pending += np.array_split(rows[np.argsort(vectors @ direction, kind="stable")], 2)
            continue
        distances = -(vectors @ vectors.T)
        np.fill_diagonal(distances, np.inf)
        count = min(_NEIGHBOURS, len(rows) - 1)
        closest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        yield np.column_stack([np.repeat(rows, count), rows[closest.ravel()]])


def _boxes_agree(data: Dataset, one: int, other: int, orientation: int, likeness: float) -> bool:
    first, second = data.boxes[one], data.boxes[other]
    if not len(first) or not len(second):
        return len(first) == len(second) and likeness > _VERY_LIKE
    moved = _turned(_fractions(first, data.images[one]), orientation)
    fixed = _fractions(second, data.images[other])
    rows = slice(None, None, 1 + len(first) // _MOST_BOXES)
    same = (iou(moved[rows], fixed) > 0.5) & (first.label[rows, None] == second.label)
    return bool(same.any(1).mean() * len(first) >= _BOXES_AGREEING * max(len(first), len(second)))


def _fractions(boxes: Boxes, image: ImageSource) -> Array:
    return boxes.xyxy / np.tile(image_size(image), 2)


def _turned(corners: Array, orientation: int) -> Array:
    """Where ``upright`` takes boxes, in fractions of the image."""
    x, y = corners[:, ::2], corners[:, 1::2]
    if orientation in (5, 6, 7, 8):
        x, y = y, x
    x = 1 - x[:, ::-1] if orientation in (2, 3, 6, 7) else x
    y = 1 - y[:, ::-1] if orientation in (3, 4, 7, 8) else y
    return np.column_stack([x[:, 0], y[:, 0], x[:, 1], y[:, 1]])
