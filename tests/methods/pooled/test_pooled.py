import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from networks import dinov2_weights, save_tiny_network
from onnx_files import assert_same, open_file
from safetensors.numpy import save_file
from scenes import Notes, scenes

import hingebox as hb
from hingebox.cli import main
from hingebox.errors import HingeboxError
from hingebox.features.network.backbone import Backbone
from hingebox.methods.pooled import scale
from hingebox.methods.pooled.model import PooledModel
from hingebox.training.outcome import suggest_network

CLASSES = ("wedge", "tee")
UNSEEN = scenes(6, CLASSES, seed=1)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return save_tiny_network(tmp_path_factory.mktemp("network") / "tiny.onnx")


@pytest.fixture(scope="module")
def training(network):
    passes, run, notes = [], Backbone.run, Notes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backbone, "run", lambda self, *given: passes.append(1) or run(self, *given))
        detector = hb.train(scenes(8, CLASSES), features=network, zoom=1, views=3, threads=2, progress=notes)
    return detector, len(passes), notes


@pytest.fixture
def detector(training):
    return training[0]


def test_it_finds_unseen_objects_tightly_from_one_pass_of_each_view(training):
    detector, passes, notes = training
    result = hb.evaluate(detector, UNSEEN, threads=1)
    assert detector.training["method"] == "pooled" and result.ap50 > 0.95 and result.ap75 > 0.8
    assert [sorted(detector.detect(image).label) for image in UNSEEN.images] == [
        sorted(b.label) for b in UNSEEN.boxes
    ]
    assert passes == 8 * 3 and notes.done == pytest.approx(notes.expected)


class Elsewhere:
    """Like another process, it sees only copies."""

    def map(self, work, items):
        return (pickle.loads(pickle.dumps(work))(pickle.loads(pickle.dumps(item))) for item in items)


def test_workers_and_validation_do_not_change_the_model(detector, network):
    other = hb.train(scenes(8, CLASSES), features=network, zoom=1, views=3, executor=Elsewhere(), val=False)
    for name, array in detector.model.state()[1].items():
        np.testing.assert_array_equal(other.model.state()[1][name], array)


def test_copies_threads_and_forks_detect_alike(detector, tmp_path):
    image = UNSEEN.images[0]
    expected = detector.detect(image, all=True, threads=2)
    detector.save(tmp_path / "model")
    copies = [hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(detector)), detector, detector]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda each: each.detect(image, all=True, threads=2), copies))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            found.append(pool.apply_async(detector.detect, [image], {"all": True, "threads": 2}).get(60))
    for each in found:
        np.testing.assert_array_equal(each.xyxy, expected.xyxy)
        np.testing.assert_array_equal(each.score, expected.score)


def test_windows_lose_and_double_nothing_and_export(detector, tmp_path, monkeypatch):
    wide = scenes(1, CLASSES, seed=2, slots=(6, 1))
    whole = detector.detect(wide.images[0])
    monkeypatch.setattr(scale, "_WINDOW", 40)
    assert len(list(detector.model.windows(480, 80, detector.model.size_ranges))) > 1
    tiled = detector.detect(wide.images[0])
    assert len(tiled) == len(whole) == 6
    np.testing.assert_allclose(np.sort(tiled.xyxy, axis=0), np.sort(whole.xyxy, axis=0), atol=2)
    hb.export_onnx(detector, tmp_path / "model.onnx", (480, 80))
    run = open_file(tmp_path / "model.onnx")
    assert_same(run(wide.images[0]), tiled)
    assert not len(run(np.zeros((80, 480, 3), np.uint8)))


def test_other_sizes_are_found_when_asked_for(detector):
    doubled = UNSEEN.images[0].repeat(2, axis=0).repeat(2, axis=1)
    found = detector.detect(doubled, min_size=70, max_size=130)
    np.testing.assert_allclose(
        np.sort(found.xyxy, axis=0), 2 * np.sort(UNSEEN.boxes[0].xyxy, axis=0), atol=10
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (200, 9), (60, 60, 3)])
def test_flat_and_thin_images_hold_nothing(detector, shape):
    assert not len(detector.detect(np.full(shape, 60, np.uint8)))


def test_one_image_background_and_a_time_limit_with_a_transformer(tmp_path):
    save_file(dinov2_weights(), tmp_path / "model.safetensors")
    one = scenes(1, CLASSES, seed=3)
    data = hb.Dataset([*one.images, np.zeros((30, 50, 3), np.uint8)], [*one.boxes, hb.Boxes()])
    detector = hb.train(data, features=tmp_path, image_cells=100, time_limit=0.001, threads=1)
    assert detector.training["cut_short"] and hb.evaluate(detector, one, threads=1).ap50 > 0.9
    hb.export_onnx(detector, tmp_path / "model.onnx", (160, 80))
    assert_same(open_file(tmp_path / "model.onnx")(one.images[0]), detector.detect(one.images[0]))


def test_damaged_state_is_refused(detector):
    values, arrays = detector.model.state()
    for changed_values, changed_arrays in [
        ({"classes": ["a", "a"]}, {}),
        ({"scale": {"relative": False, "value": 0}}, {}),
        ({}, {"scorers": arrays["scorers"][1:]}),
        ({}, {"extents": -arrays["extents"]}),
        ({}, {"projection": arrays["projection"][1:]}),
    ]:
        with pytest.raises(ValueError, match=r"^its? "):
            PooledModel.from_state(values | changed_values, arrays | changed_arrays)


def test_the_command_checks_the_weights(detector, network, tmp_path):
    detector.save(tmp_path / "model")
    detector.draw(UNSEEN.images[0], hb.Boxes()).save(tmp_path / "image.png")
    command = ["detect", str(tmp_path / "model"), str(tmp_path / "image.png"), "--weights"]
    right = CliRunner().invoke(main, [*command, str(network)])
    wrong = CliRunner().invoke(main, [*command, str(save_tiny_network(tmp_path / "other.onnx", 1))])
    assert right.exit_code == 0 and right.stdout.count("image.png") == 2
    assert wrong.exit_code == 1 and "SHA-256" in wrong.stderr


def test_wrong_requests_are_explained(network):
    for options, message in [
        ({"features": "dino"}, "dinov2, hog, resnet18, words or the path"),
        ({"features": "hog", "method": "pooled"}, "pooled has no features 'hog'"),
        ({"device": "cuda"}, "only on the CPU"),
        ({"features": network, "zoom": 1, "image_cells": 100}, "either zoom or image_cells"),
    ]:
        with pytest.raises(HingeboxError, match=message):
            hb.train(scenes(1), **options)


@pytest.mark.parametrize(
    ("outcome", "suggested"), [({"ap50": 0.3}, True), ({"ap50": 0.9}, False), ({}, False)]
)
def test_a_poor_hog_model_suggests_a_network(outcome, suggested):
    notes = Notes()
    suggest_network({"raccoon": outcome}, notes)
    assert ("--features dinov2" in notes.text) == suggested
