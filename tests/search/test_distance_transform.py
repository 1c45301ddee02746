import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hingebox.search.distance_transform import DistanceTransform
from hingebox.search.filter_bank import PITCH
from hingebox.simd import LANES


@given(st.integers(0, 2**31), st.integers(2, 14), st.integers(2, 14), st.sampled_from([0, 1, 4, None]))
def test_values_and_placements_equal_brute_force(seed, height, width, limit):
    random = np.random.default_rng(seed)
    count = int(random.integers(1, 20))
    costs = np.column_stack([random.normal(0, 0.3, (count, 2)), random.uniform(0.01, 0.5, (count, 2))])
    phases = random.integers(0, 2, (count, 2))
    unused = random.integers(0, 3, (2, 2)) * np.ones((count, 1, 1), int)
    transform = DistanceTransform(costs, phases, limit, unused)
    responses = random.normal(0, 3, (transform.groups, height + 2, width + 1, LANES)).astype(np.float32)
    layout = np.array([[0, width + 1, height, width]])
    halved, length = transform.halve(layout)
    best, moves = transform.room(length)
    for part in range(count):
        group, lane = divmod(part, LANES)
        transform.apply(
            responses[group].reshape(-1, LANES), layout, group, np.array([True]), halved, best, moves
        )
        anchors = np.argwhere(np.ones((height, width)))
        used = (unused[part, :, 0] <= anchors) & (anchors < (height, width) - unused[part, :, 1])
        anchors = anchors[(used & (anchors % 2 == phases[part])).all(axis=1)]
        placed, none = np.empty((len(anchors), 1, 2), int), np.zeros((count, 2), int)
        transform.place(moves, halved[0], np.full((len(anchors), 1), part), anchors, none, none[0], placed)
        for anchor, (y, x) in zip(anchors, placed[:, 0], strict=True):
            dy, dx = np.indices((height, width)) - anchor[:, None, None]
            table = (
                responses[group, :height, :width, lane] - np.stack([dx, dy, dx**2, dy**2], 2) @ costs[part]
            )
            if limit is not None:
                table[np.maximum(abs(dy), abs(dx)) > limit] = -np.inf
            assert best[anchor[0] // 2 * halved[0, PITCH] + anchor[1] // 2, lane] == pytest.approx(
                table.max(), abs=1e-4
            )
            assert table[y, x] == pytest.approx(table.max(), abs=1e-4)
