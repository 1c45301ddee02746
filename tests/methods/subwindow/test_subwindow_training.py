import copy
import pickle
import subprocess
import sys
from itertools import count

import numpy as np
import pytest
from scipy import ndimage

import hingebox as hb
from hingebox.boxes import iou
from hingebox.methods.pace import Pace, Turn
from hingebox.methods.subwindow.learner import SubwindowLearner
from hingebox.methods.subwindow.model import SubwindowModel
from hingebox.methods.subwindow.options import SubwindowOptions
from hingebox.parallel import SERIAL
from hingebox.progress import Progress

QUICK = {"method": "subwindow", "words": 64, "zoom": 1, "cells": 8, "threads": 1}


def scene(random, labels, size=(130, 210)):
    """Blotchy ground, with a patch of stripes or of checks for each label, side by side."""
    pixels = 128 + 300 * ndimage.gaussian_filter(random.normal(size=(*size, 3)), (3, 3, 0))
    boxes = []
    for slot, label in zip(random.permutation(2), labels, strict=False):
        width, height = random.integers(45, 70, 2)
        x, y = 110 * slot + random.integers(0, 90 - width), random.integers(0, size[0] - height)
        down, across = np.indices((height, width)) // 6
        pixels[y : y + height, x : x + width] = (
            40 + 170 * ((down + across * (label == "checks")) % 2)[..., None]
        )
        boxes.append((x, y, x + width, y + height))
    return pixels.clip(0, 255).astype(np.uint8), hb.Boxes(boxes, list(labels))


def scenes(seed, contents):
    random = np.random.default_rng(seed)
    return hb.Dataset(*zip(*(scene(random, labels) for labels in contents), strict=True))


CONTENTS = [["stripes"], ["checks"], ["stripes", "checks"], ["stripes", "stripes"], ["checks", "checks"], []]


@pytest.fixture(scope="module")
def data():
    return scenes(0, CONTENTS * 3)


@pytest.fixture(scope="module")
def unseen():
    return scenes(1, CONTENTS * 2)


@pytest.fixture(scope="module")
def detector(data):
    return hb.train(data, **QUICK)


@pytest.fixture(scope="module")
def reranked(data):
    return hb.train(data, **QUICK, kernel="linear", rerank=True, val=False)


def assert_same(one, other):
    for column in ("xyxy", "label", "score"):
        np.testing.assert_array_equal(getattr(one, column), getattr(other, column))


def test_every_object_of_each_class_is_found_at_the_default_threshold(detector, unseen):
    result = hb.evaluate(detector, unseen)
    assert (result.ap50, result.precision, result.recall) == (1, 1, 1)
    assert result.ap75 > 0.7


@pytest.mark.parametrize("kernel", ["linear", "chi2", "intersection", "pyramid-match"])
def test_each_kernel_trains_and_survives_a_file(kernel, data, unseen, tmp_path):
    trained = hb.train(data, **QUICK, kernel=kernel, classes=["checks"], val=False, mirror=False)
    assert hb.evaluate(trained, unseen.select("checks")).ap50 > 0.95
    trained.save(tmp_path / "model.safetensors")
    for twin in (hb.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(trained))):
        assert_same(twin.detect(unseen.images[4], all=True), trained.detect(unseen.images[4], all=True))


def test_reranking_changes_scores_and_keeps_boxes(reranked, data, unseen):
    plain = hb.train(data, **QUICK, kernel="linear", val=False).detect(unseen.images[2], threshold=0)
    again = reranked.detect(unseen.images[2], threshold=0)
    assert sorted(again.xyxy.tolist()) == sorted(plain.xyxy.tolist())
    assert len(plain) == 2
    assert not np.allclose(again.score, plain.score)


def test_structured_training_gives_tighter_boxes_than_binary(data, unseen):
    def tightness(structured):
        trained = hb.train(data, **QUICK, kernel="linear", structured=structured, val=False)
        pairs = zip(unseen.images, unseen.boxes, strict=True)
        overlaps = [
            iou(truth.xyxy, trained.detect(image).xyxy).max(axis=1, initial=0) for image, truth in pairs
        ]
        return np.concatenate(overlaps).mean()

    assert tightness(True) > tightness(False) > 0.3


def test_threads_and_a_full_cache_do_not_change_the_model(data):
    one, two = (hb.train(data[:6], **QUICK | {"threads": threads}, val=False).model for threads in (1, 2))
    learner = SubwindowLearner(
        data[:6], SubwindowOptions(words=64, zoom=1, cells=8), 0, SERIAL, Progress(), 1 << 30, Pace()
    )
    learner.cache = type(learner.cache)(data[:6], learner.cache.features, capacity=0)
    for other in (two, learner.finish(None)):
        assert other.state()[0] == one.state()[0]
        np.testing.assert_equal(other.state()[1], one.state()[1])


