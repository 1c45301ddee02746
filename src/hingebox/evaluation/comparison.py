"""Whether one model is better than another, or the test set is too small to say."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.evaluation.evaluate import Evaluation, finite
from hingebox.evaluation.matching import Matcher, Matches
from hingebox.evaluation.precision import average_precision

_DRAWS = 1000


@dataclass(frozen=True)
class Difference:
    """Two models' AP50, and a 95% interval for the first's less the second's."""

    first: float
    second: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison(Difference):
    """The means over ``classes``: those that both models find and that have objects."""

    classes: dict[str, Difference]

    def as_dict(self) -> dict[str, Any]:
        return finite(asdict(self))

    def _repr_html_(self) -> str:
        from hingebox.report.tables import as_html, comparison_rows

        return as_html(comparison_rows(self, "first", "second"))


def compare(first: Evaluation, second: Evaluation) -> Comparison:
    """Compare two results of `evaluate` on one set, by drawing its images again and again with replacement."""
    if first.data.names != second.data.names:
        raise HingeboxError("the models were not measured on the same images, so they cannot be compared")
    names = [name for name, each in first.classes.items() if each.objects and name in second.classes]
    if not names:
        raise HingeboxError("the models share no class that has objects in these images")
    matchers = [Matcher(each.detections, first.data.boxes) for each in (first, second)]
    gaps = np.empty((len(names), _DRAWS))
    for row, name in enumerate(names):
        ours, theirs = (matcher.voc(name) for matcher in matchers)
        objects, random = matchers[0].objects_by_image(name), np.random.default_rng(0)
        for draw in range(_DRAWS):  # one seed gives every class the same draws
            times = np.bincount(random.integers(first.images, size=first.images), minlength=first.images)
            gaps[row, draw] = _ap50(ours, objects, times) - _ap50(theirs, objects, times)
    ap50 = np.array([[each.classes[name].ap50 for each in (first, second)] for name in names])
    classes = {name: Difference(*ap50[row].tolist(), *_interval(gaps[row])) for row, name in enumerate(names)}
    # A draw may hold no object of a class.
    means = np.nanmean(gaps[:, ~np.isnan(gaps).all(axis=0)], axis=0)
    return Comparison(*ap50.mean(axis=0).tolist(), *_interval(means), classes)  # type: ignore[call-arg]


def _ap50(matches: Matches, objects: Array, times: Array) -> float:
    """With each image counted ``times`` over."""
    outcome = np.repeat(matches.outcome, times[matches.image])
    return average_precision(replace(matches, outcome=outcome, objects=int(objects @ times)))


def _interval(gaps: Array) -> list[float]:
    return np.nanquantile(gaps, [0.025, 0.975]).tolist()
