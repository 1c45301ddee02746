"""What a worker does with one view. The weights are frozen, and only what the solver needs comes back."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.star import box_prediction
from hingebox.methods.star.copies import stretched_copies
from hingebox.methods.star.initialise import nearest_aspect, warped_cells
from hingebox.methods.star.objective import Objective
from hingebox.methods.star.scan import COMPONENT
from hingebox.methods.star.template import Template, Vector
from hingebox.methods.star.view_reader import ViewReader
from hingebox.methods.star.views import View, around_targets
from hingebox.methods.star.windows import Searcher
from hingebox.svm.dense import Constraints

LEAST_FIT = 0.5
"""An object that no window overlaps this well is set aside."""
_TOUCHING = 0.15
"""Neighbouring objects seldom overlap more."""


class Visit(NamedTuple):
    view: View
    angle: float
    phases: list[int]
    """Which levels of each octave are searched."""


class Warped(NamedTuple):
    label: int
    aspect: int
    key: int
    cells: Array


class Placed(NamedTuple):
    label: int
    key: int
    vector: Vector | None
    """None if no window fits the object."""


def warp_objects(reader: ViewReader, templates: Sequence[Template], keys: Array, view: View) -> list[Warped]:
    """The view's objects among ``keys``, each stretched to its nearest template."""
    wanted = view.objects[view.objects["target"] & np.isin(view.objects["key"], keys)]
    pixels, warped = reader.pixels(view) if len(wanted) else np.empty(0), []
    for target in wanted:
        template = templates[target["label"]]
        aspect = nearest_aspect(template, target["sides"])
        cells = warped_cells(pixels, target, template.aspects[aspect], template.features)
        warped.append(Warped(template.label, aspect, int(target["key"]), cells))
    return warped


def place_objects(
    searcher: Searcher, enough: float, view: View
) -> tuple[list[Placed], list[box_prediction.Examples]]:
    """Each object at its best-scoring window among those that overlap it ``enough``, or else most."""
    placed, examples = [], []
    for crop in around_targets(view):
        best, windows = searcher.placements(crop, (enough, LEAST_FIT))
        fits = best["fit"][:, 0] >= LEAST_FIT
        placed += [
            Placed(
                int(each["label"]), int(each["key"]), searcher.vector(windows[row, 0]) if fits[row] else None
            )
            for row, each in enumerate(crop.objects)
        ]
        if fits.any() and searcher.model.rotations == 1:
            # Boxes are predicted from what a detector would fire on, which fits less well than a training window.
            layout, frame = (
                searcher.layout([windows[row, 1] for row in fits.nonzero()[0].tolist()]),
                crop.frame(),
            )
            components, truths = best["position"][fits, 1, COMPONENT], crop.objects["box"][fits]
            examples.append(box_prediction.examples(components, *layout, truths, frame.width, frame.height))
    return placed, examples


def place_copies(
    searcher: Searcher, enough: float, counts: Sequence[int], seed: int, view: View
) -> list[tuple[int, int, Vector]]:
    """The label, key and best window of each stretched copy of the view's objects that some window fits."""
    random, placed = np.random.default_rng([seed, view.number]), []
    for crop in around_targets(view):
        for copy in stretched_copies(crop, counts, searcher.model.spec.levels_per_octave, random):
            best, windows = searcher.placements(copy, (enough,))
            placed += [
                (int(each["label"]), int(each["key"]), searcher.vector(windows[row, 0]))
                for row, each in enumerate(copy.objects)
                if best["fit"][row, 0] >= LEAST_FIT
            ]
    return placed


def find_violators(
    searcher: Searcher, objectives: Sequence[Objective], wary: Sequence[int], visit: Visit
) -> list[list[Constraints]]:
    """Each class's violated constraints in one view.

    For the ``wary`` classes only windows badly placed on a labelled object count as wrong, since any other
    might hold an unlabelled one.
    """
    view, labels = visit.view, searcher.model.scanner.labels
    starts = np.searchsorted(labels, range(len(objectives) + 1)).tolist()
    pickers = [objective.picker(view, w) for objective, w in zip(objectives, searcher.weights, strict=True)]

    def pick(scores: Array, overlaps: Array) -> Array:
        for label in wary:
            own = overlaps[starts[label] : starts[label + 1]]
            own[own < _TOUCHING] = 1
        return np.concatenate(
            [
                picker(scores[first:stop], overlaps[first:stop]) + first * scores[0].size
                for picker, first, stop in zip(pickers, starts, starts[1:], strict=False)
            ]
        )

    found = searcher.candidates(view, visit.angle, visit.phases, pick)
    vector = cache(lambda row: searcher.vector(found.window(row)))
    classes = np.where(np.isfinite(found.scores), labels[found.positions[:, COMPONENT]], -1)
    return [
        objective.violators(view, w, found, np.flatnonzero(classes == label), vector)
        for label, (objective, w) in enumerate(zip(objectives, searcher.weights, strict=True))
    ]
