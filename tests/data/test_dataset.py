import pickle

import numpy as np
import pytest

from hingebox import Boxes, Dataset, HingeboxError


@pytest.fixture
def data():
    images = [np.zeros((10 + index, 20), np.uint16) + 500 for index in range(3)]
    return Dataset(images, [Boxes([[0, 0, 5, 5]] * 2, ["dog", "cat"]), Boxes(), Boxes([1, 1, 4, 4], "dog")])


def test_subsets(data):
    assert data.sizes.tolist() == [[20, 10], [20, 11], [20, 12]]
    for rows in ([1, 2], slice(1, None), np.array([False, True, True])):
        assert data[rows].sizes[:, 1].tolist() == [11, 12]
        assert data[rows].classes == ["cat", "dog"]
    assert len(data[[]]) == 0


def test_select(data):
    assert [len(boxes) for boxes in data.select(["cat"]).boxes] == [1, 0, 0]
    with pytest.raises(HingeboxError, match=r"'Cat'.*cat, dog"):
        data.select(["Cat"])


def test_window_follows_subsets_and_pickling(data):
    assert pickle.loads(pickle.dumps(data.with_intensity([0, 1000])[1:])).pixels(0).max() == 127.5


def test_plain_boxes_have_no_angle_once_joined(data):
    turned = Boxes([0, 0, 5, 5], extras={"angle": 30.0})
    joined = Boxes.concatenate(Dataset(data.images[:2], [turned, data.boxes[2]]).boxes)
    np.testing.assert_array_equal(joined.extras["angle"], [30, np.nan])


def test_mistakes(data):
    with pytest.raises(HingeboxError, match="2 entries for 3 images"):
        Dataset(data.images, data.boxes[:2])
    with pytest.raises(HingeboxError, match="labelled dog"):
        Dataset(data.images, data.boxes, ["cat"])
    with pytest.raises(HingeboxError, match="list of images"):
        Dataset("folder", [])
