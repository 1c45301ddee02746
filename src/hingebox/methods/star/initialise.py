"""Where training starts (Felzenszwalb et al. 2010, section 5.2): warped examples, left and right, and parts."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from hingebox.boxes import Array
from hingebox.features.hog import TRUNCATION, Hog
from hingebox.features.pyramid import Features
from hingebox.features.resize import resize
from hingebox.features.rotation import Frame, warp
from hingebox.methods.star.design import part_count
from hingebox.methods.star.template import MOVE_FEATURE, Aspect, Template
from hingebox.search.filter_bank import SUPPORT

_RESTARTS = 8
_FIRST_STIFFNESS = 0.05


def nearest_aspect(template: Template, sides: Array) -> int:
    return int(np.argmin([abs(np.log(a.box[0] / a.box[1] * sides[0] / sides[1])) for a in template.aspects]))


def warped_cells(pixels: Array, target: Array, aspect: Aspect, features: Features) -> Array:
    """The root's cells with the object turned upright and stretched to fill its box."""
    cell = features.stride
    shape = np.add(aspect.shape, 2) * cell
    step = target["sides"] / aspect.box[::-1] / cell
    # Sampling finely and then averaging keeps a large object from aliasing.
    finer = int(np.clip(np.ceil(step.max() / 1.5), 1, 4))
    linear = Frame(0, 0, float(target["first_angle"])).turn * step / finer
    centre = (target["box"][:2] + target["box"][2:]) / 2
    patch = warp(pixels, np.column_stack([linear, centre - linear @ shape[::-1] * finer / 2]), *shape * finer)
    return features.grids(resize(patch, *shape), [cell])[0][1:-1, 1:-1].copy()


def face_one_way(cells: Array, features: Features, random: np.random.Generator) -> Array:
    """Which examples to mirror so that all are most alike.

    Mirroring negates an example's antisymmetric half, so this is two-means on those halves and their negatives.
    """
    if not isinstance(features, Hog):
        return np.zeros(len(cells), bool)
    halves = (cells - features.mirrored(cells)).reshape(len(cells), -1)
    best = -1.0
    best_signs: Array = np.ones(len(cells))
    for start in random.integers(len(cells), size=_RESTARTS):
        centre = halves[start]
        for _ in range(10):
            signs = np.where(halves @ centre < 0, -1, 1).astype(np.float32)
            centre = signs @ halves
        if (agreement := float(centre @ centre)) > best:
            best, best_signs = agreement, signs
    return best_signs * np.sign(best_signs.sum() + 0.5) < 0


def add_parts(template: Template, weights: Array, count: int | None) -> tuple[Template, Array]:
    """Parts on the regions where the root's positive weights have most energy, and their first weights."""
    pieces, aspects = template.layout.views(weights), []
    for index, aspect in enumerate(template.aspects):
        fine = ndimage.zoom(pieces[f"root{index}"], (2, 2, 1), order=1, mode="nearest", grid_mode=True)
        fine = np.pad(fine, [(0, max(SUPPORT - side, 0)) for side in fine.shape[:2]] + [(0, 0)])
        fine[..., TRUNCATION] = 0
        energy = (np.maximum(fine, 0) ** 2).sum(axis=2)
        anchors = []
        for _ in range(count or part_count(aspect)):
            covered = np.lib.stride_tricks.sliding_window_view(energy, (SUPPORT, SUPPORT)).sum(axis=(2, 3))
            y, x = np.unravel_index(covered.argmax(), covered.shape)
            anchors.append((y, x))
            energy[y : y + SUPPORT, x : x + SUPPORT] *= 0.1  # not 0, so that spare parts still spread out
        aspects.append(replace(aspect, anchors=np.array(anchors)))
        parts = np.array([fine[y : y + SUPPORT, x : x + SUPPORT] for y, x in anchors])
        pieces[f"parts{index}"] = parts / 2
        pieces[f"deformation{index}"] = np.array([0, 0, _FIRST_STIFFNESS, _FIRST_STIFFNESS]) / MOVE_FEATURE
    grown = replace(template, aspects=tuple(aspects))
    return grown, grown.layout.flatten(pieces)