@pytest.mark.parametrize("looks", [1, 20, 60, 150])
@pytest.mark.parametrize("options", [{}, {"structured": False}, {"kernel": "linear", "rerank": True}])
def test_a_time_limit_is_shared_among_the_classes(looks, options, data, unseen, monkeypatch):
    clock = count()
    monkeypatch.setattr(Pace, "elapsed", property(lambda _: next(clock)))
    trained = hb.train(data, **QUICK, **options, time_limit=looks)
    assert trained.training["cut_short"] and next(clock) < looks + 60
    least = 0.3 if looks < 60 or "structured" in options else 0.8
    assert min(each.ap50 for each in hb.evaluate(trained, unseen).classes.values()) > least


def test_a_rare_class_is_learned_however_late_it_is(unseen, monkeypatch):
    monkeypatch.setattr(Pace, "turn", lambda pace, *_: Turn(pace, 0))
    trained = hb.train(scenes(0, [["stripes"]] * 40 + [["checks"]]), **QUICK, val=False, time_limit="1h")
    assert hb.evaluate(trained, unseen).classes["checks"].ap50 > 0


def test_zoom_keeps_boxes_in_the_images_own_pixels(data, unseen):
    trained = hb.train(data, **QUICK | {"zoom": 0.7}, val=False)
    assert hb.evaluate(trained, unseen).ap50 > 0.95


def test_a_flat_or_tiny_image_has_no_object(detector):
    assert not len(detector.detect(np.full((130, 210), 90, np.uint8), threshold=-100))
    assert not len(detector.detect(np.eye(3, dtype=np.uint8) * 255, threshold=-100))


def test_the_count_of_objects_is_not_capped(detector, unseen):
    found = detector.detect(np.tile(unseen.images[4], (4, 4, 1)))
    assert len(found) == 32


def test_size_limits_replace_the_stored_ones(detector, unseen):
    found = detector.detect(unseen.images[2], threshold=-100, max_size=30)
    assert len(found)
    assert np.prod(found.xyxy[:, 2:] - found.xyxy[:, :2], axis=1).max() <= 900


def test_one_image_trains(data):
    trained = hb.train(data[:1], method="subwindow", classes=["stripes"], words=27, threads=1)
    assert iou(trained.detect(data.images[0]).xyxy[:1], data.boxes[0].xyxy).item() > 0.7


def test_flat_training_images_are_named():
    flat = hb.Dataset([np.zeros((50, 50), np.uint8)], [hb.Boxes([5, 5, 40, 40])])
    with pytest.raises(hb.HingeboxError, match="flat"):
        hb.train(flat, **QUICK)


def test_detection_does_not_import_scikit_learn(detector, tmp_path):
    detector.save(tmp_path / "model.safetensors")
    script = (
        "import sys, numpy, hingebox\n"
        "hingebox.load(sys.argv[1]).detect(numpy.eye(99, dtype='u1') * 255)\n"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.safetensors"], check=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda values, arrays: values.update(zoom=1e6),
        lambda values, arrays: values.update(style="orb"),
        lambda values, arrays: values.update(colour=False),
        lambda values, arrays: values.update(classes=[]),
        lambda values, arrays: values["classes"][0].update(name=values["classes"][1]["name"]),
        lambda values, arrays: values["classes"][0].update(steps=0),
        lambda values, arrays: values["classes"][0].update(sizes=[9, 3]),
        lambda values, arrays: values["classes"][0].update(aspects=None),
        lambda values, arrays: values["classes"][0]["scorer"].update(levels=2),
        lambda values, arrays: values["classes"][0]["scorer"].update(bias=float("nan")),
        lambda values, arrays: values["classes"][0]["ranker"].update(tree=True),
        lambda values, arrays: arrays.pop("1.scorer.weights"),
        lambda values, arrays: arrays.update(codebook=arrays["codebook"][1:]),
        lambda values, arrays: arrays["0.ranker.counts"].fill(-3),
        lambda values, arrays: arrays["0.ranker.starts"].put(1, 10**9),
    ],
)
def test_a_damaged_model_is_refused(reranked, damage):
    values, arrays = copy.deepcopy(reranked.model.state())
    SubwindowModel.from_state(values, arrays)
    damage(values, arrays)
    with pytest.raises(hb.HingeboxError, match="subwindow model"):
        SubwindowModel.from_state(values, arrays)
