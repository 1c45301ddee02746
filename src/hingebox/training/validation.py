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
from hingebox.evaluation.precision import average_precision
from hingebox.methods.model import Model, Setting, Trial
from hingebox.parallel import SERIAL, Executor
from hingebox.search.suppression import Suppression
from hingebox.training.thresholds import LOWEST_FLOOR

_OVERLAPS = (0.5, 0.6, 0.7)
"""Averaging AP over these breaks ties towards tighter boxes, and is less noisy than AP50 alone."""


@dataclass(frozen=True)
class Choice:
    setting: Setting
    matches: Matches
    images: int
    saw_background: bool


def detect_as_trained(
    models: Sequence[Model], rule: Suppression, floor: float, data: Dataset, executor: Executor
) -> Iterator[list[Boxes]]:
    """For each image, each model's detections above ``floor``."""
    return executor.map(partial(_detect, models, rule, floor), (data[[row]] for row in range(len(data))))


def _detect(models: Sequence[Model], rule: Suppression, floor: float, image: Dataset) -> list[Boxes]:
    pixels, border = as_trained(image, 0)
    found = []
    for model in models:
        candidates = model.search(pixels, np.full(len(model.classes), floor), model.size_ranges, SERIAL)
        kept = suppress(candidates.replace(parts=None, extras=None), model.classes, rule)
        found.append(kept.shifted(-border, -border))
    return found


@dataclass
class Validation:
    """Held-out detections, pooled over folds."""

    folds: int = 0
    """How many are done."""
    _truth: list[Boxes] = field(default_factory=list)
    _sizes: list[list[int]] = field(default_factory=list)
    _found: list[list[Boxes]] = field(default_factory=list)
    """``[image][trial]``."""
    _settings: Sequence[Mapping[str, Setting]] = ()
    _in_fold: int = 0
    """Images done."""

    def adding(
        self, trials: Sequence[Trial], held_out: Dataset, rule: Suppression, executor: Executor
    ) -> Iterator[None]:
        """Detect in those of a fold's images that are not done yet, and pause after each."""
        rest, self._settings = held_out[self._in_fold :], [trial.settings for trial in trials]
        results = detect_as_trained([trial.model for trial in trials], rule, LOWEST_FLOOR, rest, executor)
        for size, boxes, found in zip(rest.sizes.tolist(), rest.boxes, results, strict=True):
            self._found.append(found)
            self._truth.append(boxes)
            self._sizes.append(size)
            self._in_fold += 1
            yield
        self.folds, self._in_fold = self.folds + 1, 0

    def choose(self, classes: Sequence[str]) -> dict[str, Choice]:
        """The first setting, unless another beats it by more than chance would on so few objects."""
        matchers = [Matcher(found, self._truth) for found in zip(*self._found, strict=True)]
        # Crops show nothing of false alarms.
        saw_background = not all(
            crop_border(boxes.xyxy, *size) for boxes, size in zip(self._truth, self._sizes, strict=True)
        )
        choices = {}
        for name in classes if matchers else ():
            matches = [[matcher.voc(name, overlap) for overlap in _OVERLAPS] for matcher in matchers]
            merit = np.nan_to_num([np.mean([average_precision(each) for each in trial]) for trial in matches])
            merit[0] += 0.15 / np.sqrt(max(matches[0][0].objects, 1))
            best = int(merit.argmax())
            choices[name] = Choice(
                self._settings[best][name], matches[best][0], len(self._truth), saw_background
            )
        return choices

    def rescored(self, choices: Mapping[str, Choice], context: Context) -> dict[str, Choice]:
        """The same choices, matched on the scores that ``context`` gives."""
        classes, found = list(choices), []
        trials = [[each[name] for each in self._settings].index(choices[name].setting) for name in classes]
        for by_trial, (width, height) in zip(self._found, self._sizes, strict=True):
            chosen = [by_trial[k][by_trial[k].label == name] for k, name in zip(trials, classes, strict=True)]
            found.append(context.rescored(Boxes.concatenate(chosen), classes, width, height))
        matcher = Matcher(found, self._truth)
        return {name: replace(choice, matches=matcher.voc(name)) for name, choice in choices.items()}
