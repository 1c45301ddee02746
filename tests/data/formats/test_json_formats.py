import base64
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import CAT, contents, make, read, texture

from hingebox import HingeboxError
from hingebox.data.formats.outlines import orient


def coco(**changes):
    return {
        "categories": [
            {"id": 90, "name": "dog", "supercategory": "pets"},
            {"id": 5, "name": "pets", "supercategory": "none"},
            {"id": 0, "name": "cat", "supercategory": "pets"},
        ],
        "images": [
            {"id": 77, "file_name": "b.jpg"},
            {"id": 0, "file_name": "a.jpg"},
            {"id": 3, "file_name": "c.jpg"},
        ],
        "annotations": [
            {"image_id": 0, "category_id": 0, "bbox": [10, 20, 40, 40], "segmentation": []},
            {
                "image_id": "77",
                "category_id": 90,
                "bbox": [0, 0, 9, 9],
                "iscrowd": 1,
                "segmentation": {"counts": "x"},
            },
            {"image_id": 0, "category_id": 90, "segmentation": [[10, 50, 40, 20, 42, 22, 12, 52]]},
        ],
    } | changes


def read_coco(folder, document):
    return read(make(folder, {"set.json": document} | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"])))


def test_coco(tmp_path):
    data = read_coco(tmp_path, coco())
    assert contents(data) == {
        "b.jpg": [("dog", 0, 0, 9, 9)],
        "a.jpg": [CAT, ("dog", 10, 20, 42, 52)],
        "c.jpg": [],
    }
    assert data.classes == ["dog", "cat"]
    assert [boxes.difficult.tolist() for boxes in data.boxes] == [[True], [False, False], []]
    assert data.boxes[0].extras["crowd"].all()
    np.testing.assert_allclose(data.boxes[1].extras["angle"], [np.nan, 45])


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (coco(annotations=[{"image_id": 8, "category_id": 0, "bbox": [1, 1, 1, 1]}]), "image_id 8"),
        (
            coco(annotations=[{"image_id": 0, "category_id": 0, "bbox": [1, 1, 1]}]),
            r"\[x, y, width, height\]",
        ),
        (
            coco(annotations=[{"image_id": 0, "category_id": 0, "bbox": [1, 1, 1, None]}]),
            r"annotations\[0\].bbox",
        ),
        (coco(images=[{"id": 0, "file_name": "a.jpg"}] * 2), "used twice"),
        ([{"image_id": 0, "bbox": [1, 1, 1, 1]}], "not COCO"),
        ('{"images": [', "not valid JSON"),
        ('{"images": [], "info": ' + "[" * 200_000, "nested"),
    ],
    ids=range(7),
)
def test_damaged_coco_is_named(tmp_path, document, cause):
    with pytest.raises(HingeboxError, match=f"set.json.*{cause}"):
        read_coco(tmp_path, document)


def test_labelme_shapes(tmp_path):
    shapes = [
        {"label": "cat", "shape_type": "rectangle", "points": [[50, 20], [10, 60]]},
        {"label": "disc", "shape_type": "circle", "points": [[30, 30], [33, 34]]},
        {"label": "old", "points": [[5, 9], [1, 2], [8, 3]]},
        {"label": "dot", "shape_type": "point", "points": [[5, 9]]},
    ]
    data = read(make(tmp_path, {"a.json": {"shapes": shapes, "imagePath": "..\\old\\a.jpg"}, "a.jpg": None}))
    assert contents(data) == {"a.jpg": [CAT, ("disc", 25, 25, 35, 35), ("old", 1, 2, 8, 9)]}
    assert len(data.problems) == 1


def test_labelme_embedded_image(tmp_path):
    texture().save(stream := io.BytesIO(), "PNG")
    document = {
        "shapes": [],
        "imagePath": "../gone.png",
        "imageData": base64.b64encode(stream.getvalue()).decode(),
    }
    data = read(make(tmp_path, {"a.json": document}))
    assert data.names == ["gone.png"]
    np.testing.assert_array_equal(data.pixels(0), texture())


@given(st.floats(1, 89) | st.floats(-89, -1), st.floats(1.2, 8), st.booleans())
def test_outline_gives_the_angle_it_was_turned_by(degrees, aspect, backwards):
    along = np.array([np.cos(np.radians(degrees)), -np.sin(np.radians(degrees))])  # y runs down
    across = along[::-1] * (-1, 1)
    # An extra vertex on one side must not pull the axis.
    steps = [(-1, -1), (0.9, -1), (1, -1), (1, 1), (-1, 1)][:: -1 if backwards else 1]
    points = np.array([500 + 10 * (aspect * a * along + b * across) for a, b in steps])
    shapes = orient(np.concatenate([points, points + 7]), np.array([5, 5]))
    np.testing.assert_allclose(shapes, [[degrees, 20 * aspect, 20]] * 2, atol=1e-6)
