"""Training a pooled model. Views and example boxes are made once, and each fold then only solves."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hingebox.boxes import Array, iou
from hingebox.data.dataset import Dataset
from hingebox.features.network.backbone import Backbone
from hingebox.features.network.cells import NetworkCells, cell_layer
from hingebox.methods.model import Setting, Trial
from hingebox.methods.pace import Pace
from hingebox.methods.pooled.examples import Rows, Sampler, class_shapes
from hingebox.methods.pooled.fitting import fit_scorers, fit_sides, fit_tightness, fit_windows
from hingebox.methods.pooled.head import Head
from hingebox.methods.pooled.maps import fit_maps
from hingebox.methods.pooled.model import PooledModel
from hingebox.methods.pooled.options import PooledOptions
from hingebox.methods.pooled.pairs import paired_views
from hingebox.methods.pooled.passes import run_network
from hingebox.methods.pooled.plan import Plan
from hingebox.methods.pooled.pooling import BOX_FEATURES
from hingebox.methods.pooled.views import View
from hingebox.parallel import Executor
from hingebox.progress import Progress
from hingebox.search.suppression import SAME_OBJECT
from hingebox.shelf import Shelf

_USUAL_C = 1.0
"""For ten images. More images take less."""
_IMAGES_TO_CHOOSE_C = 40
"""With fewer, held-out images choose no better than chance."""
_HARD_WINDOW_VIEWS = 150
_FAIR_SHARE = 0.15
_TRIAL_SHARE = 0.75
"""Of a time limit."""
_STEPS_A_PASS = 10
"""For the progress display, in which one step is the work of the head on one view."""


@dataclass(frozen=True)
class _Examples:
    sides: Rows
    windows: Sequence[Rows]
    scored: Rows
    fit: Rows


class PooledLearner:
    def __init__(
        self,
        dataset: Dataset,
        options: PooledOptions,
        seed: int,
        executor: Executor,
        progress: Progress,
        memory: int,
        pace: Pace,
        network: Backbone,
    ) -> None:
        self.dataset, self.seed, self.executor, self.progress = dataset, seed, executor, progress
        self.memory, self.pace, self.backbone = memory, pace, pace.lend("backbone", network)
        stride = cell_layer(self.backbone).stride
        self.plan = Plan(dataset, options, stride)
        usual = options.C or float(f"{_USUAL_C * min(10 / len(dataset), 1) ** 0.25:.2g}")
        fixed = options.C or len(dataset) < _IMAGES_TO_CHOOSE_C
        self.usual_c, self.Cs = usual, [usual] if fixed else [usual / 4, usual, usual * 4]
        progress.note(f"{network.architecture}: {self.plan.describe(stride)}")

    def expect(self, folds: Sequence[Sequence[int]]) -> None:
        views = len(self.dataset) * self.plan.views
        self.progress.expect(views * (_STEPS_A_PASS + 2) + len(self.dataset) + sum(map(len, folds)))

    def trials(self, images: Sequence[int]) -> list[Trial]:
        views, wanted = self._views, set(images)
        if self.pace.out_of_time(_TRIAL_SHARE) or not any(len(v.xyxy) for v in views if v.image in wanted):
            return []
        models = dict(zip(self.Cs, self._models(images, self.Cs), strict=True))
        return [
            Trial(
                {name: {"C": C} for name in self.dataset.classes},
                replace(models[C], int8=True, seen=self._seen),
            )
            for C in sorted(self.Cs, key=self.usual_c.__ne__)
        ]

    def finish(self, settings: Mapping[str, Setting] | None) -> PooledModel:
        chosen = [settings[name]["C"] if settings else self.usual_c for name in self.dataset.classes]
        path = self.Cs[: self.Cs.index(max(chosen)) + 1]
        models = dict(zip(path, self._models(range(len(self.dataset)), path), strict=True))
        scorers = np.column_stack([models[C].head.scorers[:, label] for label, C in enumerate(chosen)])
        return replace(models[path[0]], head=replace(models[path[0]].head, scorers=scorers))

    def _models(self, images: Sequence[int], Cs: Sequence[float]) -> Iterator[PooledModel]:
        """Only these images' rows and labels are fitted. Which boxes were drawn and mined depends on all."""
        examples, classes, wanted = self._examples, len(self.dataset.classes), set(images)
        views = [view for view in self._views if view.image in wanted]
        objects, (shapes, extents) = self._objects(views), class_shapes(views, classes)
        maps, _ = self._maps if len(views) == len(self._views) else fit_maps(views, classes, self.executor)
        common = {
            "maps": maps,
            "windows": fit_windows(examples.windows, images, objects),
            "sides": fit_sides(examples.sides, images, objects),
            "fit": fit_tightness(examples.fit, images, objects),
            "rivals": self._rivals,
        }
        costs = [C / self.plan.views for C in Cs]
        for scorers in fit_scorers(examples.scored, images, costs, self.memory // 4, self.seed):
            self.progress.advance("Fitting", len(images) / len(Cs))
            head = Head(scorers=scorers, shapes=shapes, extents=extents, **common)
            yield PooledModel(
                tuple(self.dataset.classes), self.plan.size_ranges, self._features, self.plan.scale, head
            )

    def _objects(self, views: Sequence[View]) -> int:
        return sum(len(self.dataset.boxes[image]) for image in {view.image for view in views})

    @property
    def _features(self) -> NetworkCells:
        return self._network_passes[0]

    @property
    def _views(self) -> list[View]:
        return self._network_passes[1]

    @cached_property
    def _network_passes(self) -> tuple[NetworkCells, list[View]]:
        on_pass = partial(self.progress.advance, "Running the network", _STEPS_A_PASS)
        return run_network(
            self.backbone, self.dataset, self.plan, self.seed, self.memory, self.executor, self.pace, on_pass
        )

    @cached_property
    def _seen(self) -> Shelf:
        return Shelf(self.memory // 8, {view.key: view.cells for view in self._views})

    @cached_property
    def _maps(self) -> tuple[Array, dict[int, Array]]:
        return fit_maps(self._views, len(self.dataset.classes), self.executor)

    @cached_property
    def _examples(self) -> _Examples:
        examples = self.pace.keep("examples", self._drawn_examples)
        self.pace.save_point()
        return examples

    def _drawn_examples(self) -> _Examples:
        classes, everything = len(self.dataset.classes), range(len(self.dataset))
        pairs = paired_views(self._views, self.plan.views, self.seed)
        self.progress.expect(2 * len(pairs))
        views = self._views + pairs
        items = [(number, view, self._maps[1][view.image]) for number, view in enumerate(views)]
        counts = np.bincount(
            np.concatenate([view.labels[~view.ignored] for view in views]), minlength=classes
        )
        sampler = Sampler(counts, len(views), *class_shapes(self._views, classes), self.seed)
        objects = self._objects(views)
        sides, random_windows = self._gathered(self.executor.map(sampler.first, items))
        harder = partial(sampler.hard_windows, fit_windows([random_windows], everything, objects))
        some = items[:: max(2, math.ceil(len(items) / _HARD_WINDOW_VIEWS))]
        windows = [random_windows, Rows.joined(self.executor.map(harder, some))]
        # Joining the rows holds them twice for a moment.
        most = self.memory // 5 // (len(views) * (2 * BOX_FEATURES + 4 * classes))
        weights = fit_windows(windows, everything, objects), fit_sides(sides, everything, objects)
        scored, fit = self._gathered(
            self.executor.map(partial(sampler.scored, *weights, max(most, 8)), items)
        )
        return _Examples(sides, windows, scored, fit)

    def _gathered(self, results: Iterator[tuple[Rows, Rows]]) -> list[Rows]:
        pairs = []
        for pair in results:
            pairs.append(pair)
            self.progress.advance("Drawing example boxes")
        return [Rows.joined(column) for column in zip(*pairs, strict=True)]

    @cached_property
    def _rivals(self) -> Array:
        """Two classes are not rivals if a fair share of either's objects have the other on the same box."""
        classes = len(self.dataset.classes)
        shared, counts = np.zeros((classes, classes)), np.zeros(classes)
        for view in self._views:
            first, second = np.nonzero(iou(view.xyxy, view.xyxy) > SAME_OBJECT)
            np.add.at(shared, (view.labels[first], view.labels[second]), 1)
            np.add.at(counts, view.labels, 1)
        rivals = shared <= _FAIR_SHARE * np.minimum(counts, counts[:, None])
        return (rivals & ~np.eye(classes, dtype=bool)).astype(np.float32)
