from dataclasses import replace

import numpy as np
import pytest
from scenes import Notes, scenes

import hingebox as hb
from hingebox.boxes import iou
from hingebox.methods.star import learner, views
from hingebox.parallel import SERIAL
from hingebox.training import outcome
from hingebox.training.validation import Validation

QUICK = {"method": "rigid", "val": False}


@pytest.mark.parametrize("method", ["parts", "rigid", "truncation"])
def test_learns_two_classes_and_gives_each_object_one_label(method):
    notes, unseen = Notes(), scenes(10, ("wedge", "tee"), seed=1)
    detector = hb.train(
        scenes(16, ("wedge", "tee")), method=method, val=scenes(6, ("wedge", "tee"), seed=2), progress=notes
    )
    result = hb.evaluate(detector, unseen)
    assert result.ap50 > 0.95 and result.precision > 0.9 and result.recall > 0.9
    found = detector.detect(unseen.images[0])
    assert sorted(found.label) == sorted(unseen.boxes[0].label)
    assert (found.parts.shape[1] > 0) == (method == "parts")
    assert "threshold" in notes.text and "held-out objects" in notes.text
    assert notes.done == pytest.approx(notes.expected, rel=0.2)


@pytest.mark.parametrize("method", ["parts", "truncation"])
def test_one_seed_gives_one_file_on_any_thread_count(method, tmp_path):
    data, files = scenes(6), []
    for seed, threads in ((0, 1), (0, 3), (1, 3)):
        hb.train(data, method=method, val=data[:1], seed=seed, threads=threads).save(tmp_path / "model")
        files.append((tmp_path / "model").read_bytes())
    assert files[0] == files[1]
    assert files[1][-2000:] != files[2][-2000:]


def test_one_box_trains_and_is_not_validated():
    notes, data = Notes(), scenes(1, slots=(1, 1))
    found = hb.train(data, progress=notes).detect(data.images[0])
    assert "not validated" in notes.text
    assert iou(found.xyxy, data.boxes[0].xyxy)[0] > 0.6


def test_bad_boxes_and_files_are_named_and_the_rest_trains(tmp_path):
    data = scenes(30)
    (tmp_path / "broken.jpg").write_bytes(b"not an image")
    odd = hb.Boxes([[5, 5, 5, 30], [900, 0, 950, 40], [0, 0, 160, 4]], "wedge")
    boxes = [hb.Boxes.concatenate([data.boxes[0], odd]), *data.boxes[1:], data.boxes[0]]
    with pytest.warns(hb.HingeboxWarning) as caught:
        detector = hb.train(hb.Dataset([*data.images, tmp_path / "broken.jpg"], boxes), **QUICK)
    said = " ".join(str(each.message) for each in caught)
    for name in ("broken.jpg", "[5, 5, 5, 30]", "[900, 0, 950, 40]", "[0, 0, 160, 4]"):
        assert name in said
    assert hb.evaluate(detector, scenes(5, seed=1)).ap50 > 0.95


def test_labels_drawn_on_an_unrotated_image_are_pointed_out():
    data = scenes(2)
    with pytest.warns(hb.HingeboxWarning, match="not the size.*image-1"):
        hb.train(hb.Dataset(data.images, data.boxes, stated_sizes=[(160, 80), (80, 160)]), **QUICK)


def test_difficult_objects_are_not_background():
    data = scenes(12, slots=(3, 1))
    marked = data.with_boxes(
        [boxes.replace(extras={"difficult": [False, True, True]}) for boxes in data.boxes]
    )
    unmarked = data.with_boxes([boxes[:1] for boxes in data.boxes])
    image = scenes(1, seed=1).images[0]
    shielded, poisoned = (
        hb.train(each, **QUICK).detect(image, all=True).score[:2].min() for each in (marked, unmarked)
    )
    assert shielded > 0 > poisoned


def test_no_mirror_tells_left_from_right():
    data, unseen = scenes(16, ("flag", "galf")), scenes(8, ("flag", "galf"), seed=1)
    assert hb.evaluate(hb.train(data, mirror=False, **QUICK), unseen).ap50 > 0.95
    mirrored = hb.train(scenes(8, ("flag",)), **QUICK).detect(scenes(1, ("galf",), seed=2).images[0])
    assert len(mirrored) == 2


