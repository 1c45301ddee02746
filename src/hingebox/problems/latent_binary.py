"""The binary latent SVM (Felzenszwalb et al. 2010)."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from hingebox.errors import HingeboxError
from hingebox.problems.inputs import chosen_classes, class_numbers, label_array
from hingebox.svm.blocks import Array, Block
from hingebox.svm.problem import LatentProblem
from hingebox.svm.python_task import paired
from hingebox.svm.searches import naming


class LatentBinary(LatentProblem, BaseEstimator):
    """An input is a ``(candidates, features)`` array, and scores ``f = max w·candidate``, plus any bias.

    The slack is ``max(0, 1 − y f)``, where ``y`` is +1 for the second class and -1 for the first.
    ``h`` is the number of the best candidate. The first guess is the one that lies furthest along the
    difference between the two classes' mean candidates.
    """

    classes_: Array
    _direction: Array

    def __init__(self, classes: Any = None, bias: bool = False) -> None:
        self.classes, self.bias = classes, bias

    def fitted(self, X: Any, y: Any) -> Self:
        inputs, labels = paired(X, y)
        problem, truths = clone(self), label_array(labels)
        problem.classes_ = chosen_classes(truths, self.classes)
        if len(problem.classes_) != 2:
            raise HingeboxError(
                f"LatentBinary needs two classes, not {len(problem.classes_)}; name them with classes="
            )
        positive, means = class_numbers(truths, problem.classes_) == 1, []
        for sample, x in enumerate(inputs):
            with naming(sample):
                if sample == 0:
                    problem.blocks = [Block("unary", _array(x).shape[1:])] + [Block("bias", (1,))] * self.bias
                means.append(problem._candidates(x).mean(axis=0))
        shares = positive / max(positive.sum(), 1) - ~positive / max((~positive).sum(), 1)
        problem._direction = shares @ np.array(means)
        return problem

    def joint_feature(self, x: Any, y: Any, h: Any) -> Array:
        if y != self.classes_[1]:
            return np.zeros(len(self._direction) + self.bias)
        return np.append(self._candidates(x)[h], [1.0] * self.bias)

    def loss(self, truth: Any, y: Any, h: Any) -> float:
        return float(truth != y)

    def initial_latent(self, x: Any, y: Any) -> int | None:
        return int((self._candidates(x) @ self._direction).argmax()) if y == self.classes_[1] else None

    def latent_argmax(self, x: Any, y: Any, w: Any) -> int | None:
        return int(self._scores(x, w).argmax()) if y == self.classes_[1] else None

    def argmax(self, x: Any, w: Any) -> tuple[Any, Any]:
        scores = self._scores(x, w)
        return self.classes_[int(scores.max() > 0)], int(scores.argmax())

    def loss_augmented_argmax(self, x: Any, truth: Any, w: Any) -> tuple[Any, Any]:
        # A positive need only beat the other class, not its own other candidates.
        wrong = self.classes_[int(truth == self.classes_[0])]
        return wrong, self.latent_argmax(x, wrong, w)

    def slack_rescaled_argmax(self, x: Any, truth: Any, latent: Any, w: Any) -> tuple[Any, Any]:
        return self.loss_augmented_argmax(x, truth, w)

    def _candidates(self, x: Any) -> Array:
        assert self.blocks
        candidates = _array(x)
        if candidates.shape[1:] != self.blocks[0].shape:
            raise HingeboxError(
                f"it has {candidates.shape[1]} features where {self.blocks[0].size} were expected"
            )
        return candidates

    def _scores(self, x: Any, w: Any) -> Array:
        candidates = self._candidates(x)
        if callable(w):
            return w(x, [(self.classes_[1], h) for h in range(len(candidates))])
        return candidates @ w[: candidates.shape[1]] + (w[-1] if self.bias else 0)


def _array(x: Any) -> Array:
    try:
        candidates = np.asarray(x.toarray() if hasattr(x, "toarray") else x, float)
    except (TypeError, ValueError) as error:
        raise HingeboxError(f"an input must be a (candidates, features) array of numbers: {error}") from error
    if candidates.ndim != 2 or not candidates.size:
        raise HingeboxError(
            f"an input must be a (candidates, features) array, not of shape {candidates.shape}"
        )
    if not np.isfinite(candidates).all():
        raise HingeboxError("it has a feature that is NaN or infinity")
    return candidates
