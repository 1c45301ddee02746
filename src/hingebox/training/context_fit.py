"""Learning how much the rest of an image says about each detection."""

from collections.abc import Sequence

import numpy as np

from hingebox.boxes import Array, Boxes, class_indices
from hingebox.detector.context import LAYOUT_TERMS, Context, context_terms
from hingebox.evaluation.matching import FALSE, TRUE, Matcher

_LEAST_OF_EACH = 10
"""True and false detections, without which a class keeps its scores."""
_C = 1.0
_SCORE_UNIT = 30
"""Enlarging the score's own term leaves it all but unregularised."""


def fit_context(
    found: Sequence[Boxes], truth: Sequence[Boxes], sizes: Sequence[Sequence[int]], classes: Sequence[str]
) -> Context | None:
    """None if there is too little to learn from.

    The model must not have trained on these images: it all but memorises its own, and context then seems useless.
    """
    if not found:
        return None
    count = len(classes)
    terms = np.concatenate(
        [
            context_terms(each, class_indices(each, classes), count, width, height)
            for each, (width, height) in zip(found, sizes, strict=True)
        ]
    )
    firsts, matcher = np.cumsum([0, *map(len, found)]), Matcher(found, truth)
    weights = np.zeros((count, count + LAYOUT_TERMS))
    for label, name in enumerate(classes):
        matches = matcher.voc(name)
        true, false = matches.outcome == TRUE, matches.outcome == FALSE
        if min(true.sum(), false.sum()) >= _LEAST_OF_EACH:
            rows = (firsts[matches.image] + matches.row)[true | false]
            weights[label] = _weights(matches.score[true | false], terms[rows], true[true | false], count)
    return Context(weights) if weights.any() else None


def _weights(scores: Array, terms: Array, true: Array, constant: int) -> Array:
    """Logistic regression on the score and the terms, in units of the score."""
    from sklearn.linear_model import LogisticRegression

    inputs = np.column_stack([scores * _SCORE_UNIT, terms])
    fitted = LogisticRegression(C=_C, solver="newton-cholesky").fit(inputs, true)
    slope = fitted.coef_[0, 0] * _SCORE_UNIT
    if slope <= 0:
        return np.zeros(terms.shape[1])
    weights = fitted.coef_[0, 1:] / slope
    # Doubtful detections keep their scores on average, so that thresholds keep their meaning.
    weights[constant] -= np.average(terms @ weights, weights=fitted.predict_proba(inputs).prod(axis=1))
    return weights
