"""Scoring each trial setting on held-out images, and choosing one for each class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from hingebox.boxes import Boxes
from hingebox.data.crops import as_trained, crop_border
from hingebox.data.dataset import Dataset
from hingebox.detector.context import Context
from hingebox.detector.detector import suppress
from hingebox.evaluation.matching import Matcher, Matches
from hingebox.evaluation.precision import average_precision, precision_recall
from hingebox.methods.model import Model, Setting, Trial
from hingebox.parallel import SERIAL, Executor
from hingebox.search.suppression import Suppression
from hingebox.training.context_fit import fit_context
from hingebox.training.folds import ENOUGH_IMAGES
from hingebox.training.thresholds import LOWEST_FLOOR

_RULE_MARGINS = (0.01, 0.0)
"""In mean AP and mean F1."""
_OBJECTS_AN_IMAGE = 10
"""The objects of one image fare alike, so more than these are no further evidence for a setting."""
_OVERLAPS = (0.5, 0.6, 0.7)
"""Averaging AP over these breaks ties towards tighter boxes, and is less noisy than AP50 alone."""


@dataclass(frozen=True)
class Choice:
    setting: Setting
    matches: Matches
    images: int
    saw_background: bool


def _detect(models: Sequence[Model], rules: Sequence[Suppression], image: Dataset) -> list[list[Boxes]]:
    """``[model][rule]``."""
    pixels, border = as_trained(image, 0)
    found = []
    for model in models:
        candidates = model.search(
            pixels, np.full(len(model.classes), LOWEST_FLOOR), model.size_ranges, SERIAL
        )
        plain = candidates.replace(parts=None, extras=None)
        found.append([suppress(plain, model.classes, rule).shifted(-border, -border) for rule in rules])
    return found


@dataclass
class Validation:
    """Held-out detections, pooled over folds."""

    classes: Sequence[str]
    rules: Sequence[Suppression]
    """To choose among; the first is the fallback."""
    rule: int = 0
    """The one chosen."""
    folds: int = 0
    """How many are done."""
    _truth: list[Boxes] = field(default_factory=list)
    _sizes: list[list[int]] = field(default_factory=list)
    _found: list[list[list[Boxes]]] = field(default_factory=list)
    """``[image][trial][rule]``. Past `ENOUGH_IMAGES` there is only the first trial."""
    _settings: Sequence[Mapping[str, Setting]] = ()
    _in_fold: int = 0
    """Images done."""

    def adding(self, trials: Sequence[Trial], held_out: Dataset, executor: Executor) -> Iterator[None]:
        """Detect in those of a fold's images that are not done yet, and pause after each."""
        self._settings, models = [trial.settings for trial in trials], [trial.model for trial in trials]
        rest, room = held_out[self._in_fold :], max(ENOUGH_IMAGES - len(self._found), 0)
        for tried, data in ((models, rest[:room]), (models[:1], rest[room:])):
            results = executor.map(partial(_detect, tried, self.rules), (data[[k]] for k in range(len(data))))
            for size, boxes, found in zip(data.sizes.tolist(), data.boxes, results, strict=True):
                self._found.append(found)
                self._truth.append(boxes)
                self._sizes.append(size)
                self._in_fold += 1
                yield
        self.folds, self._in_fold = self.folds + 1, 0

    def forget_other_settings(self) -> None:
        self._settings = self._settings[:1]

    def choose_rule(self) -> None:
        """The first, unless another is clearly better by AP and no worse at the best threshold."""
        if not self._found or len(self.rules) == 1:
            return
        merits = []
        for rule in range(len(self.rules)):
            matcher = self._matcher(0, rule)
            matches = [each for name in self.classes if (each := matcher.voc(name)).objects]
            merits.append(
                np.sum([(average_precision(m), _best_f1(m)) for m in matches], axis=0) / max(len(matches), 1)
            )
        self.rule = next((k for k, each in enumerate(merits) if np.all(each >= merits[0] + _RULE_MARGINS)), 0)

    def choose(self) -> dict[str, Choice]:
        """The first setting, unless another beats it by more than chance would on so few objects."""
        if not self._found:
            return {}
        matchers = [self._matcher(trial, self.rule, ENOUGH_IMAGES) for trial in range(len(self._settings))]
        # Crops show nothing of false alarms.
        saw_background = not all(
            crop_border(boxes.xyxy, *size) for boxes, size in zip(self._truth, self._sizes, strict=True)
        )
        choices, whole = {}, matchers[0] if len(self._found) <= ENOUGH_IMAGES else self._matcher(0, self.rule)
        for name in self.classes:
            matches = [[matcher.voc(name, overlap) for overlap in _OVERLAPS] for matcher in matchers]
            merit = np.nan_to_num([np.mean([average_precision(each) for each in trial]) for trial in matches])
            evidence = np.minimum(matchers[0].objects_by_image(name), _OBJECTS_AN_IMAGE).sum()
            merit[0] += 0.15 / np.sqrt(max(evidence, 1))
            best = int(merit.argmax())
            seen = (
                (matches[best][0], min(len(self._truth), ENOUGH_IMAGES))
                if best
                else (whole.voc(name), len(self._truth))
            )
            choices[name] = Choice(self._settings[best][name], *seen, saw_background)
        return choices

    def context(self, choices: Mapping[str, Choice]) -> tuple[Context | None, dict[str, Choice]]:
        """Context learned from the held-out detections, and the same choices matched on the scores that it gives."""
        classes, rule = self.classes, self.rule
        context = fit_context([each[0][rule] for each in self._found], self._truth, self._sizes, classes)
        if context is None:
            return None, dict(choices)
        trials = [[each[name] for each in self._settings].index(choices[name].setting) for name in classes]
        count, found = min(choice.images for choice in choices.values()), []
        for by_trial, (width, height) in zip(self._found[:count], self._sizes, strict=False):
            pairs = zip((by_trial[trial][rule] for trial in trials), classes, strict=True)
            chosen = Boxes.concatenate([boxes[boxes.label == name] for boxes, name in pairs])
            found.append(context.rescored(chosen, classes, width, height))
        matcher = Matcher(found, self._truth[:count])
        return context, {
            name: replace(each, matches=matcher.voc(name), images=count) for name, each in choices.items()
        }

    def _matcher(self, trial: int, rule: int, count: int | None = None) -> Matcher:
        return Matcher([each[trial][rule] for each in self._found[:count]], self._truth[:count])


def _best_f1(matches: Matches) -> float:
    _, precision, recall = precision_recall(matches)
    return float((2 * precision * recall / np.maximum(precision + recall, 1e-9)).max(initial=0))
