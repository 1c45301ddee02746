"""Least-squares box prediction from where the parts went (Felzenszwalb et al. 2010, section 7.1)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array, clip
from hingebox.methods.star.geometry import layout_features, units
from hingebox.methods.star.template import Template

_RIDGE = 0.3


class Examples(NamedTuple):
    components: Array
    inputs: Array
    shifts: Array


def examples(
    components: Array, windows: Array, parts: Array, truths: Array, width: int, height: int
) -> Examples:
    visible = clip(windows, width, height)
    return Examples(components, layout_features(windows, visible, parts), (truths - visible) / units(visible))


def fit(templates: Sequence[Template], seen: Sequence[Examples]) -> Array:
    """``[component, input, edge]``. A component and its mirror image learn from each other's examples."""
    components, inputs, shifts = (np.concatenate(column) for column in zip(*seen, strict=True))
    variants = [(template.label, *variant) for template in templates for variant in template.variants]
    width = inputs.shape[1]
    mirror_signs = np.where(np.arange(width) % 2, -1, 1)
    flipped = np.array([variant[2] for variant in variants])[components]
    inputs[flipped] *= mirror_signs
    shifts[flipped] = _mirror_edges(shifts[flipped])
    # The constant is shrunk as if by a few more examples with no shift.
    penalty = np.diag([5.0, *[_RIDGE] * (width - 1)])
    weights = np.zeros((len(variants), width, 4))
    for index, (label, aspect, is_flipped, hidden) in enumerate(variants):
        own = np.array([(v[0], v[1], v[3]) == (label, aspect, hidden) for v in variants])[components]
        solved = np.linalg.solve(inputs[own].T @ inputs[own] + penalty, inputs[own].T @ shifts[own])
        weights[index] = _mirror_edges(solved) * mirror_signs[:, None] if is_flipped else solved
    return weights


def _mirror_edges(shifts: Array) -> Array:
    return shifts[:, [2, 1, 0, 3]] * (-1, 1, -1, 1)
