"""Training a subwindow model: one codebook, then a scorer for each class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from hingebox.boxes import Array
from hingebox.cluster import local_threads
from hingebox.data.dataset import Dataset
from hingebox.errors import HingeboxError
from hingebox.features.descriptors import STEP
from hingebox.features.network.backbone import Backbone
from hingebox.features.words import Describer, merge_cells
from hingebox.methods.model import Setting, Trial
from hingebox.methods.pace import LEAST_IMAGES, Pace, Turn, hurried_order
from hingebox.methods.subwindow.examples import Scene, scenes_of
from hingebox.methods.subwindow.kernels import AdditiveKernel, Kernel, LinearKernel
from hingebox.methods.subwindow.locator import Locator, OutputSpace
from hingebox.methods.subwindow.model import SubwindowModel
from hingebox.methods.subwindow.objectives import (
    BoxProblem,
    Task,
    sample_at_random,
    sample_detections,
    train_binary,
    train_structured,
)
from hingebox.methods.subwindow.options import LINEAR_KERNELS, SubwindowOptions
from hingebox.methods.subwindow.scorers import pyramid_levels
from hingebox.methods.subwindow.vocabulary import learn_features
from hingebox.methods.subwindow.word_cache import Undescribed, WordCache, words_of
from hingebox.parallel import Executor
from hingebox.progress import Progress

_FALLBACK_C = 100.0
_STRUCTURED_CS = (_FALLBACK_C, 1000.0)
_BINARY_CS = (1.0, 10.0, _FALLBACK_C, 1000.0)
_RANKER_C = 100.0
_PASS_SHARE = 0.2  # of the work that is left, for the progress display: the passes needed are not known
_CODEBOOK_SHARE, _WORDS_SHARE, _TRIAL_SHARE = 0.15, 0.4, 0.8
"""Of a time limit: when each stage must end."""

Paths = dict[str, dict[float, Locator]]
"""Each class's locator for each C."""


@dataclass
class _Kept:
    trained: dict[tuple[str, tuple[int, ...], tuple[float, ...]], dict[float, Locator]] = field(
        default_factory=dict
    )
    """By class, images and values of C."""
    tried: Paths | None = None
    """On the latest fold."""


