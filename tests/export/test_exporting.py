"""The graph is a second statement of detection; these tests hold it to the first."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx_files import assert_same, open_file
from PIL import Image
from star_models import random_image, random_model

import hingebox as hb
from hingebox.cli import main
from hingebox.detector.calibration import Calibration
from hingebox.detector.context import LAYOUT_TERMS, Context
from hingebox.search.suppression import Suppression

SAVED = Path(__file__).parents[1] / "detector/version1"


@pytest.fixture
def compare(tmp_path):
    def compare(detector, image, **selection):
        hb.export_onnx(detector, tmp_path / "model.onnx", image.shape[1::-1], **selection)
        expected, run = detector.detect(image, **selection), open_file(tmp_path / "model.onnx")
        assert len(expected)
        assert_same(run(image), expected)
        return run

    return compare


def random_detector(random, image, changes=None, **switches):
    """Its floors let the best few dozen windows through, and its thresholds half of those."""
    model = replace(random_model(random, **switches)[0], **changes or {})
    inputs = 3 + 2 * max(len(c.parts) for c in model.components)
    model = replace(model, box_prediction=random.normal(0, 0.05, (len(model.components), inputs, 4)))
    rule = Suppression(random.uniform(0.3, 0.6, (2, 2)), random.uniform(0.6, 1, (2, 2)), voting=0.4)
    lowest = dict.fromkeys(model.classes, -1e3)
    unsuppressed = Suppression(np.ones((2, 2)), np.ones((2, 2)))
    scores = hb.Detector(model, lowest, lowest, unsuppressed).detect(image).score
    thresholds, floors = (dict.fromkeys(model.classes, scores[n : n + 2].mean()) for n in (30, 60))
    return hb.Detector(model, thresholds, floors, rule)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "switches",
    [{}, {"displacement": None}, {"parts": False, "counts_hidden": True, "occlusion": True}],
    ids=str,
)
def test_random_models(compare, seed, switches):
    random = np.random.default_rng(seed)
    image = random_image(random, 70, 110)
    compare(random_detector(random, image, **switches), image, all=bool(seed))


@pytest.mark.parametrize("sizes", [((14.0, 30.0), (50.0, 60.0)), ((130.0, 200.0),) * 2])
def test_classes_of_sizes_that_enlarge_or_halve_the_image(compare, sizes):
    random = np.random.default_rng(2)
    image = random_image(random, *((50, 70) if sizes[0][0] < 50 else (250, 300)))
    compare(random_detector(random, image, {"size_ranges": sizes}), image)


@pytest.mark.parametrize("rotations", [4, 5])
def test_rotations(compare, rotations):
    random = np.random.default_rng(3)
    image = random_image(random, 70, 90)
    changes = {"rotations": rotations, "roundness": (0.2, 0.9), "size_ranges": ((45.0, 46.0),) * 2}
    run = compare(random_detector(random, image, changes), image, all=True)
    assert run(image).extras["angle"].any()


@pytest.mark.parametrize(
    "selection",
    [{}, {"all": True}, {"min_confidence": 0.4}, {"min_size": 45, "max_size": 70, "levels_per_octave": 3}],
    ids=str,
)
def test_context_and_confidence(compare, selection):
    random = np.random.default_rng(4)
    image = random_image(random, 100, 130)
    detector = random_detector(random, image, parts=False)
    detector = replace(detector, context=Context(random.normal(0, 0.1, (2, 2 + LAYOUT_TERMS))))
    scores = detector.detect(image, all=True).score
    knots = np.linspace(scores.min() + 0.01, scores.max() - 0.01, 6)
    compare(
        replace(detector, calibration=Calibration(knots, np.sort(random.random((2, 6))))), image, **selection
    )


def test_an_image_without_objects_gives_empty_outputs(tmp_path):
    detector = hb.load(SAVED / "parts.safetensors")
    classes = len(detector.classes)
    detector = replace(
        detector,
        context=Context(np.ones((classes, classes + LAYOUT_TERMS))),
        calibration=Calibration(np.zeros(1), np.ones((classes, 1))),
        floors=dict.fromkeys(detector.classes, 50.0),
    )
    hb.export_onnx(detector, tmp_path / "model.onnx", (60, 50))
    assert open_file(tmp_path / "model.onnx")(np.zeros((50, 60, 3), np.uint8)).xyxy.shape == (0, 4)


def test_a_model_of_deep_images_takes_their_samples_and_widens_its_window(compare):
    random = np.random.default_rng(5)
    image = random_image(random)
    detector = replace(random_detector(random, image, parts=False), intensity=[1000.0, 2000.0])
    run = compare(detector, deep := image.astype(np.float32) * 4 + 1000, all=True)
    assert_same(run(deep * 3), detector.detect(deep * 3, all=True))


def test_a_voc_release5_model(compare, shared_data):
    photo = Image.open(shared_data / "release5/golden/000084.png").reduce(3)
    compare(hb.load(shared_data / "release5/VOC2007/person_final.mat"), np.asarray(photo), all=True)


def test_the_command_writes_a_valid_file_of_standard_operators(tmp_path):
    image, model, output = (
        np.asarray(Image.open(SAVED / "scene.png")),
        SAVED / "parts.safetensors",
        tmp_path / "é.onnx",
    )
    arguments = ["export", str(model), "-o", str(output), "--size", "{1}x{0}".format(*image.shape)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    written = onnx.load(output)
    onnx.checker.check_model(written, full_check=True)
    assert [each.domain for each in written.opset_import] == [""]
    assert_same(open_file(output)(image), hb.load(model).detect(image))
    assert "--overwrite" in CliRunner().invoke(main, arguments).stderr


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        ("subwindow", [], "branch-and-bound"),
        ("parts", ["--size", "20000x20000"], "too large"),
        ("parts", ["--size", "6x6"], "larger size"),
        ("parts", ["--size", "640"], "640x480"),
        ("parts", ["--min-confidence", "0.5"], "no confidences"),
    ],
)
def test_refusals_give_the_reason_and_write_nothing(tmp_path, model, options, reason):
    result = CliRunner().invoke(
        main, ["export", str(SAVED / f"{model}.safetensors"), "-o", str(tmp_path / "m.onnx"), *options]
    )
    assert result.exit_code and reason in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_model_itself_is_never_replaced(tmp_path):
    hb.load(SAVED / "parts.safetensors").save(model := tmp_path / "model")
    assert CliRunner().invoke(main, ["export", str(model), "-o", str(model), "--overwrite"]).exit_code == 1
    assert hb.load(model).classes
