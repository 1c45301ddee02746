import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_files import contents, make, read, texture
from pycocotools.coco import COCO

from hingebox import Boxes, Dataset, HingeboxError
from hingebox.cli.options import READABLE_FORMATS, WRITABLE_FORMATS
from hingebox.data.formats.catalogue import FORMATS
from hingebox.data.writing import write_dataset

LABELS = st.sampled_from(["cat", "=1+1", "'=x", "-5", "no", "007", "a b", 'q"u,o;te', "<&>", "猫", "@é"])
CORNER = st.tuples(st.floats(0, 50), st.floats(0, 40), st.floats(2, 50), st.floats(2, 40))
BOXES = st.lists(st.tuples(LABELS, CORNER, st.booleans()), max_size=4).map(
    lambda rows: Boxes(
        [(x, y, x + w, y + h) for _, (x, y, w, h), _ in rows],
        [row[0] for row in rows],
        extras={"difficult": np.array([row[2] for row in rows], bool)},
    )
)
ROUNDING = {"voc": 0.5, "imglab": 0.5, "cvat": 0.005}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    names = ["=a.jpg", "b é.PNG", "c.d.jpg"]
    folder = make(tmp_path_factory.mktemp("pictures"), dict.fromkeys(names))
    return [folder / name for name in names]


@pytest.fixture
def data(images):
    boxes = [
        Boxes([[10, 20, 50, 60], [0, 0, 100, 80]], ["dog", "cat"]),
        Boxes(),
        Boxes([5, 6, 17, 28], "cat"),
    ]
    return Dataset(images, boxes, ["dog", "cat"])


def test_command_line_lists_every_format():
    assert set(READABLE_FORMATS) == {*FORMATS, "darknet"}
    assert set(WRITABLE_FORMATS) == {"darknet", *(name for name, each in FORMATS.items() if each.write)}


@pytest.mark.parametrize("first", WRITABLE_FORMATS)
@pytest.mark.parametrize("second", WRITABLE_FORMATS)
@settings(max_examples=6)
@given(boxes=st.lists(BOXES, min_size=3, max_size=3))
def test_round_trips(images, first, second, boxes):
    data = Dataset(images, boxes)
    with tempfile.TemporaryDirectory() as folder:
        for step, format in enumerate((first, second)):
            write_dataset(data, Path(folder, str(step)), format)
            data = read(Path(folder, str(step)))
            assert data.problems == []
    assert sorted(data.names) == [image.name for image in images]
    for image, expected in zip(images, boxes, strict=True):
        found = data.boxes[data.names.index(image.name)]
        assert found.label.tolist() == expected.label.tolist()
        slack = ROUNDING.get(first, 0) + ROUNDING.get(second, 0) + 1e-3
        np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=slack)
        if not {first, second} & {"yolo", "darknet"}:
            assert found.difficult.tolist() == expected.difficult.tolist()


@pytest.mark.parametrize(
    ("format", "out"),
    [
        *((name, "out") for name in WRITABLE_FORMATS),
        ("coco", "a.json"),
        ("csv", "a.csv"),
        ("imglab", "a.xml"),
    ],
)
def test_splits_survive(tmp_path, data, format, out):
    splits = [frozenset({"train", "trainval"}), frozenset({"val", "trainval"}), frozenset({"test"})]
    write_dataset(data, tmp_path / out, format, splits)
    for row, split in enumerate((None, "val", "test")):
        again = read(tmp_path / out, split=split)
        assert contents(again) == contents(data[row])
        np.testing.assert_array_equal(again.pixels(0), data.pixels(row))


@pytest.mark.parametrize("format", WRITABLE_FORMATS)
def test_namesakes_stay_apart(tmp_path, format):
    files = {"in/x/1.jpg": None, "in/y/1.jpg": None, "in/y/1.png": None}
    make(tmp_path, files)
    data = Dataset([tmp_path / name for name in files], [Boxes([1, 1, 9, 9], label) for label in "abc"])
    write_dataset(data, tmp_path / "out", format)
    again = read(tmp_path / "out")
    pairs = [
        {b.label[0]: i.read_bytes() for b, i in zip(d.boxes, d.images, strict=True)} for d in (data, again)
    ]
    assert pairs[0] == pairs[1]


def test_losses_are_told(tmp_path, images):
    data = Dataset(images[:1], [Boxes([-4, 0.5, 9, 9], score=1.0, extras={"difficult": True})])
    yolo, voc, csv = (" ".join(write_dataset(data, tmp_path / name, name)) for name in ("yolo", "voc", "csv"))
    assert all(word in yolo for word in ("difficult", "scores", "clipped"))
    assert "rounded" in voc
    assert "difficult" not in voc
    assert csv == ""


def test_formulas_stay_text(tmp_path):
    texture().save(tmp_path / "=a.jpg")
    write_dataset(Dataset([tmp_path / "=a.jpg"], [Boxes([-1, 1, 9, 9], "=cmd()")]), tmp_path / "a.csv", "csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=a.jpg,100,80,'=cmd(),-1.0,1.0,9.0,9.0"


def test_nothing_is_overwritten_or_half_written(tmp_path, data):
    mine = make(tmp_path, {"Annotations/c.d.xml": "mine"}) / "Annotations/c.d.xml"
    with pytest.raises(HingeboxError, match="--overwrite"):
        write_dataset(data, tmp_path, "voc")
    with pytest.raises(HingeboxError, match="one of the inputs"):
        write_dataset(data, tmp_path, "voc", overwrite=True, inputs=[mine])
    (tmp_path / "JPEGImages/c.d.jpg").mkdir(parents=True)
    with pytest.raises(HingeboxError, match="is a folder"):
        write_dataset(data, tmp_path, "voc", overwrite=True)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_pycocotools_reads_our_coco(tmp_path, data):
    write_dataset(data, tmp_path / "a.json", "coco")
    peer = COCO(tmp_path / "a.json")
    rows = [(peer.cats[item["category_id"]]["name"], item["bbox"]) for item in peer.imgToAnns[1]]
    assert rows == [("dog", [10, 20, 40, 40]), ("cat", [0, 0, 100, 80])]
    assert len(json.loads((tmp_path / "a.json").read_text())["images"]) == 3


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_supervision_reads_what_we_write(tmp_path, data, format):
    datasets = pytest.importorskip("supervision").DetectionDataset
    write_dataset(data, tmp_path, format)
    load, *paths = {
        "coco": (datasets.from_coco, "images", "annotations.json"),
        "voc": (datasets.from_pascal_voc, "JPEGImages", "Annotations"),
        "yolo": (datasets.from_yolo, "images", "labels", "data.yaml"),
    }[format]
    peer = load(*(str(tmp_path / path) for path in paths))
    found = next(boxes for path, boxes in peer.annotations.items() if path.endswith("=a.jpg"))
    assert [peer.classes[index] for index in found.class_id] == ["dog", "cat"]
    np.testing.assert_allclose(found.xyxy, data.boxes[0].xyxy, atol=1e-3)
