"""A class's default threshold and floor, from its held-out detections."""

import numpy as np
from scipy.special import expit

from hingebox.evaluation.matching import FALSE, TRUE, Matches

LOWEST_FLOOR = -1.2
FALLBACK_FLOOR = -1.1
_USUAL_FALSE_ALARM = -0.7
"""Assumed to occur once, for a few clean held-out images do not show that none will."""
_BLUR = 0.05
"""Few scores are taken to be uncertain by about this, so that they still give a central threshold."""


def fallback_threshold(objects: int) -> float:
    """Background stays near the margin at −1. Unseen objects score lower the fewer were trained on."""
    return -0.25 - 0.45 / objects**0.5


def choose_threshold(matches: Matches, share: float = 1.0) -> float:
    """The middle of the scores at which F1 is near its best, if that ``share`` of the objects is labelled."""
    true, false = (matches.score[matches.outcome == outcome] for outcome in (TRUE, FALSE))
    if not len(true):
        return fallback_threshold(matches.objects)
    false = np.append(false[: 20 * matches.objects], _USUAL_FALSE_ALARM)
    blur = min(_BLUR, 0.5 / np.sqrt(matches.objects))
    trials = np.linspace(LOWEST_FLOOR, true.max(), 200)
    hits, alarms = (
        np.array([expit((scores - trial) / blur).sum() for trial in trials]) for scores in (true, false)
    )
    f1 = 2 * np.minimum(hits, share * (hits + alarms)) / (share * (hits + alarms) + matches.objects)
    return float(np.median(trials[f1 >= 0.99 * f1.max()]))


def choose_floor(matches: Matches, threshold: float, images: int) -> float:
    """Below nearly every object that can be found, but not where false alarms flood each image."""
    true, false = (matches.score[matches.outcome == outcome] for outcome in (TRUE, FALSE))
    floor = (
        max(min(np.quantile(true, 0.01) - 0.2, FALLBACK_FLOOR), LOWEST_FLOOR) if len(true) else FALLBACK_FLOOR
    )
    flood = 100 * images + 10 * matches.objects
    return float(min(max(floor, false[flood] if len(false) > flood else floor), threshold - 0.1))
