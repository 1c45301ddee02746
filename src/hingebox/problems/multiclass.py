"""Problems whose output is one class: multiclass (Crammer and Singer 2001) and binary."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from hingebox.errors import HingeboxError, HingeboxWarning
from hingebox.problems.flat_search import worst_classes
from hingebox.problems.inputs import chosen_classes, class_numbers, feature_matrix, label_array
from hingebox.problems.ready import Aim, Encoded, ReadyProblem, Violators
from hingebox.problems.structure import NONE, Nodes
from hingebox.svm.blocks import Array
from hingebox.svm.python_task import PythonTask
from hingebox.svm.task import Formulation, Task

# A search also returns the next two classes if they are violated this much as the worst. It saves searches.
_NEAR_ROUGH, _NEAR = 0.65, 0.95


class Classifier(ReadyProblem):
    """One node for each sample. ``costs_[truth, class]`` is the loss, or empty for the zero-one loss."""

    is_classifier = True
    classes: Any
    costs_: Array

    def encode(self, X: Any) -> Encoded:
        matrix = feature_matrix(X)
        numbers, none = np.arange(matrix.shape[0] + 1), np.full(matrix.shape[0], NONE)
        return Encoded(matrix, Nodes(numbers, numbers[:-1], np.zeros_like(none), none, none))

    def outputs(self, x: Any) -> Array:
        return self.classes_

    def loss(self, truth: Any, y: Any) -> float:
        if not len(self.costs_):
            return float(truth != y)
        return float(self.costs_[tuple(class_numbers(np.array([truth, y]), self.classes_))])

    def task(self, X: Any, y: Any, formulation: Formulation) -> Task:
        if formulation.on_pairs:
            problem = self.fitted(X, y)
            return PythonTask(problem, problem.samples(X), _column(y, len(y)), formulation, by_listing=True)
        return super().task(X, y, formulation)

    def samples(self, X: Any) -> Any:
        return self._checked(X).matrix

    def class_scores(self, X: Any, weights: Any) -> Array:
        encoded = self._checked(X)
        return self._scorer(encoded, weights)(encoded.nodes.points)[0]

    def accuracies(self, truths: Any, predicted: Any) -> tuple[Array, Array]:
        return _column(truths, len(predicted)) == predicted, np.ones(len(predicted))

    def _learn(self, y: Any, nodes: Nodes) -> None:
        self.classes_, self.costs_ = (
            chosen_classes(_column(y, len(nodes.points), warn=True), self.classes),
            np.empty((0, 0)),
        )

    def _states(self, y: Any, nodes: Nodes) -> Array:
        return class_numbers(_column(y, len(nodes.points)), self.classes_)

    def _labels(self, states: Array, nodes: Nodes) -> Array:
        return self.classes_[states]

    def _best(self, nodes: Nodes, samples: Array, scores: Array, links: Array) -> Array:
        return scores.argmax(axis=1)

    def _violators(
        self, nodes: Nodes, samples: Array, scores: Array, links: Array, truths: Array, aim: Aim
    ) -> Violators:
        near = _NEAR_ROUGH if aim.rough else _NEAR
        keys, states, slacks = worst_classes(samples, scores, truths, self.costs_, aim.slack_rescaled, near)
        losses = self.costs_[truths[keys], states] if len(self.costs_) else np.ones(len(keys))
        return Violators(keys, losses, states, slacks)


def _column(y: Any, count: int, warn: bool = False) -> Array:
    flat = isinstance(y, list | tuple) and np.ndim(y) == 1
    labels = label_array(y if flat else column_or_1d(y, warn=warn))
    if len(labels) != count:
        raise HingeboxError(f"there are {count} inputs and {len(labels)} labels; give as many of each")
    return labels


class Multiclass(Classifier):
    """One row of ``weights_["unary"]`` for each class.

    The loss is 1 for a mistake, or ``costs[truth, predicted]``. ``classes`` fixes the classes and their
    order; by default they are the training labels, sorted. ``bias`` adds a regularised constant to each.
    """

    def __init__(self, costs: Any = None, classes: Any = None, bias: bool = False) -> None:
        self.costs, self.classes, self.bias = costs, classes, bias

    def _learn(self, y: Any, nodes: Nodes) -> None:
        super()._learn(y, nodes)
        if self.costs is None:
            return
        costs = np.array(self.costs, float, order="C")
        if costs.ndim != 2 or costs.shape[0] != costs.shape[1]:
            raise HingeboxError(f"costs must be a square matrix, not of shape {costs.shape}")
        if not (np.isfinite(costs) & (costs >= 0)).all() or costs.diagonal().any():
            raise HingeboxError("costs must be finite, never negative, and 0 on the diagonal")
        if len(costs) != len(self.classes_):
            if self.classes is not None or not set(self.classes_.tolist()) <= set(range(len(costs))):
                raise HingeboxError(
                    f"costs has {len(costs)} rows for {len(self.classes_)} classes; name them with classes="
                )
            if 0 not in self.classes_:
                message = "the rows of costs are taken to be classes 0, 1, ...; name them with classes="
                warnings.warn(message, HingeboxWarning, stacklevel=2)
            self.classes_ = np.arange(len(costs)).astype(self.classes_.dtype)
        self.costs_ = costs


class Binary(Classifier):
    """The hinge loss ``max(0, 1 − y w·x)``, where ``y`` is +1 for the second class and -1 for the first.

    ``weights_["unary"]`` has one row. ``bias`` adds a constant, which is regularised like any weight.
    """

    is_binary = True

    def __init__(self, classes: Any = None, bias: bool = False) -> None:
        self.classes, self.bias = classes, bias

    def _learn(self, y: Any, nodes: Nodes) -> None:
        super()._learn(y, nodes)
        if len(self.classes_) > 2:
            raise HingeboxError(
                f"Only binary classification is supported by Binary; "
                f"use Multiclass for {len(self.classes_)} classes"
            )

    def _codes(self) -> Any:
        return sparse.csr_array(np.array([[-0.5], [0.5]])[: len(self.classes_)])
