"""Scoring each trial setting on held-out images, and choosing one for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hingebox.boxes import Array, Boxes
from hingebox.data.crops import as_trained, crop_border
from hingebox.data.dataset import Dataset
from hingebox.detector.detector import suppress
from hingebox.evaluation.matching import Matcher, Matches
from hingebox.evaluation.precision import average_precision
from hingebox.methods.model import Model, Setting, Trial
from hingebox.parallel import SERIAL, Executor
from hingebox.progress import Progress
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


@dataclass
class Validation:
    """Held-out detections, pooled over folds."""

    suppression: Suppression
    executor: Executor
    progress: Progress
    truth: list[Boxes] = field(default_factory=list)
    saw_background: bool = False
    """False while every image was a crop, which shows nothing of false alarms."""
    _found: list[list[Boxes]] = field(default_factory=list)
    """``[image][trial]``."""
    _trials: Sequence[Trial] = ()

    def add(self, trials: Sequence[Trial], held_out: Dataset) -> None:
        def search(model: Model, pixels: Array) -> Boxes:
            candidates = model.search(
                pixels, np.full(len(model.classes), LOWEST_FLOOR), model.size_ranges, SERIAL
            )
            return suppress(candidates.replace(parts=None, extras=None), model.classes, self.suppression)

        def detect(image: int) -> list[Boxes]:
            pixels, border = as_trained(held_out, image)
            return [search(trial.model, pixels).shifted(-border, -border) for trial in trials]

        for found in self.executor.map(detect, range(len(held_out))):
            self._found.append(found)
            self.progress.advance("Validating")
        self.truth += held_out.boxes
        self.saw_background |= not all(
            crop_border(b.xyxy, *size) for b, size in zip(held_out.boxes, held_out.sizes, strict=True)
        )
        self._trials = trials

    def choose(self, classes: Sequence[str]) -> dict[str, Choice]:
        """The first setting, unless another beats it by more than chance would on so few objects."""
        matchers = [Matcher(found, self.truth) for found in zip(*self._found, strict=True)]
        choices = {}
        for name in classes:
            matches = [[matcher.voc(name, overlap) for overlap in _OVERLAPS] for matcher in matchers]
            merit = np.nan_to_num([np.mean([average_precision(each) for each in trial]) for trial in matches])
            merit[0] += 0.15 / np.sqrt(max(matches[0][0].objects, 1))
            best = int(merit.argmax())
            choices[name] = Choice(
                self._trials[best].settings[name], matches[best][0], len(self.truth), self.saw_background
            )
        return choices
