"""The trials of a training run, fold by fold, while time lasts."""

from collections.abc import Sequence

from hingebox.methods.model import Learner
from hingebox.methods.pace import LEAST_IMAGES, Pace
from hingebox.parallel import Executor
from hingebox.progress import Progress
from hingebox.training.folds import Split
from hingebox.training.validation import Validation

_SHARE_FOR_FOLDS = 0.7
"""Of the time limit: no further fold starts unless it would end within this."""


def run_trials(
    learner: Learner,
    splits: Sequence[Split],
    validation: Validation,
    executor: Executor,
    progress: Progress,
    pace: Pace,
) -> None:
    """Add to ``validation`` the folds that it lacks."""
    remaining, seconds = splits[validation.folds :], 0.0
    learner.expect([images for images, _ in remaining or splits[-1:]])
    progress.expect(sum(len(held_out) for _, held_out in remaining))
    for images, held_out in remaining:
        began = pace.elapsed
        if seconds and pace.out_of_time(_SHARE_FOR_FOLDS, seconds):
            return
        if not (trials := learner.trials(images)):
            validation.forget_other_settings()  # no time is left to fit any but the fallback
            return
        for done, _ in enumerate(validation.adding(trials, held_out, executor), 1):
            progress.advance("Validating")
            pace.save_point()
            if LEAST_IMAGES <= done < len(held_out) and pace.out_of_time():
                return
        if pace.cut_short:
            return
        seconds = pace.elapsed - began