def test_half_the_labels_give_the_same_counts():
    data, unseen, notes = scenes(12, slots=(4, 3)), scenes(3, slots=(4, 3), seed=1), Notes()
    random = np.random.default_rng(0)
    halved = data.with_boxes([boxes[random.random(len(boxes)) < 0.5] for boxes in data.boxes])
    result = hb.evaluate(hb.train(halved, method="rigid", progress=notes), unseen)
    assert "seem to be labelled" in notes.text
    assert result.recall > 0.85 and result.precision > 0.85


def test_rotations_find_turned_objects_and_their_angle():
    detector = hb.train(scenes(6, ("tee",)), rotations=True, **QUICK)
    for angle in (0, 40, 90, -135):
        unseen = scenes(1, ("tee",), seed=3, angles=(angle,))
        found = detector.detect(unseen.images[0])[:2]
        assert (iou(unseen.boxes[0].xyxy, found.xyxy).max(axis=1) > 0.5).all()
        assert (abs(found.extras["angle"] - angle) <= 23).all()


def test_truncation_reports_the_visible_part():
    detector, unseen = (
        hb.train(scenes(30, ("tee",)), method="truncation", val=False),
        scenes(1, ("tee",), seed=4, slots=(1, 1)),
    )
    x0, y0, x1, y1 = unseen.boxes[0].xyxy[0]
    edge = round(x0 + 0.35 * (x1 - x0))
    whole, cut = (
        detector.detect(image, all=True)[0] for image in (unseen.images[0], unseen.images[0][:, edge:])
    )
    assert whole.extras["visible"][0] == 1 and 0.4 < cut.extras["visible"][0] < 0.9
    assert iou(cut.xyxy, np.array([[0, y0, x1 - edge, y1]])) > 0.6


def test_large_images_train_in_tiles_with_each_object_once(monkeypatch):
    monkeypatch.setattr(views, "_MOST_CELLS", 900)
    data = scenes(2, slots=(6, 4))
    tiles = views.make_views(data.sizes, views.labelled_objects(data), [(40, 80)], np.array([6]))
    assert len(tiles) > 4
    targets = np.concatenate(
        [(tile.targets(0)["box"] + tile.region[:2] * 2)[np.argsort(tile.targets(0)["key"])] for tile in tiles]
    )
    np.testing.assert_allclose(
        np.sort(targets, axis=0), np.sort(hb.Boxes.concatenate(data.boxes).xyxy, axis=0)
    )
    assert hb.evaluate(hb.train(data, **QUICK), scenes(4, seed=1)).ap50 > 0.95


def crops_of(data, backgrounds=()):
    corners = [boxes.xyxy[0].astype(int) for boxes in data.boxes]
    crops = [image[y0:y1, x0:x1] for image, (x0, y0, x1, y1) in zip(data.images, corners, strict=True)]
    labels = [hb.Boxes([0, 0, *crop.shape[1::-1]], "wedge") for crop in crops]
    return hb.Dataset([*crops, *backgrounds], labels + [hb.Boxes()] * len(backgrounds))


def test_crops_and_backgrounds_train():
    detector = hb.train(
        crops_of(scenes(12, slots=(1, 1)), scenes(6, ("tee",), seed=2).images), method="rigid"
    )
    result = hb.evaluate(detector, scenes(6, seed=1))
    assert result.ap50 > 0.9 and result.recall > 0.8


def test_crops_alone_get_a_threshold_that_holds_on_scenes():
    result = hb.evaluate(hb.train(crops_of(scenes(12, slots=(1, 1)))), scenes(6, seed=1))
    assert result.precision > 0.7 and result.recall > 0.8


def test_large_backgrounds_are_mined_at_every_size():
    close_ups, (wide, unseen) = scenes(10, slots=(1, 1)), scenes(2, ("flag", "tee"), slots=(6, 5)).images
    detector = hb.train(hb.Dataset([*close_ups.images, wide], [*close_ups.boxes, hb.Boxes()]), **QUICK)
    assert len(detector.detect(wide)) == len(detector.detect(unseen)) == 0


