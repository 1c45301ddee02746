"""The learner of the star methods: it follows a run's steps while time lasts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice

import numpy as np

from hingebox.cluster import local_threads
from hingebox.data.dataset import Dataset
from hingebox.data.problems import some_of
from hingebox.errors import HingeboxError, warn
from hingebox.features.network.backbone import Backbone
from hingebox.methods.model import Setting, Trial
from hingebox.methods.network import learn_network_features
from hingebox.methods.pace import Pace
from hingebox.methods.star.fit import Fit, Tools
from hingebox.methods.star.hinge import HingeObjective
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.objective import Objective
from hingebox.methods.star.options import RigidOptions
from hingebox.methods.star.plan import Plan
from hingebox.methods.star.run import Run, Step
from hingebox.methods.star.schedule import LARGE_SET, finishing_round
from hingebox.methods.star.structured import StructuredObjective
from hingebox.methods.star.template import COLOUR_WEIGHT, Template
from hingebox.methods.star.view_reader import ViewReader
from hingebox.methods.star.views import View
from hingebox.parallel import Executor
from hingebox.progress import Progress

_C_STEP = 4
_OTHER_COLOUR_WEIGHTS = (20, 0)
_SHARE_FOR_EXAMPLES, _SHARE_FOR_IMAGES, _SHARE_FOR_CELLS = 0.6, 0.125, 0.25
"""Of the memory."""
_SHARE_BEFORE_VALIDATION = 0.8
"""Of the time limit."""


@dataclass
class _Kept:
    run: Run | None = None
    earlier: StarModel | None = None
    """The model of an earlier, whole fold."""


class StarLearner:
    def __init__(
        self,
        data: Dataset,
        options: RigidOptions,
        seed: int,
        executor: Executor,
        progress: Progress,
        memory: int,
        pace: Pace,
        network: Backbone | None = None,
    ) -> None:
        self._data, self._options, self._seed = data, options, seed
        self._progress, self._pace, self._memory = progress, pace, memory
        self._network = None
        if network:
            self._network = pace.lend("network", learn_network_features(network, data, seed, executor))
            self._network.remember(int(memory * _SHARE_FOR_CELLS))
        self._plan = pace.lend("plan", Plan(data, options, seed, self._network))
        reader = ViewReader(data, self._plan.blank.spec, int(memory * _SHARE_FOR_IMAGES))
        self._tools = pace.lend(
            "tools", Tools(self._objective, reader, executor, local_threads(executor), self._advance)
        )
        self._kept, self._activity = pace.keep("star", _Kept), ""
        self._unfinished: StarModel | None = None
        """The best model, if time ran out during the trials."""
        for label in range(len(data.classes)):
            progress.note(self._plan.describe(label))

    def expect(self, folds: Sequence[Sequence[int]]) -> None:
        everything, counts = len(self._plan.views), [len(self._views_of(images)) for images in folds]
        for count in counts or [everything]:
            self._progress.expect(
                sum(sum(rounds) + len(rounds) * count for rounds in self._plan.rounds(count))
                + count * any(self._plan.copies)
            )
        if folds:
            last_round, unseen = self._plan.rounds(everything)[-1][-1], everything - counts[-1]
            self._progress.expect(
                everything + unseen * any(self._plan.copies) + finishing_round(last_round, unseen)
            )

    def trials(self, images: Sequence[int]) -> list[Trial]:
        run, settings = self._run_on(images), self._settings()
        best = self._follow(run, chain(run.training(), run.trying(settings)), _SHARE_BEFORE_VALIDATION)
        if best is None:
            self._kept.earlier = run.best
            trials = run.trials
        else:
            self._unfinished = self._kept.earlier or best
            trials = [] if self._kept.earlier else [(settings[0], best)]
        return [Trial(each, replace(model, most_hits=self._plan.most_hits)) for each, model in trials]

    def finish(self, settings: Mapping[str, Setting] | None) -> StarModel:
        model = self._finished(settings)
        self._kept.run = None  # what follows needs the caches' memory
        if self._network:
            self._network.remember(None)
        return model

    def _finished(self, settings: Mapping[str, Setting] | None) -> StarModel:
        if self._unfinished:
            return self._unfinished
        run = self._kept.run
        if run is None or settings is None:
            run = self._run_on(range(len(self._data)))
            steps = run.training()
        else:
            seen = {self._plan.views[number].image for number in run.first_views}
            unseen = self._views_of(sorted(set(range(len(self._data))) - seen))
            steps = chain(run.training(), run.trying(self._settings()), run.finishing(settings, unseen))
        best = self._follow(run, chain(steps, run.polishing()), 1.0)
        self._name_unfitted(run.fit.unfitted)
        return best or run.fit.model()

    def _run_on(self, images: Sequence[int]) -> Run:
        views, kept = self._views_of(images), self._kept
        if kept.run is None or kept.run.first_views != [view.number for view in views]:
            kept.run = None  # frees the previous fold's caches first
            kept.run = Run(
                self._plan, Fit(self._plan.blank, self._plan.templates, self._tools, self._seed), views
            )
        return kept.run

    def _follow(self, run: Run, steps: Iterable[Step], share: float) -> StarModel | None:
        """Do the steps that are not done yet. If this share of the time runs out first, return the best model."""
        for step in islice(steps, run.done, None):
            self._activity = step.activity
            step.work()
            run.done += 1
            self._pace.save_point()
            if (step.sound or run.best) and self._pace.out_of_time(share):
                return run.fit.model() if step.sound else run.best
        return None

    def _settings(self) -> list[dict[str, Setting]]:
        colour = COLOUR_WEIGHT * self._plan.blank.spec.features.colour
        choices = [(1.0, colour)]
        # A large set's cache holds only what is hard under the first setting, so another would just fit it badly.
        if len(self._plan.views) <= LARGE_SET:
            choices += [(factor, colour) for factor in (1 / _C_STEP, _C_STEP) if self._options.C is None]
            choices += [
                (1.0, weight) for weight in _OTHER_COLOUR_WEIGHTS if colour and not self._options.colour
            ]
        return [
            {
                name: {"C": factor * self._plan.first_c(label), "colour weight": weight}
                for label, name in enumerate(self._data.classes)
            }
            for factor, weight in choices
        ]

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
        capacity = int(self._memory * _SHARE_FOR_EXAMPLES * self._plan.share_of_examples(label))
        if options.structured:
            return StructuredObjective(template, cost, capacity, self._seed, options.rescaling, options.loss)
        return HingeObjective(template, cost, capacity, self._seed, self._plan.negative_overlap(label))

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
