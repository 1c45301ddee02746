"""Choosing C by cross-validation along a regularisation path."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, indexable

from hingebox.errors import HingeboxError
from hingebox.svm.blocks import Array
from hingebox.svm.estimator import StructuredSVM


class Choice(NamedTuple):
    """``scores[fold, k]`` is the held-out score at ``Cs[k]``. ``svm`` is trained on all samples at ``C``."""

    svm: StructuredSVM
    C: float
    Cs: Array
    scores: Array


def choose_C(
    svm: StructuredSVM,
    X: Any,
    y: Any,
    Cs: Sequence[float] = (1, 10, 100, 1000, 10_000),
    cv: Any = 3,
    groups: Any = None,
    sample_weight: Any = None,
) -> Choice:
    """The least C with the best mean score. ``cv`` is a number of shuffled folds, or a splitter."""
    if not len(Cs):
        raise HingeboxError("Cs is empty")
    if isinstance(cv, int):
        if groups is not None:
            raise HingeboxError("with groups, give a splitter that keeps them together, as cv=GroupKFold(3)")
        cv = (StratifiedKFold if is_classifier(svm) else KFold)(cv, shuffle=True, random_state=0)
    rising, data, scores = np.unique(np.asarray(Cs, float)), indexable(X, y, sample_weight), []

    def part(rows: Array) -> list[Any]:
        return [None if column is None else _safe_indexing(column, rows) for column in data]

    for training, held_out in check_cv(cv).split(data[0], data[1], groups):
        inputs, truths, weights = part(training)
        scores.append([fitted.score(*part(held_out)) for fitted in svm.path(inputs, truths, rising, weights)])
    best = float(rising[np.mean(scores, axis=0).argmax()])
    return Choice(clone(svm).set_params(C=best).fit(X, y, sample_weight), best, rising, np.array(scores))
