import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scenes import scenes

import hingebox as hb
from hingebox.boxes import area, iou


@pytest.fixture(scope="module")
def detector():
    return hb.train(scenes(12, ("wedge", "tee")), val=False)


@pytest.fixture(scope="module")
def image():
    return scenes(1, ("wedge", "tee"), seed=5, slots=(3, 2)).images[0]


def assert_same(first, second):
    assert len(first)
    for column in ("xyxy", "label", "score", "parts"):
        np.testing.assert_array_equal(getattr(first, column), getattr(second, column))


def test_saved_pickled_and_threaded_copies_agree(detector, image, tmp_path):
    expected = detector.detect(image, all=True, threads=1)
    detector.save(tmp_path / "model.safetensors")
    Image.fromarray(image).save(tmp_path / "image.png")
    assert_same(expected, hb.load(tmp_path / "model.safetensors").detect(tmp_path / "image.png", all=True))
    assert_same(expected, pickle.loads(pickle.dumps(detector)).detect(Image.fromarray(image), all=True))
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: detector.detect(image, all=True, threads=2), range(16)):
            assert_same(expected, found)


def test_a_threshold_only_cuts_the_list(detector, image):
    everything = detector.detect(image, all=True)
    assert (np.diff(everything.score) <= 0).all() and np.isnan(everything.confidence).all()
    for threshold in np.quantile(everything.score, [0.1, 0.6, 0.9]):
        assert_same(everything[everything.score > threshold], detector.detect(image, threshold))


def test_sizes_and_region(detector, image):
    whole = detector.detect(image)
    assert len(whole) == 6
    right = detector.detect(image, region=(160, 0, 999, 160))
    assert len(right) == 2 and (iou(right.xyxy, whole.xyxy).max(axis=1) > 0.7).all()
    assert np.nanmin(right.parts[..., 2]) > 160
    assert len(detector.detect(image, max_size=25)) == 0
    tripled = np.asarray(Image.fromarray(image).resize((720, 480), Image.Resampling.BICUBIC))
    large = detector.detect(tripled, min_size=100, max_size=200)
    assert (iou(whole.xyxy * 3, large.xyxy).max(axis=1) > 0.6).all() and (area(large.xyxy) >= 100**2).all()


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (300, 9), (17, 17), (33, 20)])
def test_tiny_images_give_no_detections(detector, shape):
    found = detector.detect(np.zeros(shape, np.uint8))
    assert len(found) == 0 and found.xyxy.shape == (0, 4)


@pytest.mark.parametrize(
    "keywords",
    [
        {"region": (5, 5, 5, 9)},
        {"region": (1, 2)},
        {"min_size": 0},
        {"min_size": "3"},
        {"threshold": np.nan},
        {"threshold": 0, "all": True},
    ],
)
def test_bad_arguments_are_refused(detector, image, keywords):
    with pytest.raises(hb.HingeboxError):
        detector.detect(image, **keywords)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["format_version"], 99, "upgrade hingebox"),
        (["kind"], "os", "damaged"),
        (["crc32"], 1, "checksum"),
        (["thresholds"], {}, "damaged"),
        (["training", "classes"], 3, "damaged"),
        (["training", "classes", "tee", "ap50"], "x", "not a number"),
        (["intensity"], "high", "damaged"),
        (["model", "spec", "levels_per_octave"], 10**9, "levels an octave"),
        (["model", "rotations"], 10**6, "rotations"),
        (["model", "displacement"], -1, "parts that move"),
        (["model", "size_ranges", 0, 0], 1e-9, "size"),
        (["model", "components", 0, "anchors", 0, 0], 10**7, "anchors"),
        (["model", "components", 0, "overhang"], [10**6, 1], "overhangs"),
        (["model", "components", 0, "label"], 7, "class"),
    ],
)
def test_an_edited_model_is_refused(detector, tmp_path, place, value, message):
    path = tmp_path / "edited.safetensors"
    detector.save(path)
    with safe_open(path, "numpy") as file:
        holder = header = json.loads(file.metadata()["hingebox"])
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    save_file(load_file(path), tmp_path / "copy.safetensors", {"hingebox": json.dumps(header)})
    with pytest.raises(hb.HingeboxError, match=f"copy.safetensors.*{message}"):
        hb.load(tmp_path / "copy.safetensors")


def test_other_files_are_refused_by_name(detector, tmp_path):
    detector.save(tmp_path / "whole")
    whole = (tmp_path / "whole").read_bytes()
    contents = {
        "cut": whole[:-100],
        "flipped": whole[:-99] + b"\x55" + whole[-98:],
        "empty": b"",
        "pickled": pickle.dumps(1),
        "matlab": b"MATLAB 5.0" * 30,
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    save_file({"weight": np.zeros(3)}, tmp_path / "foreign")
    for name in [*contents, "foreign", "absent"]:
        with pytest.raises(hb.HingeboxError, match=name):
            hb.load(tmp_path / name)


def test_a_failed_save_leaves_the_old_file(detector, tmp_path, monkeypatch):
    path = tmp_path / "model"
    path.write_text("old")

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", full_disk)
    with pytest.raises(hb.HingeboxError, match="No space left"):
        detector.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
