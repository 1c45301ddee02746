import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

import hingebox as hb
from hingebox.boxes import Boxes, iou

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


FOUND = Boxes(
    [[10, 20, 50, 80], [0, 0, 4, 4]], ["dog", "cat"], [1.5, -0.2], [0.9, 0.3], extras={"component": [2, 0]}
)


def test_to_pandas():
    assert FOUND.to_pandas().iloc[0].tolist() == ["dog", 1.5, 0.9, 10, 20, 50, 80, 2]
    assert list(Boxes().to_pandas()) == ["label", "score", "confidence", "x0", "y0", "x1", "y1"]


def test_to_supervision():
    supervision = pytest.importorskip("supervision")
    detections = FOUND.to_supervision(["cat", "cow", "dog"]).with_nms()
    assert (detections.class_id.tolist(), detections["class_name"].tolist()) == ([2, 0], ["dog", "cat"])
    assert detections.confidence.tolist() == pytest.approx([0.9, 0.3])
    for each in (
        detections,
        Boxes().to_supervision([]),
        FOUND.replace(confidence=np.nan).to_supervision(["cat", "dog"]),
    ):
        assert supervision.BoxAnnotator().annotate(np.zeros((90, 90, 3), np.uint8), each).any() == bool(
            len(each)
        )
    with pytest.raises(hb.HingeboxError, match="dog"):
        FOUND.to_supervision(["cat"])


def test_pycocotools_reads_coco_results():
    labels = COCO()
    labels.dataset = {
        "info": {},
        "images": [{"id": 7}],
        "categories": [{"id": 3}, {"id": 18}],
        "annotations": [],
    }
    labels.createIndex()
    read = labels.loadRes(json.loads(json.dumps(FOUND.to_coco(np.int64(7), {"cat": 3, "dog": 18})))).anns[1]
    assert (read["category_id"], read["bbox"], read["area"], read["score"]) == (
        18,
        [10, 20, 40, 60],
        2400,
        1.5,
    )
