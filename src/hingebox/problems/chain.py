"""Sequence labelling on a linear chain."""

from typing import Any

import numpy as np
from scipy import sparse

from hingebox.errors import HingeboxError
from hingebox.problems.inputs import chosen_classes, class_numbers, feature_matrix, label_array
from hingebox.problems.linked import Linked
from hingebox.problems.ready import Encoded
from hingebox.problems.structure import NONE, Nodes
from hingebox.svm.blocks import Array
from hingebox.svm.python_task import as_samples


class Chain(Linked):
    """Inputs are ``(length, features)`` arrays, dense or sparse, and outputs ``(length,)`` labels.

    A labelling scores ``Σ unary[yₜ]·xₜ + Σ transition[yₜ₋₁, yₜ]``, and its loss counts the wrong labels.
    ``classes`` fixes the states and their order; ``bias`` adds a regularised constant to each.
    """

    _link_name = "transition"

    def __init__(self, classes: Any = None, bias: bool = False) -> None:
        self.classes, self.bias = classes, bias

    def encode(self, X: Any) -> Encoded:
        sequences = [_sequence(number, x) for number, x in enumerate(as_samples(X, "X"))]
        if not sequences:
            raise HingeboxError("X holds no sequences")
        for number, sequence in enumerate(sequences):
            if sequence.shape[1] != sequences[0].shape[1]:
                raise HingeboxError(
                    f"sample {number} has {sequence.shape[1]} features, "
                    f"but sample 0 has {sequences[0].shape[1]}"
                )
        sizes = np.array([sequence.shape[0] for sequence in sequences])
        edges = np.concatenate([[0], np.cumsum(sizes)])
        if all(isinstance(sequence, np.ndarray) for sequence in sequences):
            stacked = np.concatenate(sequences)
        else:
            stacked = sparse.vstack([sparse.csr_array(sequence) for sequence in sequences], "csr")
        points = np.arange(edges[-1])
        parents = points - np.repeat(edges[:-1], sizes) - 1
        nodes = Nodes(edges, points, np.zeros_like(points), parents, np.where(parents < 0, NONE, 0))
        return Encoded(feature_matrix(stacked, _sample_of(edges)), nodes)

    def random_output(self, x: Any, random: np.random.Generator) -> Array:
        return random.choice(self.classes_, np.shape(x)[0])

    def accuracies(self, truths: Any, predicted: Any) -> tuple[Array, Array]:
        sizes = np.array([len(labels) for labels in predicted])
        right = _joined(truths, np.concatenate([[0], np.cumsum(sizes)])) == np.concatenate(predicted)
        return np.bincount(np.repeat(np.arange(len(sizes)), sizes), right, len(sizes)), sizes

    def _learn(self, y: Any, nodes: Nodes) -> None:
        self.classes_ = chosen_classes(_joined(y, nodes.edges), self.classes)

    def _states(self, y: Any, nodes: Nodes) -> Array:
        return class_numbers(_joined(y, nodes.edges), self.classes_, _sample_of(nodes.edges))

    def _labels(self, states: Array, nodes: Nodes) -> list[Array]:
        return np.split(self.classes_[states], nodes.edges[1:-1])

    def _link_shape(self) -> tuple[int, ...]:
        return len(self.classes_), len(self.classes_)

    def _batch(self, x: Any) -> Any:
        return [x]


def _sample_of(edges: Array) -> Any:
    return lambda node: int(np.searchsorted(edges, node, "right")) - 1


def _sequence(number: int, x: Any) -> Any:
    try:
        sequence = x if hasattr(x, "tocsr") else np.asarray(x)
    except ValueError as error:
        raise HingeboxError(f"sample {number} has positions with different numbers of features") from error
    if sequence.ndim != 2:
        raise HingeboxError(
            f"sample {number} must be a (length, features) array, not of shape {sequence.shape}"
        )
    return sequence


def _joined(y: Any, edges: Array) -> Array:
    """All labels end to end. A string is a sequence of one-letter labels."""
    outputs = [
        np.asarray(list(labels) if isinstance(labels, str) else labels) for labels in as_samples(y, "y")
    ]
    if len(outputs) != len(edges) - 1:
        raise HingeboxError(
            f"there are {len(edges) - 1} inputs and {len(outputs)} outputs; give as many of each"
        )
    for number, (labels, size) in enumerate(zip(outputs, np.diff(edges).tolist(), strict=True)):
        if labels.shape != (size,):
            raise HingeboxError(f"sample {number} has {size} positions, but labels of shape {labels.shape}")
    return label_array(np.concatenate([labels for labels in outputs if len(labels)]), _sample_of(edges))
