"""The two ways to train a scorer. Each yields one for every C in turn, starting from the last."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hingebox.boxes import Array, area, intersection, iou
from hingebox.features.words import WordFeatures, merge_cells
from hingebox.methods.subwindow.examples import Example, Scene
from hingebox.methods.subwindow.kernels import Kernel
from hingebox.methods.subwindow.locator import Locator
from hingebox.methods.subwindow.scorers import Scorer
from hingebox.methods.subwindow.word_cache import words_of
from hingebox.parallel import Executor
from hingebox.search.box_sets import Box, BoxLimits
from hingebox.search.branch_and_bound import best_box
from hingebox.svm.mining import mine

_PASSES = 40
_EPOCHS = 8  # after each batch; new constraints soon undo a finer solution
_BINARY_EPOCHS = 1000
_LOOSEST_TOL = 0.3
_BATCHES = 6
_LEAST_BATCH = 8
_SAMPLED_BOXES = 10
_MOST_OVERLAP = 0.2
_ROUNDING = 1e-4

# From a scene and its unmerged words: boxes that show an object, and boxes that do not.
Sampler = Callable[[Scene, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class BoxProblem:
    """One class's features and outputs: all that a worker needs besides the scene."""

    features: WordFeatures
    kernel: Kernel
    limits: BoxLimits

    def vectors(self, words: Array, boxes: Iterable[Box]) -> Array:
        return np.array([self.kernel.vector(words, box) for box in boxes], np.float32)


@dataclass(frozen=True)
class Task:
    """One class on some images."""

    scenes: Sequence[Scene]
    problem: BoxProblem
    capacity: int
    seed: int
    executor: Executor
    tol: float = 0.05
    """The relative duality gap to reach."""
    epsilon: float = 0.01
    """A gap of this much loss an object will do too. It spares a large C the last, slow, useless steps."""
    out_of_time: Callable[[], bool] = lambda: False

    def tolerance(self, C: float, dual: float) -> float:
        allowed = C * self.epsilon
        return max(self.tol, min(allowed / (allowed + dual), _LOOSEST_TOL) if allowed else 0)

    def cost(self, C: float) -> float:
        return C / max(sum(len(scene.objects) for scene in self.scenes), 1)


class Fit(NamedTuple):
    scorer: Scorer
    objective: float
    converged: bool


