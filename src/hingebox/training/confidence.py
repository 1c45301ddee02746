"""Fitting confidences to held-out detections.

The log-odds of being right is a rising broken line in the score. With one piece this is Platt scaling; the bends
let it level off, as it must where some objects have no label. One line is fitted to all classes, and each class's
own is drawn towards that one, so a class with three held-out objects borrows from the rest.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from hingebox.boxes import Array
from hingebox.detector.calibration import Calibration
from hingebox.evaluation.matching import IGNORED, TRUE, Matches

_KNOTS = 9
_POINTS = 257
_LEAST_TRUE = 3
_LEAST_SLOPE = 0.05
"""Keeps confidences in the order of the scores."""
_USUAL_SLOPE = 6.0
"""Log-odds for each unit of score; an SVM's margins give scores one scale."""
_Spreads = tuple[float, float, float]
_SPREAD_OF_ALL = (10.0, 6.0, 2.0)
_SPREAD_OF_A_CLASS = (1.0, 1.5, 1.0)
"""Standard deviations of the prior: on the line's height, its slope, and each change of slope."""


def fit_calibration(matches: Mapping[str, Matches], classes: Sequence[str]) -> Calibration | None:
    """None if the held-out images gave too few right detections to learn from."""
    samples = {
        name: (each.score[each.outcome != IGNORED], each.outcome[each.outcome != IGNORED] == TRUE)
        for name, each in matches.items()
    }
    if sum(right.sum() for _, right in samples.values()) < _LEAST_TRUE:
        return None
    scores, right = map(np.concatenate, zip(*samples.values(), strict=True))
    # The final model, trained on more images, may score a little beyond all that was seen.
    knots = np.linspace(scores.min() - 0.1, scores.max() + 0.3, _KNOTS)
    centre = float(np.quantile(scores[right], 0.25))
    usual = np.append(0, np.full(_KNOTS - 1, _USUAL_SLOPE))
    # Platt's targets: sixteen right detections and no wrong one do not show certainty.
    targets = np.array([1 / ((~right).sum() + 2), 1 - 1 / (right.sum() + 2)])

    def fit(scores: Array, right: Array, prior: Array, spreads: _Spreads) -> Array:
        return _fit(_ramps(scores, knots, centre), targets[right.astype(int)], prior, spreads)

    shared = fit(scores, right, usual, _SPREAD_OF_ALL)
    lines = [
        fit(*samples[name], shared, _SPREAD_OF_A_CLASS) if name in samples else shared for name in classes
    ]
    points = np.linspace(knots[0], knots[-1], _POINTS)
    confidences = expit(np.array(lines) @ _ramps(points, knots, centre).T)
    return Calibration(points, np.maximum.accumulate(confidences, axis=1))


def _ramps(scores: Array, knots: Array, centre: float) -> Array:
    """What multiplies the line's height at ``centre``, and its slope between each pair of knots."""
    pieces = np.clip(scores[:, None], knots[:-1], knots[1:]) - np.clip(centre, knots[:-1], knots[1:])
    return np.column_stack([np.ones(len(scores)), pieces])


def _fit(ramps: Array, targets: Array, prior: Array, spreads: _Spreads) -> Array:
    """The most probable line."""
    slopes = np.eye(len(prior))[1:]
    height, slope, bend = spreads
    whitening = np.vstack(
        [np.eye(1, len(prior)) / height, slopes.mean(0) / slope, np.diff(slopes, axis=0) / bend]
    )

    def cost(line: Array) -> tuple[float, Array]:
        odds, away = ramps @ line, whitening @ (line - prior)
        loss = away @ away / 2 + (np.logaddexp(0, odds) - targets * odds).sum()
        return loss, away @ whitening + (expit(odds) - targets) @ ramps

    bounds = [(None, None)] + [(_LEAST_SLOPE, None)] * len(slopes)
    return minimize(cost, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
