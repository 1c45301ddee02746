"""From a fitted model and its held-out detections to a detector: context, thresholds and confidence."""

from collections.abc import Mapping
from typing import Any

from hingebox.data.dataset import Dataset
from hingebox.detector.detector import Detector
from hingebox.methods.model import Model
from hingebox.progress import Progress
from hingebox.training.confidence import fit_calibration
from hingebox.training.outcome import class_outcome, summary, warn_if_goal_in_doubt
from hingebox.training.thresholds import Goal
from hingebox.training.usable import object_counts
from hingebox.training.validation import Choice, Validation


def assemble(
    model: Model,
    data: Dataset,
    validation: Validation,
    choices: Mapping[str, Choice],
    record: Mapping[str, Any],
    *,
    goal: Goal,
    context: bool,
    partial: bool | None,
    progress: Progress,
) -> Detector:
    """``record`` is what the model file says of the run, to which each class's outcome is added."""
    suppression = validation.rules[validation.rule]
    if validation.rule:
        progress.note("Classes may share a box, as held-out images score better so; --exclusive forbids it.")
    rescoring, rescored = validation.context(choices) if context else (None, choices)
    if context and not rescoring:
        progress.note("The held-out images show too few right and wrong detections to learn context from.")
    outcomes, thresholds, floors = {}, {}, {}
    for label, (name, objects) in enumerate(
        zip(data.classes, object_counts(data).sum(axis=0).tolist(), strict=True)
    ):
        outcome = outcomes[name] = class_outcome(
            choices.get(name), rescored.get(name), objects, goal, partial
        )
        progress.note(summary(name, outcome, suppression.overlap[label, label]))
        thresholds[name], floors[name] = outcome.pop("threshold"), outcome.pop("floor")
    warn_if_goal_in_doubt(goal, outcomes)
    calibration = fit_calibration(
        {name: choice.matches for name, choice in rescored.items() if choice.saw_background}, data.classes
    )
    return Detector(
        model,
        thresholds,
        floors,
        suppression,
        data.intensity,
        {**record, "classes": outcomes},
        calibration,
        rescoring,
    ).learn_cascade(data.images)