def train_structured(
    task: Task, Cs: Sequence[float], on_pass: Callable[[], None] = lambda: None
) -> Iterator[Fit]:
    """Margin rescaling by cutting planes: ``w·ψ(x, y) − w·ψ(x, y') ≥ Δ(y, y') − ξ`` for all ``y'``."""
    examples = [Example(scene, rank) for scene in task.scenes for rank in range(len(scene.objects) + 1)]
    items = [
        (key, examples[key]) for key in np.random.default_rng(task.seed).permutation(len(examples)).tolist()
    ]
    essential = np.flatnonzero([example.has_object for _, example in items])[:_LEAST_BATCH][-1]
    kernel, searched = task.problem.kernel, 0
    working_set = kernel.working_set(task.capacity, task.seed)

    def oracle(cost: float, _: list[Array]) -> Callable[[tuple[int, Example]], list[list[Any]]]:
        slacks = np.zeros(len(examples))
        slacks[working_set.keys] = working_set.slacks
        return partial(_search, task.problem, kernel.scorer(working_set), slacks, cost)

    def count() -> None:
        nonlocal searched
        searched += 1

    def enough() -> bool:
        """However late it is, the weights must have met some objects, or they would find none."""
        return searched > essential and task.out_of_time()

    for previous, C in zip([Cs[0], *Cs], Cs, strict=False):
        working_set.scale_costs(C / previous)
        search, batch = partial(oracle, task.cost(C)), max(len(items) // _BATCHES, _LEAST_BATCH)
        for _ in range(_PASSES):
            converged = mine(
                [working_set],
                search,
                items,
                batch_size=batch,
                tol=task.tolerance(C, working_set.dual),
                max_epochs=_EPOCHS,
                executor=task.executor,
                on_item=count,
                stop=enough,
            )
            if converged or enough():
                break
            working_set.prune(patience=5)
            on_pass()
        yield Fit(kernel.scorer(working_set), working_set.primal, converged)


def _search(
    problem: BoxProblem, scorer: Scorer, slacks: Array, cost: float, item: tuple[int, Example]
) -> list[list[Any]]:
    key, example = item
    return [_most_violated(problem, example, scorer, slacks[key], key, cost)]


def _most_violated(
    problem: BoxProblem, example: Example, scorer: Scorer, slack: float, key: int, cost: float
) -> list[Any]:
    """The constraint of the loss-augmented best output, if it is violated by more than ``slack``."""
    words, objects = example.view(words_of(problem.features, example.scene.source), problem.limits)
    constraint, vectors = partial(problem.kernel.constraints, [key], cost), partial(problem.vectors, words)
    if not example.has_object:
        # Any box has loss 1. The floor is where its violation would pass the slack.
        found = best_box(scorer.scores(words), problem.limits, floor=slack + _ROUNDING - 1 - scorer.bias)
        return [constraint(None, vectors([found.box]), 1.0)] if found else []
    to_beat = scorer.score(words, objects[0]) + slack + _ROUNDING
    # "No object" scores 0 and has loss 1.
    found = best_box(scorer.scores(words), problem.limits, truth=objects, floor=max(to_beat, 1) - scorer.bias)
    if found:
        loss = 1 - iou(np.array([found.box]), objects).max()
        return [constraint(vectors(objects[:1]), vectors([found.box]), loss)]
    return [constraint(vectors(objects[:1]), None, 1.0)] if to_beat < 1 else []


def train_binary(task: Task, Cs: Sequence[float], sampler: Sampler) -> Iterator[Fit]:
    """An ordinary SVM on the boxes that ``sampler`` gives."""
    kernel, cost = task.problem.kernel, task.cost(Cs[0])
    working_set, first, seen = kernel.working_set(task.capacity, task.seed), 0, np.zeros(2, int)
    for objects, others in task.executor.map(partial(_sampled, task.problem, sampler), task.scenes):
        if seen.min() >= _LEAST_BATCH and task.out_of_time():
            break
        keys = first + np.arange(len(objects) + len(others))
        first += len(keys)
        seen += len(objects), len(others)
        if len(objects):
            working_set.add(kernel.constraints(keys[: len(objects)], cost, objects, None, 1.0))
        if len(others):
            working_set.add(kernel.constraints(keys[len(objects) :], cost, None, others, 1.0))
    for previous, C in zip([Cs[0], *Cs], Cs, strict=False):
        working_set.scale_costs(C / previous)
        # With no searches to pay for, precision is cheap.
        converged = working_set.solve(task.tol / 5, _EPOCHS if task.out_of_time() else _BINARY_EPOCHS)
        yield Fit(kernel.scorer(working_set), working_set.primal, converged)


def _sampled(problem: BoxProblem, sampler: Sampler, scene: Scene) -> list[Array]:
    unmerged = words_of(problem.features, scene.source)
    words = merge_cells(unmerged, scene.steps)
    return [problem.vectors(words, boxes) for boxes in sampler(scene, unmerged)]


def sample_at_random(limits: BoxLimits, seed: int, scene: Scene, words: Array) -> tuple[Array, Array]:
    """The true boxes, against random allowed boxes that overlap them little."""
    random = np.random.default_rng([seed, scene.image, scene.mirrored])
    wanted = _SAMPLED_BOXES * max(len(scene.objects), 1)
    size, aspect = (
        np.exp(random.uniform(np.log(low), np.log(high), 20 * wanted))
        for low, high in (limits.area, limits.aspect)
    )
    grid = -(-np.array(words.shape[1::-1]) // scene.steps)
    sides = np.rint(np.sqrt(np.stack([size * aspect, size / aspect], axis=1))).clip(1, grid).astype(int)
    corners = random.integers(0, grid - sides + 1)
    return scene.objects, _background(np.hstack([corners, corners + sides]), scene)[:wanted]


def sample_detections(locator: Locator, limits: BoxLimits, scene: Scene, words: Array) -> tuple[Array, Array]:
    """The true boxes and the locator's right ones, against its mistakes."""
    found = np.array([box for box, _ in locator.locate(words, limits, -np.inf)], int).reshape(-1, 4)
    right = found[iou(found, scene.objects).max(axis=1, initial=0) >= 0.5]
    return np.vstack([scene.objects, right]), _background(found, scene)


def _background(boxes: Array, scene: Scene) -> Array:
    doubtful = intersection(boxes, scene.difficult).max(axis=1, initial=0) / area(boxes)
    return boxes[np.maximum(iou(boxes, scene.objects).max(axis=1, initial=0), doubtful) <= _MOST_OVERLAP]
