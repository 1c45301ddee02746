"""Stretched copies of the labelled objects.

A template all but memorises its objects, each as one grid of cells happened to fall on it. A copy meets another
grid, and often suits another aspect, so that every template learns from more.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hingebox.features.resize import SMALLEST_SIDE
from hingebox.methods.star.views import View

MOST_COPIES = 3
_ENOUGH_EXAMPLES = 2400
"""Objects and copies of one class. This bounds the time and memory that copies take."""
_MOST_STRETCH = 0.2
"""The log of the change in an object's aspect ratio."""
_KEYS_A_COPY = 1 << 40


def copy_count(objects: int) -> int:
    """For each object of a class that has this many."""
    return int(np.clip(round(_ENOUGH_EXAMPLES / objects) - 1, 0, MOST_COPIES))


def stretched_copies(
    view: View, counts: Sequence[int], levels_per_octave: int, random: np.random.Generator
) -> Iterator[View]:
    """Copies of a view that hold ``counts[label]`` copies of each object in all, under keys of their own."""
    frame = view.frame()
    for copy in range(1, MOST_COPIES + 1):
        objects = view.objects[np.take(counts, view.objects["label"]) >= copy]
        # Their scales fall between two levels of the pyramid.
        scale = 2 ** (copy / (MOST_COPIES + 1) / levels_per_octave)
        stretch = np.exp(random.uniform(-_MOST_STRETCH, _MOST_STRETCH) * np.array([0.5, -0.5]))
        width, height = (scale * stretch * (frame.width, frame.height)).round().astype(int).tolist()
        if len(objects) and min(width, height, frame.width, frame.height) >= SMALLEST_SIDE:
            factors = width / frame.width, height / frame.height
            objects["key"] += copy * _KEYS_A_COPY
            objects["box"] *= factors * 2
            objects["sides"] *= factors
            yield replace(view, objects=objects, stretched_to=(width, height))
