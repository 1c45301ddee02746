import json
import tracemalloc
from functools import cache
from itertools import islice

import numpy as np
import pytest
from all_boxes import (
    all_boxes,
    bins,
    check_best,
    check_bounds,
    inside,
    overlap_loss,
    pyramid_sum,
    random_limits,
    random_truth,
    seeds,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from hingebox import HingeboxError
from hingebox.search import AdditiveScores, BoxLimits, CellScores, best_box, best_boxes, point_scores
from hingebox.search import branch_and_bound as search

queue_sizes = st.sampled_from([0, 100, 1 << 20])


@settings(max_examples=200)
@given(seeds, st.sampled_from([(1,), (1,), (1, 2), (3,), (1, 2, 4), (2, 3, 4)]), queue_sizes)
def test_sums_match_exhaustive_search(seed, levels, queue_bytes):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 7, 2))
    grid = random.normal(random.normal(0, 0.5), 1, (*shape, sum(np.square(levels))))
    grid = random.choice([grid, grid.round(), grid / 20])  # ties; and scores that the loss outweighs
    occupied = random.random(shape) < random.choice([0.2, 1])
    limits, truth = random_limits(random), random_truth(random, shape)
    values = {
        box: pyramid_sum(grid, box, levels) + overlap_loss(box, truth)
        for box in all_boxes(shape, limits)
        if inside(occupied, box).any()
    }
    scores = CellScores(grid, levels, occupied)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_PATIENCE", np.inf)  # bounds alone
        check_best(best_box(scores, limits, truth=truth, queue_bytes=queue_bytes), values)
        patch.undo()
        check_best(best_box(scores, limits, truth=truth, queue_bytes=queue_bytes), values)
        patch.setattr(search, "advance", lambda *arguments: arguments[-2])  # the sweep alone
        check_best(best_box(scores, limits, truth=truth), values)
    check_bounds(scores, values, limits, truth, random)