def test_stated_partial_labels_hold_on_a_few_images():
    data = scenes(3, slots=(3, 2))
    detector = hb.train(data.with_boxes([boxes[::2] for boxes in data.boxes]), partial_labels=True, **QUICK)
    assert hb.evaluate(detector, scenes(6, seed=1)).recall > 0.8


def test_one_miss_in_a_small_sample_gets_no_warning(monkeypatch, recwarn):
    data = scenes(4, slots=(1, 1))
    blind = replace(hb.train(data, **QUICK), thresholds={"wedge": 99})
    monkeypatch.setattr(outcome, "_SELF_TEST_IMAGES", 1)
    outcome.warn_if_blind(blind, data, SERIAL)
    assert not recwarn
    with pytest.warns(hb.HingeboxWarning, match="0 of 1"):
        outcome.warn_if_blind(blind, data[:1], SERIAL)


def test_one_hit_in_four_gets_no_warning(recwarn):
    data = scenes(4, slots=(1, 1))
    detector = hb.train(data, **QUICK)
    second, first = sorted(detector.detect(image).score[0] for image in data.images)[-2:]
    outcome.warn_if_blind(replace(detector, thresholds={"wedge": (first + second) / 2}), data, SERIAL)
    assert not recwarn


def test_labels_that_miss_their_objects_get_a_warning():
    data, random = scenes(40, slots=(3, 2)), np.random.default_rng(0)
    corners = random.uniform(0, 110, (40, 2))
    with pytest.warns(hb.HingeboxWarning, match="few of its own training objects"):
        hb.train(
            data.with_boxes([hb.Boxes([*each, *each + 45], "wedge") for each in corners]), C=1e-3, **QUICK
        )


def test_choices_can_be_overridden():
    options = {
        "components": 2,
        "parts": 2,
        "filter_size": 5,
        "min_size": 30,
        "max_size": 70,
        "colour": False,
        "unbounded": True,
    }
    detector = hb.train(scenes(6), C=0.1, threshold=0.125, overlap=0.25, **options)
    model = detector.model
    assert [component.parts.shape for component in model.components] == [(2, 6, 6, 32)] * 4
    assert model.components[0].size == 5 and model.size_ranges == ((30, 70),) and model.displacement is None
    assert detector.thresholds == {"wedge": 0.125} and detector.suppression.overlap[0, 0] == 0.25
    assert detector.training["classes"]["wedge"]["setting"]["C"] == 0.1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"classes": ["Wedge"]}, "no class is named 'Wedge'"),
        ({"method": "yolo"}, "no method 'yolo'"),
        ({"method": "rigid", "features": "words"}, "rigid has no features 'words'"),
        ({"method": "rigid", "parts": 3}, "no option 'parts'"),
        ({"C": -1}, "C must be a number"),
        ({"components": 1.5}, "components must be a whole number"),
        ({"seed": None}, "seed must be"),
        ({"min_size": 200}, "no template fits any"),
        ({"memory": "lots"}, "such as 2GB"),
        ({"min_size": 50, "max_size": 20}, "min_size is above max_size"),
    ],
)
def test_bad_settings_are_named(keywords, message):
    with pytest.raises(hb.HingeboxError, match=message):
        hb.train(scenes(1), **keywords)


def test_no_boxes_is_an_error():
    with pytest.raises(hb.HingeboxError, match="no usable box"):
        hb.train(scenes(2).with_boxes([hb.Boxes()] * 2))


def test_faces_from_four_photos(shared_data):
    train, test = (
        hb.read_dataset(shared_data / f"dlib_faces/{name}.xml") for name in ("training", "testing")
    )
    assert hb.evaluate(hb.train(train), test).ap50 >= 0.95


def test_a_large_set_is_validated_with_its_first_setting_alone(monkeypatch):
    tried, adding = [], Validation.adding
    monkeypatch.setattr(
        Validation, "adding", lambda self, trials, *rest: tried.append(trials) or adding(self, trials, *rest)
    )
    data = scenes(3)
    for large in (3, 2):
        monkeypatch.setattr(learner, "LARGE_SET", large)
        detector = hb.train(data, method="rigid", val=data[:1])
    assert list(map(len, tried)) == [5, 1]
    assert tried[1][0].model.most_hits is not None and detector.model.most_hits is None
