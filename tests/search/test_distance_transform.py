import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hingebox.search.distance_transform import DistanceTransform
from hingebox.simd import LANES, aligned


@given(st.integers(0, 2**31), st.integers(2, 14), st.integers(2, 14), st.sampled_from([0, 1, 4, None]))
def test_values_and_placements_equal_brute_force(seed, height, width, limit):
    random = np.random.default_rng(seed)
    count = int(random.integers(1, 20))
    costs = np.column_stack([random.normal(0, 0.3, (count, 2)), random.uniform(0.01, 0.5, (count, 2))])
    phases = random.integers(0, 2, (count, 2))
    transform = DistanceTransform(costs, phases, limit)
    responses = aligned((transform.groups, height, width, LANES))
    responses[:] = random.normal(0, 3, responses.shape)
    best = transform.best(responses, np.arange(transform.groups))
    for part in range(count):
        anchors = (
            np.argwhere(np.ones(((height + 1 - phases[part, 0]) // 2, (width + 1 - phases[part, 1]) // 2)))
            * 2
            + phases[part]
        )
        placed = transform.place(responses, np.full(len(anchors), part), np.ascontiguousarray(anchors))
        for anchor, (y, x) in zip(anchors, placed, strict=True):
            dy, dx = np.indices((height, width)) - anchor[:, None, None]
            table = (
                responses[part // LANES, ..., part % LANES]
                - np.stack([dx, dy, dx**2, dy**2], 2) @ costs[part]
            )
            if limit is not None:
                table[np.maximum(abs(dy), abs(dx)) > limit] = -np.inf
            assert best[part // LANES, anchor[0] // 2, anchor[1] // 2, part % LANES] == pytest.approx(
                table.max(), abs=1e-4
            )
            assert table[y, x] == pytest.approx(table.max(), abs=1e-4)
