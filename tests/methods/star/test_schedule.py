from hypothesis import example, given
from hypothesis import strategies as st

from hingebox.methods.star.schedule import rounds


@given(st.integers(1, 100_000), st.booleans(), st.booleans())
@example(1600, False, False)
def test_every_view_is_mined_and_none_more_often_in_a_larger_set(views, parts, rotations):
    mined = sum(map(sum, rounds(views, parts, rotations))) / (2 if rotations else 1)
    assert views <= mined <= 1.125 * views + 1000
