import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from star_models import responses

from hingebox.search.filter_bank import FilterBank, Window
from hingebox.simd import LANES


@given(st.integers(0, 2**31), st.integers(1, 60), st.integers(1, 60), st.integers(1, 40), st.integers(1, 20))
def test_any_window_equals_the_direct_sum(seed, rows, columns, channels, count):
    random = np.random.default_rng(seed)
    cells, outside = random.random((rows, columns, channels), np.float32), random.random(channels)
    filters = [random.normal(size=(*random.integers(1, 7, 2), channels)) for _ in range(count)]
    top, left = random.integers(-9, (rows + 8, columns + 8)).tolist()
    height, width = random.integers(1, (rows + 10 - top, columns + 10 - left)).tolist()
    bank = FilterBank(filters, outside)
    found = bank.correlate(cells, Window(top, left, height, width), np.arange(bank.groups))
    for index, weights in enumerate(filters):
        expected = responses(cells, weights, outside, (9, 9))[top + 9 :, left + 9 :][:height, :width]
        np.testing.assert_allclose(found[index // LANES, ..., index % LANES], expected, atol=1e-4)
