import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hingebox as hb
from hingebox.boxes import iou

corners = st.tuples(*[st.integers(0, 12)] * 4)


@given(corners, corners)
def test_iou_equals_counting_pixels(first, second):
    masks = np.zeros((2, 12, 12), bool)
    for mask, (x0, y0, x1, y1) in zip(masks, (first, second), strict=True):
        mask[y0:y1, x0:x1] = True
    expected = masks.all(axis=0).sum() / max(masks.any(axis=0).sum(), 1)
    assert iou(np.array([first], float), np.array([second], float))[0, 0] == pytest.approx(expected)


def test_joining_pads_parts_and_extras():
    first = hb.Boxes([0, 0, 4, 4], "a", 0.5, parts=np.ones((1, 2, 4)), extras={"difficult": [True]})
    joined = hb.Boxes.concatenate([first, hb.Boxes(), hb.Boxes([1, 1, 2, 2], "longer", 0.9)]).best_first()
    assert joined.label.tolist() == ["longer", "a"] and joined.difficult.tolist() == [False, True]
    assert np.isnan(joined.parts[0]).all() and (joined.parts[1] == 1).all()
    assert len(joined[joined.score > 1]) == 0 and [each.label[0] for each in joined] == ["longer", "a"]


@pytest.mark.parametrize(
    "arguments", [([1, 2, 3],), ([0, 0, np.nan, 1],), ([[0, 0, 1, 1]], ["a", "b"]), ("box",)]
)
def test_malformed_boxes_are_refused(arguments):
    with pytest.raises(hb.HingeboxError):
        hb.Boxes(*arguments)
