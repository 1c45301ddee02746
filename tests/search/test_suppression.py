import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hingebox.boxes import area, intersection, iou
from hingebox.search.suppression import Suppression


@given(st.integers(0, 2**31), st.integers(0, 80))
def test_equals_comparing_every_pair(seed, count):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 100, (count, 2))
    boxes, classes = (
        np.hstack([corners, corners + random.uniform(1, 60, (count, 2))]),
        random.integers(3, size=count),
    )
    rule = Suppression(*random.choice([0.1, 0.4, 0.7, 1.0], (2, 3, 3)))
    pairs = np.ix_(classes, classes)
    removes = (iou(boxes, boxes) > rule.overlap[pairs]) | (
        intersection(boxes, boxes) / area(boxes) > rule.cover[pairs] + 1e-12
    )
    kept = []
    for index in range(count):
        if not removes[kept, index].any():
            kept.append(index)
    assert np.flatnonzero(rule.keep(boxes, classes)).tolist() == kept


def test_close_runners_up_pull_the_box():
    boxes = np.array([[0, 0, 10, 10], [2, 0, 12, 10], [0, 2, 10, 12], [40, 0, 50, 10]], float)
    rule = Suppression(np.full((1, 1), 0.3), np.ones((1, 1)), voting=0.5)
    # The best is 2 above the background, so votes reach 1 below it: the weights are 1, 0.5 and 0.
    classes = np.zeros(4, int)
    kept, merged = rule.merge(boxes, classes, np.array([0.9, 0.4, -0.2, -0.3]), rule.removers(boxes, classes))
    assert kept.tolist() == [0, 3]
    np.testing.assert_allclose(merged, [[2 / 3, 0, 10 + 2 / 3, 10], [40, 0, 50, 10]])
