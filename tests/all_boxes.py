"""Exhaustive subwindow search, written from the definitions and sharing no code with the real one."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np
from hypothesis import strategies as st

from hingebox.search import BoxLimits, upper_bound

seeds = st.integers(0, 2**32 - 1)


def all_boxes(shape, limits=None):
    spans = product(combinations(range(shape[1] + 1), 2), combinations(range(shape[0] + 1), 2))
    boxes = [(x0, y0, x1, y1) for (x0, x1), (y0, y1) in spans]
    return [box for box in boxes if limits is None or within(box, limits)]


def within(box, limits):
    width, height = box[2] - box[0], box[3] - box[1]
    values = {"width": width, "height": height, "area": width * height, "aspect": width / height}
    return all(
        getattr(limits, name)[0] <= value <= getattr(limits, name)[1] for name, value in values.items()
    )


def inside(grid, box):
    return grid[box[1] : box[3], box[0] : box[2]]


def bins(box, levels):
    """Edges are at the nearest cell border, halves going up."""

    def edges(start, end, level):
        return [
            start + int(Fraction(step * (end - start), level) + Fraction(1, 2)) for step in range(level + 1)
        ]

    for level in levels:
        xs, ys = edges(box[0], box[2], level), edges(box[1], box[3], level)
        yield from ((xs[x], ys[y], xs[x + 1], ys[y + 1]) for y in range(level) for x in range(level))


def pyramid_sum(scores, box, levels):
    return sum(inside(scores[..., index], part).sum() for index, part in enumerate(bins(box, levels)))


def overlap_loss(box, truth):
    def overlap(other):
        width, height = (max(min(box[i + 2], other[i + 2]) - max(box[i], other[i]), 0) for i in (0, 1))
        areas = sum((each[2] - each[0]) * (each[3] - each[1]) for each in (box, other))
        return width * height / (areas - width * height)

    return 1 - max(map(overlap, truth)) if len(truth) else 0


def random_limits(random):
    choices = {
        "width": np.sort(random.integers(1, 7, 2)),
        "height": np.sort(random.integers(1, 7, 2)),
        "area": np.sort(random.integers(1, 30, 2)),
        "aspect": np.sort(random.choice([1 / 3, 0.5, 0.7, 1, 1.5, 3], 2)),
    }
    return BoxLimits(**{name: tuple(span) for name, span in choices.items() if random.random() < 0.3})


def random_truth(random, shape):
    boxes = all_boxes(shape)
    return [boxes[index] for index in random.integers(len(boxes), size=random.choice([0, 0, 1, 1, 3]))]


def check_best(found, values):
    """``values`` holds every allowed box's score."""
    if not values:
        assert found is None
        return
    np.testing.assert_allclose([found.score, values[found.box]], max(values.values()), rtol=1e-6, atol=1e-6)


def check_bounds(scores, values, limits, truth, random):
    """No box may beat the bound of a set that holds it, and a lone box must meet its own."""
    rows, columns = scores.shape
    for _ in range(25):
        ends = np.sort(random.integers(0, (columns, rows, columns, rows), (2, 4)), axis=0) + np.array(
            [0, 0, 1, 1]
        )
        members = [
            value for box, value in values.items() if (ends[0] <= box).all() and (box <= ends[1]).all()
        ]
        assert upper_bound(scores, *ends, limits, truth=truth) >= max(members, default=-np.inf) - 1e-6
    for box in list(values)[:: len(values) // 10 + 1]:
        np.testing.assert_allclose(
            upper_bound(scores, box, box, limits, truth=truth), values[box], 1e-6, 1e-6
        )