class SubwindowLearner:
    """Pass another learner's ``cache`` to share its codebook and words."""

    def __init__(
        self,
        dataset: Dataset,
        options: SubwindowOptions,
        seed: int,
        executor: Executor,
        progress: Progress,
        memory: int,
        pace: Pace,
        cache: WordCache | None = None,
        network: Backbone | None = None,
    ) -> None:
        self.dataset, self.options, self.seed = dataset, options, seed
        self.executor, self.progress, self.memory, self.pace = executor, progress, memory, pace
        choices = _STRUCTURED_CS if options.structured else _BINARY_CS
        self.Cs = choices if options.C is None else (float(options.C),)
        self.fallback = _FALLBACK_C if options.C is None else self.Cs[0]
        true_boxes = {name: self._true_boxes(name) for name in dataset.classes}
        if cache is None:
            progress.expect(1)
            if network:
                pace.lend("backbone", network)
            late = partial(pace.out_of_time, _CODEBOOK_SHARE)
            features = pace.keep(
                "words", partial(learn_features, dataset, options, seed, executor, network, late)
            )
            cache = WordCache(dataset, features, memory // 2)
            progress.advance("Learning visual words")
        self.cache, self.zoom = cache, cache.features.describer.zoom
        self.spaces = {
            name: OutputSpace.around(boxes, self.zoom, options.cells) for name, boxes in true_boxes.items()
        }
        self._kept = pace.keep("subwindow", _Kept)
        self._announce()

    def expect(self, folds: Sequence[Sequence[int]]) -> None:
        images = sum(map(len, folds)) + len(self.dataset)
        self.progress.expect(len(self.dataset) + images * len(self.Cs) * len(self.spaces))

    def trials(self, images: Sequence[int]) -> list[Trial]:
        scenes = self._scenes(images)
        if not all(any(len(scene.objects) for scene in own) for own in scenes.values()):
            return []
        paths, unfinished = self._paths(scenes, dict.fromkeys(scenes, self.Cs), _TRIAL_SHARE)
        if unfinished and self._kept.tried:
            return []
        self._kept.tried = paths
        return [
            Trial(
                {name: {"C": C} for name in paths},
                SubwindowModel(self.cache.features, {name: path[C] for name, path in paths.items()}),
            )
            for C in ([self.fallback] if unfinished else sorted(self.Cs, key=self.fallback.__ne__))
        ]

    def finish(self, settings: Mapping[str, Setting] | None) -> SubwindowModel:
        chosen = {name: settings[name]["C"] if settings else self.fallback for name in self.spaces}
        paths = self._kept.tried
        if not (paths and self.pace.out_of_time(_TRIAL_SHARE)):
            paths = self._on_all_images(chosen)
        return SubwindowModel(self.cache.features, {name: paths[name][C] for name, C in chosen.items()})

    def _on_all_images(self, chosen: Mapping[str, float]) -> Paths:
        """A class whose turn runs out keeps what it had on the latest fold."""
        # Smaller values of C are quick, and give the chosen one a warm start.
        Cs = {name: (*(C for C in self.Cs if last > C), last) for name, last in chosen.items()}
        paths, unfinished = self._paths(self._scenes(range(len(self.dataset))), Cs, 1.0)
        skipped = sum(len(self.Cs) - len(path) for path in Cs.values())
        self.progress.advance("Finishing", len(self.dataset) * skipped)
        return paths | {name: self._kept.tried[name] for name in unfinished if self._kept.tried}

    def _true_boxes(self, name: str) -> list[Array]:
        boxes = [each.xyxy[(each.label == name) & ~each.difficult] for each in self.dataset.boxes]
        if not any(map(len, boxes)):
            raise HingeboxError(f"the class {name!r} has no box to learn from; label some, or leave it out")
        return boxes

    def _announce(self) -> None:
        options, describer = self.options, self.cache.features.describer
        if isinstance(describer, Describer):
            descriptors = f"{describer.style.upper()}-style descriptors{' with colour' * describer.colour}"
            zoom = self.zoom
        else:
            descriptors = f"{describer.cells.backbone.architecture} cells"
            zoom = self.zoom * describer.cells.stride / STEP
        self.progress.note(
            f"{self.cache.features.codebook.words} words of {descriptors}, zoom {zoom:g}, "
            f"{options.kernel} kernel, {'structured' if options.structured else 'binary'} training"
        )
        for name, space in self.spaces.items():
            self.progress.note(
                f"{name}: boxes of {space.sizes[0]:.0f} to {space.sizes[1]:.0f} pixels, "
                f"aspect {space.aspects[0]:.2f} to {space.aspects[1]:.2f}, "
                f"edges every {space.cell(self.zoom):.1f} pixels"
            )

    @cached_property
    def _usable(self) -> set[int]:
        """All the images, unless time runs out while they are being described."""
        order, essential = hurried_order(self.dataset, self.seed)
        for done, _ in enumerate(self.cache.filling(order, self.options.mirror, self.executor), 1):
            self.progress.advance("Describing the images")
            if max(essential, LEAST_IMAGES) <= done < len(order) and self.pace.out_of_time(_WORDS_SHARE):
                return set(order[:done])
        return set(order)

    def _scenes(self, images: Sequence[int]) -> dict[str, list[Scene]]:
        usable, mirror = [image for image in images if image in self._usable], self.options.mirror
        return {
            name: [
                scene for image in usable for scene in scenes_of(self.cache, image, name, space.steps, mirror)
            ]
            for name, space in self.spaces.items()
        }

    @cached_property
    def _kernels(self) -> dict[str, Kernel]:
        codebook, options = self.cache.features.codebook, self.options
        if options.kernel not in LINEAR_KERNELS:
            kernel = AdditiveKernel(codebook, options.kernel == "chi2", options.kernel == "pyramid-match")
            return dict.fromkeys(self.spaces, kernel)
        levels = pyramid_levels(1 if options.kernel == "linear" else options.levels)

        def cells(scene: Scene) -> tuple[Array, Array]:
            return merge_cells(words_of(self.cache.features, scene.source), scene.steps), scene.objects

        here = local_threads(self.executor)
        return {
            name: LinearKernel(codebook.words, levels, here.map(cells, self._with_objects(own)))
            for name, own in self._scenes(range(len(self.dataset))).items()
        }

    def _with_objects(self, scenes: Sequence[Scene]) -> Iterator[Scene]:
        """Those whose words are not kept come only while there is time to describe them."""
        for number, scene in enumerate(each for each in scenes if len(each.objects)):
            optional = number >= LEAST_IMAGES and isinstance(scene.source, Undescribed)
            if not (optional and self.pace.out_of_time(_WORDS_SHARE)):
                yield scene

    def _paths(
        self, scenes: Mapping[str, Sequence[Scene]], Cs: Mapping[str, tuple[float, ...]], share: float
    ) -> tuple[Paths, list[str]]:
        """Also the classes whose turn ran out. They divide the time up to ``share`` of the limit by their examples."""
        examples = {name: sum(len(scene.objects) + 1 for scene in own) for name, own in scenes.items()}
        paths, unfinished, trained, kernels = {}, [], self._kept.trained, self._kernels
        for name, own in scenes.items():
            turn = self.pace.turn(examples[name] / sum(examples.values()), share)
            key = name, tuple(scene.image for scene in own if not scene.mirrored), Cs[name]
            if key not in trained:
                trained[key] = dict(
                    zip(Cs[name], self._train(name, kernels[name], own, Cs[name], turn), strict=True)
                )
                if turn.cut_short:
                    unfinished.append(name)
                self.pace.save_point()
            paths[name] = trained[key]
            del examples[name]
        return paths, unfinished

    def _train(
        self, name: str, kernel: Kernel, scenes: Sequence[Scene], Cs: Sequence[float], turn: Turn
    ) -> Iterator[Locator]:
        space, features = self.spaces[name], self.cache.features
        problem = BoxProblem(features, kernel, space.limits(self.zoom))
        task = Task(scenes, problem, self.memory // 2, self.seed, self.executor, out_of_time=turn.out_of_time)
        steps_left = images = float(sum(not scene.mirrored for scene in scenes))

        def advance(share: float) -> None:
            nonlocal steps_left
            self.progress.advance(f"Training {name}", share * steps_left)
            steps_left *= 1 - share

        if self.options.structured:
            path = train_structured(task, Cs, partial(advance, _PASS_SHARE))
        else:
            path = train_binary(task, Cs, partial(sample_at_random, problem.limits, self.seed))
        for C, fit in zip(Cs, path, strict=True):
            if not (fit.converged or turn.cut_short):
                self.progress.note(f"{name}: with C {C:g}, training stopped short of the optimum")
            locator = Locator(space, fit.scorer)
            if self.options.rerank and not turn.out_of_time():
                chi2 = AdditiveKernel(features.codebook, chi2=True, tree=False)
                ranking = replace(task, problem=replace(problem, kernel=chi2))
                [ranker] = train_binary(
                    ranking, [_RANKER_C], partial(sample_detections, locator, problem.limits)
                )
                locator = locator if turn.cut_short else Locator(space, fit.scorer, ranker.scorer)
            advance(1)
            steps_left = images
            yield locator
