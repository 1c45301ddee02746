"""Each kernel against its definition: its searches, its bounds, and the optimum that training reaches."""

from collections import Counter

import numpy as np
import pytest
from all_boxes import (
    all_boxes,
    bins,
    check_best,
    check_bounds,
    inside,
    overlap_loss,
    random_limits,
    random_truth,
    seeds,
)
from hypothesis import given, settings
from quadratic_program import optimum

from hingebox.features.codebook import Codebook
from hingebox.methods.subwindow.examples import Example, Scene
from hingebox.methods.subwindow.kernels import AdditiveKernel, LinearKernel
from hingebox.methods.subwindow.objectives import BoxProblem, Task, train_binary, train_structured
from hingebox.methods.subwindow.options import ADDITIVE_KERNELS, LINEAR_KERNELS
from hingebox.parallel import SERIAL
from hingebox.search import BoxLimits, best_box

WORDS = 8
every_kernel = pytest.mark.parametrize("name", LINEAR_KERNELS + ADDITIVE_KERNELS)


def random_words(random, shape):
    return random.integers(-4, WORDS, (*shape, 3)).clip(-1).astype(np.int16)


def make_kernel(name):
    if name in ADDITIVE_KERNELS:
        return AdditiveKernel(Codebook(np.zeros((7, 2, 4))), name == "chi2", name == "pyramid-match")
    images = [(random_words(np.random.default_rng(0), (4, 4)), [(0, 0, 3, 3)])]
    return LinearKernel(WORDS, (1,) if name == "linear" else (1, 2), images)


