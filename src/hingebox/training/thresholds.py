"""A class's default threshold and floor, from its held-out detections."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import expit

from hingebox.errors import HingeboxError
from hingebox.evaluation.matching import FALSE, TRUE, Matches
from hingebox.evaluation.precision import precision_recall

LOWEST_FLOOR = -1.2
FALLBACK_FLOOR = -1.1
_USUAL_FALSE_ALARM = -0.7
"""Assumed to occur once, for a few clean held-out images do not show that none will."""
_BLUR = 0.05
"""Few scores are taken to be uncertain by about this, so that they still give a central threshold."""


@dataclass(frozen=True)
class Goal:
    """What the user asks of the default threshold. With nothing asked, it is where F1 is best."""

    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in vars(self).values()) > 1:
            raise HingeboxError("give only one of threshold, precision and recall")
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and np.isfinite(self.threshold)
        ):
            raise HingeboxError(f"threshold must be a finite number, not {self.threshold!r}")
        if self.rate is not None and not (isinstance(self.rate, Real) and 0 < float(self.rate) <= 1):
            raise HingeboxError(
                f"{self.measure} must be above 0 and at most 1, as in 0.95, not {self.rate!r}"
            )

    @property
    def measure(self) -> str:
        return "precision" if self.recall is None else "recall"

    @property
    def rate(self) -> float | None:
        """The precision or recall to reach."""
        return getattr(self, self.measure)


def threshold_for(goal: Goal, matches: Matches, share: float = 1.0) -> tuple[float, float]:
    """The threshold that meets the goal's rate at least cost to the other measure, and the rate that it gives.

    Where none meets it, the one that comes nearest. ``share`` of the objects is labelled.
    """
    scores, precision, recall = precision_recall(matches)
    gained = np.diff(recall, prepend=0) > 0
    if not gained.any():
        return fallback_threshold(matches.objects), 0.0
    # Only the end of a run of right detections is worth stopping at.
    stops = np.flatnonzero(gained & ~np.append(gained[1:], False))
    rates = (np.minimum(precision / share, 1) if goal.recall is None else recall)[stops]
    meeting = np.flatnonzero(rates >= min(goal.rate or 0, rates.max()))
    best = meeting[-1 if goal.recall is None else 0]
    last, following = scores[stops[best]], np.append(scores, LOWEST_FLOOR)[stops[best] + 1]
    return float(min((last + following) / 2, last - 1e-6)), float(rates[best])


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
    # However many scores there are, the final model's background lies a little higher or lower than a fold's.
    hits, alarms = (
        np.array([expit((scores - trial) / width).sum() for trial in trials])
        for scores, width in ((true, blur), (false, _BLUR))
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
