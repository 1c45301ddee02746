import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hingebox import Boxes, Dataset, HingeboxError, HingeboxWarning, evaluate
from hingebox.evaluation.matching import FALSE, IGNORED, TRUE, match


def at(*lefts, **columns):
    return Boxes([(x, 0, x + 10, 10) for x in lefts], **columns)


def dataset(*boxes, classes=None):
    return Dataset([f"{index}.jpg" for index in range(len(boxes))], boxes, classes)


def test_voc_measures_worked_on_paper():
    """Four objects. The detections that count go hit, miss, miss, hit, hit: precision 1, 2/4, 3/5."""
    truth = [at(0, 20, 40, extras={"difficult": [False, False, True]}), at(0, 20)]
    found = [at(0, 1, 40, 22, 40, score=[9, 8, 7, 5, 4.5]), at(60, 0, score=[6, 4])]
    matches = match(found, truth, "object")
    assert matches.outcome.tolist() == [TRUE, FALSE, IGNORED, FALSE, TRUE, IGNORED, TRUE]
    assert (matches.image.tolist(), matches.row.tolist()) == ([0, 0, 0, 1, 0, 0, 1], [0, 1, 2, 0, 3, 4, 1])
    result = evaluate(found, dataset(*truth), threshold=5)
    assert result.ap50 == pytest.approx((1 + 0.6 + 0.6) / 4)
    assert result.ap50_11point == pytest.approx((3 * 1 + 5 * 0.6) / 11)
    assert result.ap75 == pytest.approx((1 + 0.4) / 4)  # the box at 22 overlaps by 2/3
    assert (result.precision, result.recall, result.objects) == (1 / 3, 1 / 4, 4)


def test_voc_does_not_move_on_to_the_second_best_object():
    assert match([at(0, 1, score=[2, 1])], [at(0, 3)], "object").outcome.tolist() == [TRUE, FALSE]


def test_overlap_of_exactly_a_half_counts():
    assert evaluate([Boxes([0, 0, 10, 5], score=1)], dataset(at(0))).ap50 == 1


def test_crowd_excuses_any_number_of_detections():
    truth = Boxes(
        [[0, 0, 10, 10], [0, 0, 100, 10]], extras=dict.fromkeys(("crowd", "difficult"), (False, True))
    )
    outcome = match([at(50, 70, 0, 200, score=[4, 3, 2, 1])], [truth], "object").outcome
    assert outcome.tolist() == [IGNORED, IGNORED, TRUE, FALSE]


def test_no_detections_and_no_objects():
    data = dataset(at(0, 20, label=["cat", "dog"]), classes=["cat", "dog", "bird"])
    result = evaluate([at(0, 50, label=["cat", "bird"], score=1)], data)
    assert (result.ap50, result.classes["dog"].ap50) == (0.5, 0)
    assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["classes"]["bird"]["ap50"] is None
    assert evaluate([Boxes()], data).coco_ap == 0


class CatFinder:
    classes = ("cat",)
    thresholds = {"cat": 0.0}  # noqa: RUF012

    def detect(self, image, all, threads):
        if image == "1.jpg":
            raise HingeboxError("cannot read 1.jpg")
        return at(0, label="cat", score=-0.5) if all else Boxes()


def test_detector_is_scored_on_its_own_classes_and_readable_images():
    with pytest.warns(HingeboxWarning) as caught:
        result = evaluate(CatFinder(), dataset(at(0, 20, label=["cat", "dog"]), at(0, label="cat")))
    assert (result.ap50, result.recall, result.images, list(result.classes)) == (1, 0, 1, ["cat"])
    assert "dog" in str(caught[0].message)
    assert "1.jpg" in str(caught[1].message)
    with pytest.raises(HingeboxError, match=r"finds cat.*labels are Cat"):
        evaluate(CatFinder(), dataset(at(0, label="Cat")))


@given(st.integers(0, 10**6), st.sampled_from([2, 5, 100]))
def test_coco_ap_equals_pycocotools(seed, most):
    random, names = np.random.default_rng(seed), np.array(["a", "b", "c"])

    def scatter(count, **columns):
        # A coarse grid, so that overlaps and scores tie.
        corner = random.integers(0, 3, (count, 2)) * 2
        corners = np.hstack([corner, corner + random.integers(4, 8, (count, 2)) * 2])
        return Boxes(corners, random.choice(names, count), random.integers(0, 9, count), **columns)

    def rows(groups):
        return [
            {
                "image_id": image,
                "category_id": "abc".index(label),
                "bbox": [*box[:2], *box[2:] - box[:2]],
                "score": score,
                "iscrowd": int(crowd),
                "area": 1,
            }
            for image, boxes in enumerate(groups)
            for box, label, score, crowd in zip(
                boxes.xyxy, boxes.label, boxes.score, boxes.difficult, strict=True
            )
        ]

    crowds = [random.random(count) < 0.15 for count in random.integers(0, 9, 5)] + [np.zeros(1, bool)]
    truth = [scatter(len(crowd), extras={"crowd": crowd, "difficult": crowd}) for crowd in crowds]
    found = [scatter(count) for count in [*random.integers(0, 25, 5), 1]]
    labels = COCO()
    labels.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(6)],
        "categories": [{"id": index} for index in range(3)],
        "annotations": [row | {"id": index} for index, row in enumerate(rows(truth), 1)],
    }
    labels.createIndex()
    peer = COCOeval(labels, labels.loadRes(rows(found)), "bbox")
    peer.params.maxDets, peer.params.areaRng = [most], peer.params.areaRng[:1]
    peer.evaluate()
    peer.accumulate()
    precision = peer.eval["precision"]
    ours = evaluate(found, dataset(*truth, classes=names), max_detections=most)
    assert ours.coco_ap == pytest.approx(precision[precision > -1].mean(), abs=1e-12)
