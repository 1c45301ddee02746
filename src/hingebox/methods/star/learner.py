"""The training schedule of the star methods: roots, then parts, each by CCCP around mining."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from hingebox.data.dataset import Dataset
from hingebox.data.problems import some_of
from hingebox.errors import warn
from hingebox.evaluation.label_share import CROWDED
from hingebox.features.hog import Hog
from hingebox.features.pyramid import PyramidSpec
from hingebox.methods.model import Setting, Trial
from hingebox.methods.star.design import design, part_count
from hingebox.methods.star.fit import Fit
from hingebox.methods.star.hinge import HingeObjective
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.objective import Objective
from hingebox.methods.star.options import PartsOptions, RigidOptions, TruncationOptions
from hingebox.methods.star.orientation import orient
from hingebox.methods.star.structured import StructuredObjective
from hingebox.methods.star.template import COLOUR_WEIGHT, Aspect, Template
from hingebox.methods.star.unlabelled import shielded
from hingebox.methods.star.view_reader import ViewReader
from hingebox.methods.star.views import (
    NO_SIZES,
    View,
    cut_views,
    labelled_objects,
    make_views,
    one_target_each,
)
from hingebox.parallel import Executor
from hingebox.progress import Progress
from hingebox.svm.mining import cccp

_ROTATIONS = 16
_ENOUGH_OVERLAP = 0.7
_OVERHANG = 0.3
_ROOT_ROUNDS, _PART_ROUNDS = 3, 3
_VIEWS_PER_ROUND = 48
_TRUNCATION_OVERHANG = 0.5
_COST = 0.12
"""Of a slack, for one object. Parts, with their longer ψ, take less; structured training, with fewer slacks, more."""
_C_STEP = 4
_OTHER_COLOUR_WEIGHTS = (20, 0)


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
        self._data, self._options, self._seed, self._executor, self._progress = (
            data,
            options,
            seed,
            executor,
            progress,
        )
        self._has_parts = isinstance(options, PartsOptions)
        self._switches = options if isinstance(options, TruncationOptions) else None
        self._objects = objects = labelled_objects(data)
        roundness = orient(objects, data.boxes, len(data.classes)) if options.rotations else ()
        targets = objects[objects["target"]]
        self._counts = np.bincount(targets["label"])
        designs = [design(targets[targets["label"] == label], options) for label in range(len(data.classes))]
        spec = PyramidSpec(Hog(colour=options.colour is not False), options.levels_per_octave)
        self._templates = [
            self._template(label, spec.features, each.aspects) for label, each in enumerate(designs)
        ]
        self._blank = StarModel(
            classes=tuple(data.classes),
            size_ranges=tuple(each.sizes for each in designs),
            components=(),
            spec=spec,
            displacement=None if getattr(options, "unbounded", False) else 4,
            rotations=_ROTATIONS if options.rotations else 1,
            roundness=roundness,
        )
        across = np.array([math.sqrt(math.prod(each.aspects[0].box)) for each in designs]) * (
            1 + self._has_parts
        )
        self._views = make_views(data.sizes, objects, self._blank.size_ranges, across)
        if self._switches and self._switches.truncation:
            self._views += cut_views(self._views, len(objects), np.random.default_rng(seed))
        if self._switches and options.structured and not self._switches.several:
            self._views = one_target_each(self._views)
        showing = np.bincount(np.unique(targets[["image", "label"]])["label"])
        crowded = (
            (self._counts >= CROWDED * showing)
            if options.partial_labels is None
            else np.full(len(designs), options.partial_labels)
        )
        self._crowded = np.flatnonzero(crowded).tolist()
        self._reader = ViewReader(data, spec, memory // 8)
        self._capacity = memory // 4 // len(designs)
        self._activity = ""
        self._last: tuple[Fit, list[View], dict[int, bool | None]] | None = None
        self._describe()

    def _template(self, label: int, features: Hog, aspects: tuple[Aspect, ...]) -> Template:
        template = Template(label, features, aspects, self._options.mirror, _OVERHANG)
        if switches := self._switches:
            return replace(
                template,
                overhang=_TRUNCATION_OVERHANG * switches.truncation,
                counts_hidden=True,
                occlusion=switches.occlusion,
            )
        return template

    def _describe(self) -> None:
        for name, template, (low, high) in zip(
            self._data.classes, self._templates, self._blank.size_ranges, strict=True
        ):
            shapes = ", ".join(
                f"{aspect.box[1]}x{aspect.box[0]} cells"
                + (
                    f" with {self._options.parts or part_count(aspect)} parts"
                    if isinstance(self._options, PartsOptions)
                    else ""
                )
                for aspect in template.aspects
            )
            self._progress.note(
                f"{name}: templates of {shapes}{', mirrored' * template.mirror}; sizes {low:.0f} to {high:.0f} px"
            )

    def _first_cost(self, label: int) -> float:
        """The weight of one slack. Fewer objects need more each, to hold their own against the regulariser."""
        if self._options.C is not None:
            return self._options.C / (self._terms(label) if self._options.structured else 1)
        return (
            _COST
            * (0.5 if self._has_parts else 1)
            * (4 if self._options.structured else 1)
            / math.sqrt(self._counts[label])
        )

    def _terms(self, label: int) -> int:
        return sum(len(view.targets(label)) + 1 for view in self._views if view.sizes[label] != NO_SIZES)

    def _setting(self, label: int, factor: float, colour: float) -> Setting:
        cost = self._first_cost(label) * factor
        return {"C": cost * (self._terms(label) if self._options.structured else 1), "colour weight": colour}

    def _objective(self, template: Template) -> Objective:
        options, cost = self._options, self._first_cost(template.label)
        if options.structured:
            return StructuredObjective(
                template, cost, self._capacity, self._seed, options.rescaling, options.loss
            )
        return HingeObjective(template, cost, self._capacity, self._seed)

    def _views_of(self, images: Sequence[int]) -> list[View]:
        wanted = set(images)
        views = [view for view in self._views if view.image in wanted]
        return [views[index] for index in np.random.default_rng(self._seed).permutation(len(views))]

    def _rounds(self, count: int) -> list[list[int]]:
        """For the root stage and then the parts', how many views each round mines."""
        turns = 2 if self._options.rotations else 1
        some = turns * min(max(_VIEWS_PER_ROUND, count // 8), 6 * count)
        last = max(some, turns * count)
        return (
            [[some] * _ROOT_ROUNDS, [some] * (_PART_ROUNDS - 1) + [last]]
            if self._has_parts
            else [[some] * _ROOT_ROUNDS + [last]]
        )

    def expect(self, folds: Sequence[Sequence[int]]) -> None:
        for count in [len(self._views_of(images)) for images in folds] or [len(self._views)]:
            self._progress.expect(sum(sum(rounds) + len(rounds) * count for rounds in self._rounds(count)))
        if folds:
            self._progress.expect(2 * len(self._views))

    def _train(self, images: Sequence[int]) -> Fit:
        views = self._views_of(images)
        fit = Fit(
            self._blank,
            self._templates,
            self._objective,
            self._reader,
            self._executor,
            self._seed,
            lambda: self._progress.advance(self._activity),
        )
        queue = cycle(range(len(views)))
        partial: dict[int, bool | None] = dict.fromkeys(self._crowded, self._options.partial_labels)

        def stage(rounds: list[int], warped: bool) -> None:
            def impute(number: int) -> None:
                if warped and not number:
                    fit.start(views)
                else:
                    fit.relabel(views, self._enough_overlap)

            def solve(number: int) -> float:
                # Crowded classes are looked at before hard negatives can mislead them.
                if warped and number == 1 and partial:
                    fit.solve()
                    self._shield(fit, views, partial)
                wary = list(partial) if warped and not number else []
                return fit.mine([views[k] for k in islice(queue, rounds[number])], wary=wary)

            # Rounds mine different views, so their objectives cannot say when to stop.
            cccp(impute, solve, len(rounds), -math.inf)

        roots, *parts = self._rounds(len(views))
        self._activity = "Training roots"
        stage(roots, warped=True)
        if isinstance(self._options, PartsOptions):
            self._activity = "Training parts"
            fit.grow_parts(self._options.parts)
            stage(parts[0], warped=False)
        self._last = fit, views, partial
        return fit

    def _shield(self, fit: Fit, views: list[View], partial: dict[int, bool | None]) -> None:
        """Renew the views' shields. ``partial`` is left with the classes that are known to need them."""
        if partial:
            plain = [self._views[view.number] for view in views]
            views[:], shares = shielded(plain, fit.survey(plain, list(partial)), self._data.classes, partial)
            partial.clear()
            partial.update(dict.fromkeys(shares, True))

    @property
    def _enough_overlap(self) -> float:
        return 1.0 if self._switches and not self._switches.alignment else _ENOUGH_OVERLAP

    def trials(self, images: Sequence[int]) -> list[Trial]:
        self._last = None  # frees the previous fold's caches
        fit = self._train(images)
        colour = COLOUR_WEIGHT * (self._options.colour is not False)
        choices = [(1.0, colour)]
        choices += [(factor, colour) for factor in (1 / _C_STEP, _C_STEP) if self._options.C is None]
        choices += [(1.0, weight) for weight in _OTHER_COLOUR_WEIGHTS if self._options.colour is None]
        trials = []
        for choice in choices:
            settings = {name: self._setting(label, *choice) for label, name in enumerate(self._data.classes)}
            self._apply(fit, settings)
            trials.append(Trial(settings, fit.model()))
        return trials

    def _apply(self, fit: Fit, settings: Mapping[str, Setting]) -> None:
        for label, objective in enumerate(fit.objectives):
            setting, template = settings[self._data.classes[label]], objective.template
            objective.set_cost(setting["C"] / (self._terms(label) if self._options.structured else 1))
            objective.working_set.set_layout(template.weighted_layout(setting["colour weight"]))
        fit.solve(0.01)

    def finish(self, settings: Mapping[str, Setting] | None) -> StarModel:
        everything = range(len(self._data))
        if self._last is None or settings is None:
            fit = self._train(everything)
        else:
            self._activity = "Training on all images"
            fit, seen, partial = self._last
            self._apply(fit, settings)
            views = self._views_of(sorted(set(everything) - {view.image for view in seen}))
            self._shield(fit, views, partial)
            views += seen
            fit.relabel(views, self._enough_overlap)
            fit.mine(list(islice(cycle(views), self._rounds(len(views))[-1][-1])))
        fit.solve(0.01)
        self._last = None
        self._name_unfitted(fit.unfitted)
        return fit.model()

    def _name_unfitted(self, keys: set[int]) -> None:
        unfitted = self._objects[np.isin(self._objects["key"], list(keys))]
        if names := [
            f"{self._data.names[each['image']]} {each['box'].round().astype(int).tolist()}"
            for each in unfitted
        ]:
            warn(
                f"Set aside {len(names)} boxes that no template fits, for their shape or size: {some_of(names)}"
            )
