"""Every method trains, saves and exports with a network's features."""

from importlib import import_module

import numpy as np
import pytest
from networks import save_tiny_network
from onnx_files import assert_same, open_file
from scenes import scenes

import hingebox as hb
from hingebox.features.network.backbone import Backbone
from hingebox.methods.star import model as star_model


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return save_tiny_network(tmp_path_factory.mktemp("network") / "tiny.onnx")


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("rigid", {}),
        ("parts", {}),
        ("truncation", {"mirror": False}),
        ("subwindow", {"words": 27, "zoom": 1}),
    ],
)
def test_each_method_learns_from_a_network(method, options, network, tmp_path):
    detector = hb.train(scenes(6), method=method, features=network, val=False, threads=1, **options)
    detector.save(tmp_path / "model")
    loaded, unseen = hb.load(tmp_path / "model"), scenes(4, seed=1)
    assert hb.evaluate(loaded, unseen, threads=1).ap50 > 0.7
    found = detector.detect(unseen.images[0], all=True)
    np.testing.assert_array_equal(loaded.detect(unseen.images[0], all=True).score, found.score)
    if method == "parts":
        hb.export_onnx(detector, tmp_path / "model.onnx", (160, 80), all=True)
        assert_same(open_file(tmp_path / "model.onnx")(unseen.images[0]), found)


def test_templates_learn_flipped_objects_from_one_pass_of_each_picture(network, monkeypatch):
    passes, run = [], Backbone.run
    monkeypatch.setattr(Backbone, "run", lambda self, x, *a: passes.append(x.tobytes()) or run(self, x, *a))
    monkeypatch.setattr(import_module("hingebox.training.train"), "warn_if_blind", lambda *_: None)
    detector = hb.train(scenes(5, ["flag"]), method="rigid", features=network, val=False, threads=1)
    flipped = scenes(4, ["galf"], seed=1)
    assert len(set(passes)) == len(passes) > 50
    flipped = hb.Dataset(flipped.images, [boxes.replace(label="flag") for boxes in flipped.boxes])
    assert hb.evaluate(detector, flipped, threads=1).ap50 > 0.7

    whole = detector.detect(flipped.images[0])
    monkeypatch.setattr(star_model, "_MOST_PIXELS_AT_ONCE", 0)
    np.testing.assert_allclose(detector.detect(flipped.images[0]).score, whole.score, atol=1e-3)
