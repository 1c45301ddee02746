"""Training a subwindow model: one codebook, then a scorer for each class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from hingebox.boxes import Array
from hingebox.data.dataset import Dataset
from hingebox.errors import HingeboxError
from hingebox.features.descriptors import STEP
from hingebox.features.network.backbone import Backbone
from hingebox.features.words import Describer
from hingebox.methods.model import Setting, Trial
from hingebox.methods.pace import Pace
from hingebox.methods.subwindow.examples import Scene, scenes
from hingebox.methods.subwindow.kernels import AdditiveKernel, Kernel, LinearKernel
from hingebox.methods.subwindow.locator import Locator, OutputSpace
from hingebox.methods.subwindow.model import SubwindowModel
from hingebox.methods.subwindow.objectives import (
    Task,
    sample_at_random,
    sample_detections,
    train_binary,
    train_structured,
)
from hingebox.methods.subwindow.options import LINEAR_KERNELS, SubwindowOptions
from hingebox.methods.subwindow.scorers import pyramid_levels
from hingebox.methods.subwindow.word_cache import WordCache, learn_features
from hingebox.parallel import Executor
from hingebox.progress import Progress

_FALLBACK_C = 100.0
_STRUCTURED_CS = (_FALLBACK_C, 1000.0)
_BINARY_CS = (1.0, 10.0, _FALLBACK_C, 1000.0)
_RANKER_C = 100.0
_PASS_SHARE = 0.2  # of the work that is left, for the progress display: the passes needed are not known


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
            cache = WordCache(dataset, learn_features(dataset, options, seed, executor, network), memory // 2)
            progress.advance("Learning visual words")
        self.cache, self.zoom = cache, cache.features.describer.zoom
        self.spaces = {
            name: OutputSpace.around(boxes, self.zoom, options.cells) for name, boxes in true_boxes.items()
        }
        self._announce()

    def expect(self, folds: Sequence[Sequence[int]]) -> None:
        images = sum(map(len, folds)) + len(self.dataset)
        self.progress.expect(images * len(self.Cs) * len(self.spaces))

    def trials(self, images: Sequence[int]) -> list[Trial]:
        paths = {
            name: dict(zip(self.Cs, self._train(name, images, self.Cs), strict=True)) for name in self.spaces
        }
        return [
            Trial(
                {name: {"C": C} for name in paths},
                SubwindowModel(self.cache.features, {name: path[C] for name, path in paths.items()}),
            )
            for C in sorted(self.Cs, key=self.fallback.__ne__)
        ]

    def finish(self, settings: Mapping[str, Setting] | None) -> SubwindowModel:
        locators = {}
        for name in self.spaces:
            chosen = settings[name]["C"] if settings else self.fallback
            # Smaller values of C are quick, and give the chosen one a warm start.
            path = [*(C for C in self.Cs if chosen > C), chosen]
            *_, locators[name] = self._train(name, range(len(self.dataset)), path)
            self.progress.advance(f"Training {name}", len(self.dataset) * (len(self.Cs) - len(path)))
        return SubwindowModel(self.cache.features, locators)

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

    def _scenes(self, name: str, images: Sequence[int]) -> list[Scene]:
        steps, mirror = self.spaces[name].steps, self.options.mirror
        return [scene for image in images for scene in scenes(self.cache, image, name, steps, mirror)]

    @cached_property
    def _kernels(self) -> dict[str, Kernel]:
        codebook, options = self.cache.features.codebook, self.options
        if options.kernel not in LINEAR_KERNELS:
            kernel = AdditiveKernel(codebook, options.kernel == "chi2", options.kernel == "pyramid-match")
            return dict.fromkeys(self.spaces, kernel)
        levels = pyramid_levels(1 if options.kernel == "linear" else options.levels)
        kernels: dict[str, Kernel] = {}
        for name in self.spaces:
            shown = [scene for scene in self._scenes(name, range(len(self.dataset))) if len(scene.objects)]
            images = self.executor.map(lambda scene: (scene.words(), scene.objects), shown)
            kernels[name] = LinearKernel(codebook.words, levels, images)
        return kernels

    def _train(self, name: str, images: Sequence[int], Cs: Sequence[float]) -> Iterator[Locator]:
        space, limits = self.spaces[name], self.spaces[name].limits(self.zoom)
        task = Task(
            self._scenes(name, images),
            self._kernels[name],
            limits,
            self.memory // 2,
            self.seed,
            self.executor,
        )
        steps_left = float(len(images))

        def advance(share: float) -> None:
            nonlocal steps_left
            self.progress.advance(f"Training {name}", share * steps_left)
            steps_left *= 1 - share

        if self.options.structured:
            path = train_structured(task, Cs, partial(advance, _PASS_SHARE), self.pace.out_of_time)
        else:
            path = train_binary(task, Cs, partial(sample_at_random, limits, self.seed))
        for C, fit in zip(Cs, path, strict=True):
            if not fit.converged:
                self.progress.note(f"{name}: with C {C:g}, training stopped short of the optimum")
            locator = Locator(space, fit.scorer)
            if self.options.rerank:
                ranking = replace(
                    task, kernel=AdditiveKernel(self.cache.features.codebook, chi2=True, tree=False)
                )
                [ranker] = train_binary(ranking, [_RANKER_C], partial(sample_detections, locator, limits))
                locator = Locator(space, fit.scorer, ranker.scorer)
            advance(1)
            steps_left = len(images)
            yield locator
