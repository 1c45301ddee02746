"""The course of a training run: trials on each fold, the final fit, and context, each while time lasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Boxes
from hingebox.data.dataset import Dataset
from hingebox.detector.context import ABSENT_SCORE, Context
from hingebox.methods.model import Learner, Model
from hingebox.methods.pace import Pace
from hingebox.parallel import Executor
from hingebox.progress import Progress
from hingebox.search.suppression import Suppression
from hingebox.training.context_fit import fit_context
from hingebox.training.folds import Split
from hingebox.training.validation import Choice, Validation, detect_as_trained

_SHARE_FOR_FOLDS = 0.7
"""Of the time limit: no further fold starts unless it would end within this."""
_LEAST_VALIDATED = 8
"""Images, whatever the time."""


@dataclass(frozen=True)
class Course:
    data: Dataset
    suppression: Suppression
    executor: Executor
    progress: Progress
    pace: Pace

    @property
    def _validation(self) -> Validation:
        return self.pace.keep("validation", Validation)

    def fit(
        self, learner: Learner, splits: Sequence[Split], context: bool
    ) -> tuple[Model, dict[str, Choice]]:
        validation, pace = self._validation, self.pace
        remaining, seconds = splits[validation.folds :], 0.0
        learner.expect([images for images, _ in remaining or splits[-1:]])
        self.progress.expect(sum(len(held_out) for _, held_out in remaining) + context * len(self.data))
        for images, held_out in remaining:
            began = pace.elapsed
            if (seconds and pace.out_of_time(_SHARE_FOR_FOLDS, seconds)) or not (
                trials := learner.trials(images)
            ):
                break
            for done, _ in enumerate(validation.adding(trials, held_out, self.suppression, self.executor), 1):
                self.progress.advance("Validating")
                pace.rest()
                if _LEAST_VALIDATED <= done < len(held_out) and pace.out_of_time():
                    break
            if pace.cut_short:
                break
            seconds = pace.elapsed - began
        choices = validation.choose(self.data.classes)
        return learner.finish({name: choice.setting for name, choice in choices.items()} or None), choices

    def context(self, model: Model, choices: dict[str, Choice]) -> tuple[Context | None, dict[str, Choice]]:
        """Learned from the model's detections in the training images, and the held-out matches under it."""
        # A fixed random order, so that the images that a time limit leaves room for are a fair sample.
        data = self.data[np.random.default_rng(0).permutation(len(self.data))]
        found: list[Boxes] = self.pace.keep("context", list)
        rest, quick = data[len(found) :], model.quicker(True, None) if hasattr(model, "quicker") else model
        for (boxes,) in detect_as_trained([quick], self.suppression, ABSENT_SCORE, rest, self.executor):
            found.append(boxes)
            self.progress.advance("Learning context")
            self.pace.rest()
            if len(found) < len(data) and self.pace.out_of_time():
                break
        context = fit_context(found, data)
        if not context.weights.any():
            self.progress.note("There are too few right and wrong detections to learn context from.")
            return None, choices
        return context, self._validation.rescored(choices, context) if choices else choices
