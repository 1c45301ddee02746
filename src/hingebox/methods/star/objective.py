"""What the training objectives share: one class's working set, and the choice of distinct wrong windows."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.star.template import COLOUR_WEIGHT, Template, Vector
from hingebox.methods.star.views import View
from hingebox.methods.star.windows import Windows
from hingebox.search.suppression import keep_distinct
from hingebox.svm.dense import Constraints, DenseStore
from hingebox.svm.working_set import WorkingSet

_BALANCING = 0.5
_LEAST_RESTRAINT = 0.2


class Objective(ABC):
    """``½‖w‖² + cost · Σ ξ`` for one class."""

    entry: type = np.int16
    """What the cached vectors are made of."""

    def __init__(self, template: Template, cost: float, capacity: int, seed: int) -> None:
        self.template, self.cost = template, cost
        self.labelled_share = 1.0
        self.copies = 0
        """Of each object, among the truths."""
        self.restraints = np.ones(len(template.aspects))
        self.store = DenseStore(template.layout, self.entry)
        self.store.spills_above = capacity
        self.working_set = WorkingSet(self.store, capacity, seed)

    def searching(self, views: Sequence[View]) -> Self:
        """A copy with only what `picker` and `violators` need for these views, light enough to send to workers."""
        light = copy.copy(self)
        del light.store, light.working_set
        return light

    def set_aside(self, key: int) -> None:
        """Forget an object that no window fits."""
        self.working_set.drop([key])

    def forget_background(self) -> None:
        """Drop the slacks that are no object's, as when some prove to lie on unlabelled ones."""
        keys = self.working_set.keys
        self.working_set.drop(keys[keys < 0])

    def set_cost(self, cost: float) -> None:
        self.working_set.scale_costs(cost / self.cost)
        self.cost = cost

    def regularise(self, colour_weight: float = COLOUR_WEIGHT) -> None:
        self.working_set.set_layout(self.template.weighted_layout(colour_weight, self.restraints))

    def balance(self) -> None:
        """Restrain strong aspects more and weak ones less, which tends to penalising only the strongest.

        Otherwise an aspect that loses objects to another grows weaker, loses more, and dies.
        """
        strengths = self.template.strengths(self.working_set.weights)
        if len(strengths) > 1 and strengths.any():
            restraints = self.restraints * strengths**_BALANCING
            self.restraints = np.maximum(restraints / restraints.mean(), _LEAST_RESTRAINT)
            self.regularise()

    @abstractmethod
    def set_truths(self, truths: Mapping[int, Vector]) -> None:
        """Fix these objects, by key, at their latent placements."""

    @abstractmethod
    def picker(self, view: View, weights: Array) -> Callable[[Array, Array], Array]:
        """From this class's scores and overlaps on a level, the flat indices of possible violators."""

    @abstractmethod
    def violators(
        self, view: View, weights: Array, found: Windows, rows: Array, vector: Callable[[int], Vector]
    ) -> list[Constraints]:
        """Constraints from this class's ``rows`` of the candidates; ``vector(row)`` is a candidate's ψ."""


def distinct(found: Windows, rows: Array, count: int) -> Array:
    """The best ``count`` of ``rows`` that are not near copies of a better one."""
    rows = rows[np.argsort(-found.scores[rows], kind="stable")]
    return rows[keep_distinct(found.boxes[rows], 0.5)][:count]


class Rows:
    """Constraints ``w·vector ≥ margin − ξ[key]``, gathered into a batch for each span of ``w``."""

    def __init__(self) -> None:
        self._spans: dict[tuple[int, int], list[tuple[int, Array, float]]] = {}

    def add(self, key: int, vector: Vector, margin: float = 1.0) -> None:
        self._spans.setdefault((vector.offset, len(vector.values)), []).append((key, vector.values, margin))

    def batches(self, cost: float) -> list[Constraints]:
        batches = []
        for (offset, _), rows in self._spans.items():
            keys, vectors, margins = map(np.array, zip(*rows, strict=True))
            batches.append(Constraints(keys, cost, vectors, offset, margins))
        return batches
