"""The training schedule of the star methods: roots, then parts, each by CCCP around mining."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, islice

import numpy as np

from hingebox.data.dataset import Dataset
from hingebox.data.problems import some_of
from hingebox.errors import HingeboxError, warn
from hingebox.methods.model import Setting, Trial
from hingebox.methods.star.fit import Fit
from hingebox.methods.star.hinge import HingeObjective
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.objective import Objective
from hingebox.methods.star.options import RigidOptions
from hingebox.methods.star.plan import Plan
from hingebox.methods.star.structured import StructuredObjective
from hingebox.methods.star.template import COLOUR_WEIGHT, Template
from hingebox.methods.star.unlabelled import shielded
from hingebox.methods.star.view_reader import ViewReader
from hingebox.methods.star.views import View
from hingebox.parallel import Executor
from hingebox.progress import Progress
from hingebox.svm.mining import cccp

_ROOT_ROUNDS, _PART_ROUNDS = 3, 3
_VIEWS_PER_ROUND = 48
_C_STEP = 4
_OTHER_COLOUR_WEIGHTS = (20, 0)
_FINAL_TOLERANCE = 0.01


@dataclass
class _Run:
    fit: Fit
    views: list[View]
    partial: dict[int, bool | None]
    """Classes that are (True) or may be (None) only partly labelled."""


class StarLearner:
    def __init__(
        self,
        data: Dataset,
        options: RigidOptions,
        seed: int,
        executor: Executor,
        progress: Progress,
        memory: int,
    ) -> None:
        self._data, self._options, self._seed = data, options, seed
        self._executor, self._progress = executor, progress
        self._plan = Plan(data, options, seed)
        self._reader = ViewReader(data, self._plan.blank.spec, memory // 8)
        self._capacity = memory // 4 // len(data.classes)
        self._activity = ""
        self._last: _Run | None = None
        for label in range(len(data.classes)):
            progress.note(self._plan.describe(label))

    def expect(self, folds: Sequence[Sequence[int]]) -> None:
        everything = len(self._plan.views)
        for count in [len(self._views_of(images)) for images in folds] or [everything]:
            self._progress.expect(sum(sum(rounds) + len(rounds) * count for rounds in self._rounds(count)))
        if folds:
            self._progress.expect(everything + self._rounds(everything)[-1][-1])

    def trials(self, images: Sequence[int]) -> list[Trial]:
        self._last = None  # frees the previous fold's caches
        self._last = run = self._train(images)
        colour = COLOUR_WEIGHT * (self._options.colour is not False)
        choices = [(1.0, colour)]
        choices += [(factor, colour) for factor in (1 / _C_STEP, _C_STEP) if self._options.C is None]
        choices += [(1.0, weight) for weight in _OTHER_COLOUR_WEIGHTS if self._options.colour is None]
        trials = []
        for factor, weight in choices:
            settings = {
                name: {"C": factor * self._plan.first_c(label), "colour weight": weight}
                for label, name in enumerate(self._data.classes)
            }
            self._apply(run.fit, settings)
            trials.append(Trial(settings, run.fit.model()))
        return trials

    def finish(self, settings: Mapping[str, Setting] | None) -> StarModel:
        everything, run, self._last = range(len(self._data)), self._last, None
        if run is None or settings is None:
            run = self._train(everything)
        else:
            self._activity = "Training on all images"
            self._apply(run.fit, settings)
            seen, run.views = (
                run.views,
                self._views_of(sorted(set(everything) - {view.image for view in run.views})),
            )
            self._shield(run, last_look=True, reweigh=False)
            views = run.views + seen
            run.fit.relabel(views, self._plan.enough_overlap)
            run.fit.mine(list(islice(cycle(views), self._rounds(len(views))[-1][-1])))
        run.fit.solve(_FINAL_TOLERANCE)
        self._name_unfitted(run.fit.unfitted)
        return run.fit.model()

    def _train(self, images: Sequence[int]) -> _Run:
        plan = self._plan
        fit = Fit(
            plan.blank,
            plan.templates,
            self._objective,
            self._reader,
            self._executor,
            self._seed,
            self._advance,
        )
        run = _Run(
            fit, self._views_of(images), dict.fromkeys(plan.perhaps_partial, self._options.partial_labels)
        )
        queue = cycle(range(len(run.views)))

        def stage(rounds: list[int], warped: bool) -> None:
            def impute(number: int) -> None:
                if warped and not number:
                    fit.start(run.views)
                else:
                    fit.relabel(run.views, plan.enough_overlap)

            def solve(number: int) -> float:
                # Crowded classes are looked at before hard negatives can mislead them, and once more after,
                # since the first template may be too weak to tell.
                if warped and number in (1, 2) and run.partial:
                    fit.solve()
                    self._shield(run, last_look=number == 2)
                wary = list(run.partial) if warped and not number else []
                return fit.mine([run.views[k] for k in islice(queue, rounds[number])], wary=wary)

            # Rounds mine different views, so their objectives cannot say when to stop.
            cccp(impute, solve, len(rounds), -math.inf)

        stages = self._rounds(len(run.views))
        self._activity = "Training roots"
        stage(stages[0], warped=True)
        if plan.parts:
            self._activity = "Training parts"
            fit.grow_parts(plan.parts.parts)
            stage(stages[1], warped=False)
        return run

    def _rounds(self, count: int) -> list[list[int]]:
        """For the root stage and then the parts', how many views each round mines."""
        turns = 2 if self._options.rotations else 1
        some = turns * min(max(_VIEWS_PER_ROUND, count // 8), 6 * count)
        last = max(some, turns * count)
        if self._plan.parts:
            return [[some] * _ROOT_ROUNDS, [some] * (_PART_ROUNDS - 1) + [last]]
        return [[some] * _ROOT_ROUNDS + [last]]

    def _advance(self) -> None:
        self._progress.advance(self._activity)

    def _views_of(self, images: Sequence[int]) -> list[View]:
        wanted = set(images)
        views = [view for view in self._plan.views if view.image in wanted]
        # Tiles stay in short runs, so that a large image is not decoded again for each.
        runs = [
            list(run) for _, run in groupby(views, lambda v: (v.image, v.number // (8 if v.is_tile else 1)))
        ]
        return [
            view for index in np.random.default_rng(self._seed).permutation(len(runs)) for view in runs[index]
        ]

    def _objective(self, template: Template) -> Objective:
        options, label = self._options, template.label
        cost = self._plan.first_c(label) / self._plan.shares_of_c(label)
        if options.structured:
            return StructuredObjective(
                template, cost, self._capacity, self._seed, options.rescaling, options.loss
            )
        return HingeObjective(template, cost, self._capacity, self._seed)

    def _apply(self, fit: Fit, settings: Mapping[str, Setting]) -> None:
        for label, objective in enumerate(fit.objectives):
            setting = settings[self._data.classes[label]]
            objective.set_cost(setting["C"] / self._plan.shares_of_c(label))
            objective.working_set.set_layout(objective.template.weighted_layout(setting["colour weight"]))
        fit.solve(_FINAL_TOLERANCE)

    def _shield(self, run: _Run, last_look: bool, reweigh: bool = True) -> None:
        """Shield likely unlabelled objects. After the last look, ``partial`` holds only classes that have some."""
        if not run.partial:
            return
        views, certain = (
            [self._plan.views[view.number] for view in run.views],
            bool(self._options.partial_labels),
        )
        found = run.fit.survey(views, list(run.partial))
        run.views, shares = shielded(views, found, self._data.classes, run.partial, certain)
        for label, share in shares.items():
            objective = run.fit.objectives[label]
            # Weighing objects anew in the final fit would move the scores away from the validated threshold.
            if reweigh:
                objective.labelled_share = share
            if last_look and not run.partial[label]:
                objective.forget_background()
        run.partial = ({} if last_look else run.partial) | dict.fromkeys(shares, True)

    def _name_unfitted(self, keys: set[int]) -> None:
        objects, names = self._plan.objects, self._data.names
        unfitted = objects[np.isin(objects["key"], list(keys))]
        if len(unfitted) == objects["target"].sum():
            raise HingeboxError(
                "no template fits any labelled box; leave min_size and max_size out, or widen them"
            )
        if boxes := [
            f"{names[each['image']]} {each['box'].round().astype(int).tolist()}" for each in unfitted
        ]:
            warn(
                f"Set aside {len(boxes)} boxes that no template fits, for their shape or size: {some_of(boxes)}"
            )