def defined(name, kernel, first, second):
    """The kernel between two ``(words, box)``."""

    def counts(words, box, merged=1):
        return Counter(word // merged for word in inside(words, box).ravel().tolist() if word >= 0)

    if name in LINEAR_KERNELS:
        total = 0
        for index, parts in enumerate(
            zip(*(bins(box, kernel.levels) for _, box in (first, second)), strict=True)
        ):
            a, b = counts(first[0], parts[0]), counts(second[0], parts[1])
            total += sum(a[word] * b[word] * kernel.scale[word, index] ** 2 for word in a)
        return 1 + total

    def raw(one, other):
        a, b = counts(*one), counts(*other)
        if name == "chi2":
            return sum(2 * a[word] * b[word] / (a[word] + b[word]) for word in a)
        spans = (1, 2, 4, 8) if name == "pyramid-match" else (1,)
        return sum((counts(*one, span) & counts(*other, span)).total() / span for span in spans)

    return 1 + raw(first, second) / (np.sqrt(raw(first, first) * raw(second, second)) or 1)


def scenes_of(grids, objects, difficult=()):
    as_boxes = lambda boxes: np.array(boxes, int).reshape(-1, 4)  # noqa: E731
    return [
        Scene(grids[image], image, False, 1, as_boxes(boxes), as_boxes(difficult))
        for image, boxes in enumerate(objects)
    ]


@every_kernel
@settings(max_examples=20)
@given(seeds)
def test_search_and_bounds_match_exhaustive_search(name, seed):
    random, kernel = np.random.default_rng(seed), make_kernel(name)
    support = [(random_words(random, (3, 3)), (0, 0, *random.integers(1, 4, 2))) for _ in range(4)]
    working_set, signs = kernel.working_set(1 << 22, 0), (1, -1, 1, -1)
    for key, (each, sign) in enumerate(zip(support, signs, strict=True)):
        vector = kernel.vector(*each)[None].astype(np.float32)
        working_set.add(kernel.constraints([key], 3.0, *(vector, None)[::sign], 1.0))
    working_set.solve(0.01)
    # The scorer is a sum over the support, so its scores there fix its scores everywhere.
    scorer = kernel.scorer(working_set)
    gram = [[defined(name, kernel, one, other) for other in support] for one in support]
    coefficients = np.linalg.lstsq(gram, [scorer.score(*each) for each in support])[0]
    assert np.abs(coefficients).max() > 0.01

    words = random_words(random, random.integers(1, 6, 2))
    limits, truth, values = random_limits(random), random_truth(random, words.shape), {}
    for box in all_boxes(words.shape, limits):
        if (inside(words, box) >= 0).any():
            score = coefficients @ [defined(name, kernel, each, (words, box)) for each in support]
            assert scorer.score(words, box) == pytest.approx(score, abs=2e-3)  # the solver keeps 16 bits
            values[box] = scorer.score(words, box) - scorer.bias + overlap_loss(box, truth)
    check_best(best_box(scorer.scores(words), limits, truth=truth), values)
    check_bounds(scorer.scores(words), values, limits, truth, random)


def explicit_features(name, kernel, items):
    values, vectors = np.linalg.eigh(
        [[defined(name, kernel, one, other) for other in items] for one in items]
    )
    return (vectors * np.sqrt(values.clip(0)))[:, values > 1e-9]


@every_kernel
def test_structured_training_reaches_the_optimum(name):
    random, kernel, C = np.random.default_rng(1), make_kernel(name), 12
    grids = [random_words(random, (2, 3)) for _ in range(3)]
    large, small, lone = (0, 0, 2, 2), (2, 0, 3, 1), (1, 1, 3, 2)

    def emptied(image, *boxes):
        words = grids[image].copy()
        for box in boxes:
            inside(words, box)[:] = -1
        return words

    examples = [
        (grids[0], [large, small]),
        (emptied(0, large), [small]),
        (emptied(0, large, small), []),
        (grids[1], [lone]),
        (emptied(1, lone), []),
        (grids[2], []),
    ]
    outputs = [
        (key, box)
        for key, (words, _) in enumerate(examples)
        for box in all_boxes(words.shape)
        if (inside(words, box) >= 0).any()
    ]
    psi = dict(
        zip(
            outputs,
            explicit_features(name, kernel, [(examples[key][0], box) for key, box in outputs]),
            strict=True,
        )
    )
    rows = [(key, psi[key, truth[0]], 1) for key, (_, truth) in enumerate(examples) if truth]
    for key, box in outputs:
        truth = examples[key][1]
        rows.append(
            (key, psi[key, truth[0]] - psi[key, box], overlap_loss(box, truth))
            if truth
            else (key, -psi[key, box], 1)
        )
    keys, vectors, margins = zip(*rows, strict=True)

    scenes = scenes_of(grids, [[large, small], [lone], []])
    *_, fit = train_structured(
        Task(scenes, BoxProblem(None, kernel, BoxLimits()), 1 << 22, 0, SERIAL, 2e-3, 0), [1, C]
    )
    assert fit.converged
    assert fit.objective == pytest.approx(optimum(keys, C / 3, vectors, margins), rel=3e-3)


@pytest.mark.parametrize("name", ["linear", "chi2"])
def test_binary_training_reaches_the_optimum(name):
    random, kernel = np.random.default_rng(2), make_kernel(name)
    grids, true, others = (
        [random_words(random, (4, 4)) for _ in range(3)],
        (0, 0, 2, 2),
        [(2, 0, 4, 4), (0, 3, 2, 4)],
    )
    task = Task(
        scenes_of(grids, [[true]] * 3), BoxProblem(None, kernel, BoxLimits()), 1 << 22, 0, SERIAL, 2e-3
    )
    [fit] = train_binary(task, [9], lambda scene, words: (scene.objects, others))
    features = explicit_features(name, kernel, [(words, box) for words in grids for box in (true, *others)])
    signs = np.tile([1, -1, -1], 3)[:, None]
    assert fit.objective == pytest.approx(optimum(range(9), 3, signs * features, np.ones(9)), rel=3e-3)


def test_difficult_boxes_are_hidden_except_within_the_true_box():
    [scene] = scenes_of([np.ones((4, 6, 1), np.int16)], [[(0, 0, 3, 2)]], difficult=[(2, 0, 5, 4)])
    words, objects = Example(scene, 0).view(scene.source, BoxLimits())
    np.testing.assert_array_equal(words[..., 0] > 0, [[1, 1, 1, 0, 0, 1]] * 2 + [[1, 1, 0, 0, 0, 1]] * 2)
    assert objects.tolist() == [[0, 0, 3, 2]]


def test_an_object_in_a_large_image_is_seen_with_its_surroundings():
    grid = np.arange(900, dtype=np.int16).reshape(30, 30, 1)
    [scene] = scenes_of([grid], [[(10, 12, 13, 14), (14, 12, 16, 14), (25, 25, 27, 27)]])
    words, objects = Example(scene, 0).view(scene.source, BoxLimits(width=(1, 4), height=(1, 3)))
    np.testing.assert_array_equal(words, grid[9:17, 6:17])
    assert objects.tolist() == [[4, 3, 7, 5], [8, 3, 10, 5]]
