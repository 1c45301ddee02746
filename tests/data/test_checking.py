import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from label_files import texture

from hingebox import Boxes, Dataset
from hingebox.boxes import iou
from hingebox.data.checking import find_problems, short_report


def test_each_problem_is_found_once():
    corners = [
        [10, 10, 40, 40],
        [10, 10, 40, 40],
        [50, 50, 50, 70],
        [120, 0, 150, 30],
        [80, 40, 110, 70],
        [0, 0, 4, 4],
    ]
    boxes = [Boxes(corners, "cat"), Boxes([10, 10, 40, 40], "Cat")]
    data = Dataset([texture(), texture()], boxes, names=["a", "b"], stated_sizes=[(100, 80), (80, 100)])
    assert [(problem.kind, problem.file) for problem in find_problems(data)] == [
        ("empty boxes", "a"),
        ("boxes outside their image", "a"),
        ("boxes partly outside their image", "a"),
        ("objects too small to find", "a"),
        ("duplicate boxes", "a"),
        ("image sizes that differ from their labels'", "b"),
        ("class names that differ only by case", "a"),
    ]
    lines = short_report(data)
    assert lines[0] == "2 images, 7 boxes: cat 6, Cat 1"
    assert "EXIF" in find_problems(data)[5].detail
    # Training itself names the boxes that it sets aside.
    assert [line.split()[0] for line in lines[1:]] == ["boxes", "objects", "duplicate", "class"]


@given(st.integers(0, 999), st.integers(1, 400))
def test_duplicate_boxes_equal_brute_force(seed, count):
    random = np.random.default_rng(seed)
    corners = np.tile(random.uniform(0, 12, (count, 2)), 2) + np.array([0, 0, 40, 40])
    found = find_problems(Dataset([np.zeros((60, 60), np.uint8)], [Boxes(corners)]))
    corners = corners[corners[:, 0].argsort()]
    assert len(found) == np.tril(iou(corners, corners) > 0.95, -1).any(1).sum()
