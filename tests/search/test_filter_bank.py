import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from star_models import responses

from hingebox.search.filter_bank import FilterBank, Plan
from hingebox.simd import LANES


@given(st.integers(0, 2**31), st.integers(1, 3), st.integers(1, 40), st.integers(1, 5 * LANES))
def test_wanted_tables_equal_the_direct_sum(seed, grid_count, channels, count):
    random = np.random.default_rng(seed)
    grids = [random.random((*random.integers(1, 50, 2), channels), np.float32) for _ in range(grid_count)]
    outside, margin = random.random(channels), random.integers(0, 10, 2)
    filters = [random.normal(size=(*random.integers(1, 7, 2), channels)) for _ in range(count)]
    bank = FilterBank(filters, outside)
    wanted = random.random((grid_count, bank.groups)) < 0.7
    unread = random.integers(0, 5, 2)
    plan = Plan(np.array([grid.shape[:2] for grid in grids]), margin, unread, wanted)
    seen = []
    for group, found in bank.correlate(grids, plan):
        seen.append(group)
        for grid in wanted[:, group].nonzero()[0]:
            start, pitch, height, width = plan.layout[grid]
            table = found[start : start + pitch * height].reshape(height, pitch, LANES)[:, :width]
            for lane, weights in list(enumerate(filters[group * LANES :][:LANES]))[seed % 3 :: 3]:
                expected = responses(grids[grid], weights, outside, margin)
                right = tuple(map(slice, np.maximum((height, width) - (unread + margin) * (unread > 0), 0)))
                np.testing.assert_allclose(table[..., lane][right], expected[right], atol=1e-4)
    assert seen == wanted.any(axis=0).nonzero()[0].tolist()
