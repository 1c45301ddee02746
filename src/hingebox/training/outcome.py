"""What training concluded about each class, for the model file and for the user."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hingebox.boxes import Boxes
from hingebox.data.crops import as_trained
from hingebox.data.dataset import Dataset
from hingebox.data.problems import some_of
from hingebox.detector.detector import Detector, suppress
from hingebox.errors import warn
from hingebox.evaluation.label_share import labelled_share
from hingebox.evaluation.matching import Matcher
from hingebox.evaluation.precision import average_precision, counts_at
from hingebox.parallel import SERIAL, Executor
from hingebox.progress import Progress
from hingebox.training.thresholds import (
    FALLBACK_FLOOR,
    Goal,
    choose_floor,
    choose_threshold,
    fallback_threshold,
    threshold_for,
)
from hingebox.training.usable import object_counts
from hingebox.training.validation import Choice

_SELF_TEST_IMAGES, _LEAST_TESTED = 8, 3
_POOR_AP = 0.7


def class_outcome(
    searched: Choice | None, choice: Choice | None, objects: int, goal: Goal, partial: bool | None
) -> dict[str, Any]:
    """The floor applies to the scores as ``searched``, and the threshold to ``choice``'s, which context has changed.

    ``objects`` were trained on; ``goal`` and ``partial`` are what the user stated.
    """
    outcome: dict[str, Any] = {"setting": dict(choice.setting) if choice else {}, "held_out_objects": 0}
    chosen, floor = fallback_threshold(objects), FALLBACK_FLOOR
    if searched and choice and choice.matches.objects:
        share = labelled_share(choice.matches, partial)
        chosen = max(choose_threshold(choice.matches, share), -np.inf if choice.saw_background else chosen)
        if goal.rate is not None:
            chosen, outcome[goal.measure] = threshold_for(goal, choice.matches, share)
        floor = choose_floor(searched.matches, chosen, searched.images)
        outcome |= {
            "held_out_objects": choice.matches.objects,
            "ap50": average_precision(choice.matches),
            "labelled_share": share,
        }
    chosen = chosen if goal.threshold is None else float(goal.threshold)
    return outcome | {"threshold": chosen, "floor": min(floor, chosen)}


def summary(name: str, outcome: dict[str, Any], overlap: float) -> str:
    words = [_phrase(key, value) for key, value in outcome["setting"].items()]
    words += [f"threshold {outcome['threshold']:.2f}", f"suppression above IoU {overlap:.2f}"]
    text = f"{name}: {', '.join(words)}; "
    if not outcome["held_out_objects"]:
        return text + "not validated, so the fallback settings stand"
    text += f"AP50 {outcome['ap50']:.3f} on {outcome['held_out_objects']} held-out objects"
    text += "".join(f", {key} {outcome[key]:.3f}" for key in ("precision", "recall") if key in outcome)
    if outcome["labelled_share"] < 1:
        text += (
            f"\n{name}: only about {outcome['labelled_share']:.0%} of the objects seem to be labelled, "
            "so the threshold allows for the rest and that AP50 understates; --no-partial-labels says that all are"
        )
    return text


def warn_if_goal_in_doubt(goal: Goal, outcomes: Mapping[str, Mapping[str, Any]]) -> None:
    if goal.rate is None:
        return
    wish = f"{goal.measure} {goal.rate:g}"
    rates = {name: each[goal.measure] for name, each in outcomes.items() if goal.measure in each}
    if unseen := [name for name in outcomes if name not in rates]:
        warn(f"With no held-out objects, the threshold is not set for {wish}: {some_of(unseen)}")
    if short := [f"{name} ({rate:.2f})" for name, rate in rates.items() if rate < goal.rate]:
        warn(f"No threshold gives {wish} on held-out images, so the nearest is used: {some_of(short)}")
    # With fewer objects, a single mistake is more than the goal allows.
    least = round(1 / max(1 - goal.rate, 0.01))
    counts = {name: outcomes[name]["held_out_objects"] for name in rates}
    if few := [f"{name} ({count})" for name, count in counts.items() if count < least]:
        warn(f"Fewer than {least} held-out objects cannot promise {wish} on new images: {some_of(few)}")


def _phrase(key: str, value: Any) -> str:
    if isinstance(value, bool):
        return key if value else f"no {key}"
    return f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"


def validated_well(outcomes: Mapping[str, Mapping[str, Any]]) -> bool:
    """Then the model plainly sees its objects, and need not be tried on its training images."""
    return bool(np.mean([outcome.get("ap50", 0) for outcome in outcomes.values()]) >= _POOR_AP)


def suggest_network(outcomes: Mapping[str, Mapping[str, Any]], progress: Progress) -> None:
    measured = [outcome["ap50"] for outcome in outcomes.values() if "ap50" in outcome]
    if measured and np.mean(measured) < _POOR_AP:
        progress.note(
            f"Held-out AP50 is only {np.mean(measured):.2f}. For objects that vary in pose or look, pretrained "
            'features do far better: pip install "hingebox[deep]", and train with --features dinov2'
        )


def warn_if_blind(detector: Detector, data: Dataset, executor: Executor) -> None:
    """Try the detector on a few of its own training images."""
    showing = np.flatnonzero([(~boxes.difficult).any() for boxes in data.boxes])
    sample = data[showing[:: -(-len(showing) // _SELF_TEST_IMAGES)]]
    model, thresholds = detector.model, np.array([detector.thresholds[name] for name in detector.classes])

    def detect(index: int) -> Boxes:
        pixels, border = as_trained(sample, index)
        found = model.search(pixels, thresholds, model.size_ranges, SERIAL)
        return suppress(found, model.classes, detector.suppression).shifted(-border, -border)

    matcher = Matcher(list(executor.map(detect, range(len(sample)))), sample.boxes)
    counts = {name: (counts_at(m := matcher.voc(name), -np.inf)[0], m.objects) for name in detector.classes}
    # Of a class that the sample barely shows, a miss says nothing; and one more hit may be chance.
    telling = dict(zip(data.classes, np.minimum(object_counts(data).sum(axis=0), _LEAST_TESTED), strict=True))
    if blind := [
        f"{name} ({found} of {total})"
        for name, (found, total) in counts.items()
        if (not found or found + 1 < 0.3 * total) and total >= telling[name]
    ]:
        warn(
            f"The model finds few of its own training objects: {some_of(blind)}. Check that the boxes lie on the "
            "objects (`hingebox check`), and that the objects of a class look alike."
        )