@given(seeds, st.booleans(), queue_sizes, st.sampled_from([4, 2000]))
def test_any_function_of_counts_matches_exhaustive_search(seed, normalised, queue_bytes, vocabulary):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 7, 2))
    words = random.integers(-vocabulary // 2, vocabulary, (*shape, 3 if vocabulary == 4 else 30)).clip(-1)
    table = random.normal(size=(vocabulary, 110))  # far from monotone
    table[:, 0] = 0
    limits, truth, values = random_limits(random), random_truth(random, shape), {}
    for box in all_boxes(shape, limits):
        if (counts := np.bincount(inside(words, box).ravel() + 1)[1:]).any():
            total = table[np.arange(len(counts)), counts].sum()
            values[box] = total / counts.sum() ** (normalised / 2) + overlap_loss(box, truth)

    def tabulate(present, counts):
        return np.concatenate(
            [table[word, 1 : count + 1] for word, count in zip(present, counts, strict=True)]
        )

    scores = AdditiveScores(words, tabulate, normalised)
    check_best(best_box(scores, limits, truth=truth, queue_bytes=queue_bytes), values)
    check_bounds(scores, values, limits, truth, random)


def test_counts_beyond_sixteen_bits():
    words = np.zeros((3, 3, 10_000), np.int16)
    peak_at_eight_cells = AdditiveScores(
        words, lambda _, counts: 9e4 - np.abs(np.arange(1, counts[0] + 1) - 8e4)
    )
    assert best_box(peak_at_eight_cells) == ((0, 0, 3, 3), 8e4)


@given(seeds)
def test_repeated_search_over_tiles_matches_exhaustive_search(seed):
    random = np.random.default_rng(seed)
    grid = random.normal(size=random.integers(9, 14, 2))
    limits, kept = BoxLimits(width=(1, 2), height=(random.integers(1, 3), 3)), np.ones(grid.shape, bool)
    boxes = all_boxes(grid.shape, limits)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_LEAST_TILE", 1)
        truth = [(7, 7, 9, 9)]
        values = {box: inside(grid, box).sum() / 9 + overlap_loss(box, truth) for box in boxes}
        check_best(best_box(grid / 9, limits, truth=truth), values)
        for found in best_boxes(grid, limits, floor=1.5):
            check_best(found, {box: inside(grid * kept, box).sum() for box in boxes})
            inside(kept, found.box)[:] = False
    assert max(inside(grid * kept, box).sum() for box in boxes) <= 1.5


def best_sum(grid):
    """Kadane's algorithm between every two rows."""
    sums = np.pad(grid.cumsum(0).cumsum(1), (1, 0))
    strips = (sums[top + 1 :] - sums[top] for top in range(len(grid)))
    return max((strip[:, 1:] - np.minimum.accumulate(strip, axis=1)[:, :-1]).max() for strip in strips)


@pytest.mark.parametrize("name", ["zero", "constant", "noise", "checks"])
def test_flat_and_noisy_grids_need_little_memory(name):
    noise = np.random.default_rng(0).normal(size=(150, 200))
    checks = np.indices(noise.shape).sum(0) % 2 - 0.5
    grid = {"zero": 0 * noise, "constant": 0 * noise + 0.1, "noise": noise, "checks": checks}[name]
    best_box(grid)  # compile first
    tracemalloc.start()
    found = best_box(grid)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.score == pytest.approx(best_sum(grid))
    assert peak < 6 * grid.nbytes


def test_nothing_to_find():
    assert best_box(np.empty((0, 5))) is None
    assert best_box(np.ones((3, 3)), floor=9) is None
    assert best_box(np.ones((3, 3)), BoxLimits(width=(4, 9))) is None
    assert best_box(AdditiveScores(np.full((3, 3, 2), -1), None)) is None
    assert len(list(best_boxes(np.zeros((3, 3)), floor=-1))) <= 9


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: best_box([[1, np.nan]]), "finite"),
        (lambda: best_box([[1, -np.inf]]), "finite"),
        (lambda: best_box(np.ones(4)), "rows, columns"),
        (lambda: best_box(np.ones((1, 70_000))), "cells a side"),
        (lambda: CellScores(np.ones((2, 2, 4)), (1, 2)), "columns, 5"),
        (lambda: AdditiveScores(np.ones((2, 2, 1)), None), "integers"),
        (lambda: BoxLimits(area=(5, 2)), "area"),
        (lambda: point_scores((2, 2), np.array([4]), np.array([0]), np.ones((1, 1))), "cell"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(HingeboxError, match=message):
        attempt()


def original_example(shared_data, name):
    folder = shared_data / "ssvm" / "ess"
    cases = json.loads((folder / "ess_results.json").read_text())["cases"]
    case, arrays = (
        next(case for case in cases if case["weights"] == name),
        np.load(folder / "ess_examples.npz"),
    )
    x, y, word = arrays[case["points"]].T.astype(int)
    shape = case["height"], case["width"]
    return case, point_scores(shape, y * shape[1] + x, word, arrays[name].T)


@pytest.mark.parametrize("name", ["corners_l1", "cow_l1", "car_l1"])
def test_the_original_programs_boxes_and_scores(shared_data, name):
    case, grid = original_example(shared_data, name)
    grid = grid[..., 0]
    found = list(islice(best_boxes(grid), len(case["results"])))
    for ours, theirs in zip(found, case["results"], strict=True):
        assert ours.score == pytest.approx(theirs["score"], rel=1e-5)
        # The original's boxes are inclusive. Boxes that differ only by empty cells tie.
        covered = np.zeros((2, *grid.shape), bool)
        inside(covered[0], ours.box)[:] = inside(covered[1], np.add(theirs["box"], (0, 0, 1, 1)))[:] = True
        assert not grid[covered[0] != covered[1]].any()
        grid = grid * ~covered[0]


def best_pyramid_sum(grid, levels):
    """Every box: one size at a time, at all places at once."""
    sums = np.pad(grid.cumsum(0).cumsum(1), ((1, 0), (1, 0), (0, 0))).transpose(2, 0, 1).copy()
    rows, columns = grid.shape[:2]
    best = -np.inf
    for height in range(1, rows + 1):
        spans = [(y0, y1) for _, y0, _, y1 in bins((0, 0, 1, height), levels)]
        strips = [
            each[y1:][: rows - height + 1] - each[y0:][: rows - height + 1]
            for each, (y0, y1) in zip(sums, spans, strict=True)
        ]
        for width, parts in enumerate(across(columns, levels), 1):
            places = columns - width + 1
            total = sum(
                strip[:, x1 : x1 + places] - strip[:, x0 : x0 + places]
                for strip, (x0, _, x1, _) in zip(strips, parts, strict=True)
            )
            best = max(best, total.max())
    return best


@cache
def across(columns, levels):
    return [list(bins((0, 0, width, 1), levels)) for width in range(1, columns + 1)]


@pytest.mark.parametrize(("name", "merged"), [("car_l2", 1), ("car_l4", 1), ("cow_l4", 4)])
def test_the_original_pyramid_examples_match_exhaustive_search(shared_data, name, merged):
    """The original's bins overlap by a pixel, so its scores differ. Merging cells keeps this quick."""
    case, grid = original_example(shared_data, name)
    for axis in (0, 1):
        grid = np.add.reduceat(grid, np.arange(0, grid.shape[axis], merged), axis)
    levels = tuple(range(1, case["levels"] + 1))
    found = best_box(CellScores(grid, levels))
    assert found.score == pytest.approx(best_pyramid_sum(grid, levels))
    assert found.score == pytest.approx(pyramid_sum(grid, found.box, levels))
