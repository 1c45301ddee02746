import numpy as np
import pytest
from label_files import CAT, CAT_VOC, CAT_YOLO, contents, make, problems, read, table, texture, voc

import hingebox as hb
from hingebox.data.formats import syntax
from hingebox.data.reading import read_training_data

IMAGES = dict.fromkeys(["images/a.jpg", "images/b.jpg", "images/c.jpg"])
VOC = IMAGES | {f"Annotations/{name}.xml": CAT_VOC for name in "abc"}
LAYOUTS = {
    "files": IMAGES
    | {
        "train_labels.csv": table("a.jpg"),
        "testing.csv": table("b.jpg"),
        "all.csv": table("a.jpg", "b.jpg", "c.jpg"),
    },
    "lists": VOC
    | {
        f"ImageSets/Main/{name}.txt": text
        for name, text in {
            "train": "a\n",
            "test": "b\r\n",
            "train_test": "c 1",
            "train_train": "c -1",
        }.items()
    },
    "list and one file": IMAGES
    | {"labels.csv": table("a.jpg", "b.jpg", "c.jpg"), "train.txt": "images/a.jpg", "test.txt": "b"},
    "folders": {"Train/a.xml": CAT_VOC, "test2020/b.xml": CAT_VOC, "c.xml": CAT_VOC}
    | dict.fromkeys(["Train/a.jpg", "test2020/b.jpg", "c.jpg"]),
    "image folders": {"labels.csv": table("a.jpg", "b.jpg", "c.jpg")}
    | dict.fromkeys(["train/a.jpg", "test/b.jpg", "more/c.jpg"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_splits(tmp_path, layout):
    make(tmp_path, LAYOUTS[layout])
    with pytest.warns(hb.HingeboxWarning) as caught:
        assert contents(hb.read_dataset(tmp_path)) == {"a.jpg": [CAT]}
    said = " ".join(str(warning.message) for warning in caught)
    assert "Using the train split" in said
    assert "no split lists, left out (1)" in said
    assert read(tmp_path, split="test").names == ["b.jpg"]
    assert sorted(read(tmp_path, split="all").names) == ["a.jpg", "b.jpg", "c.jpg"]
    with pytest.raises(hb.HingeboxError, match="choose from train, test"):
        read(tmp_path, split="val")


def test_a_test_split_is_read_only_when_asked_for(tmp_path):
    make(tmp_path, IMAGES | {"test.csv": table("b.jpg")})
    with pytest.raises(hb.HingeboxError, match="no training split"):
        read(tmp_path)
    assert read(tmp_path / "test.csv").names == read(tmp_path, split="test").names == ["b.jpg"]


def test_image_in_both_lists_is_not_trained_on(tmp_path):
    make(tmp_path, VOC | {"train.txt": "a\nb\nc", "test.txt": "b"})
    assert read(tmp_path).names == ["a.jpg", "c.jpg"]


def test_pointing_at_annotations_still_finds_images_and_splits(tmp_path):
    assert read(make(tmp_path, LAYOUTS["lists"]) / "Annotations").images == [tmp_path / "images/a.jpg"]


def test_two_formats(tmp_path):
    make(tmp_path, VOC | {"labels.csv": table("a.jpg")})
    with pytest.raises(hb.HingeboxError, match=r"(?=.*--format voc)(?=.*--format csv)"):
        read(tmp_path)
    assert (len(read(tmp_path, format="voc")), len(read(tmp_path, format="csv"))) == (3, 1)
    make(tmp_path, {"train.csv": table("b.jpg"), "test.csv": table("c.jpg")})
    assert read(tmp_path).names == ["b.jpg"]


def test_two_files_that_disagree_are_named(tmp_path):
    make(tmp_path, IMAGES | {"one.csv": table("a.jpg"), "two.csv": table("a.jpg").replace("50", "55")})
    with pytest.raises(hb.HingeboxError, match=r"one\.csv and .*two\.csv"):
        read(tmp_path)


def test_recurring_names_pair_by_folder(tmp_path):
    files = {"classes.txt": "cat"}
    for clip in range(12):
        files |= {
            f"clip{clip}/images/1.jpg": None,
            f"clip{clip}/masks/1.png": None,
            f"clip{clip}/labels/1.txt": CAT_YOLO * clip,
        }
    data = read(make(tmp_path, files))
    assert {len(boxes): image for image, boxes in zip(data.images, data.boxes, strict=True)} == {
        clip: tmp_path / f"clip{clip}/images/1.jpg" for clip in range(12)
    }


def test_missing_image_is_not_replaced_by_a_namesake(tmp_path):
    files = {"train/labels.csv": table("1.jpg", "x/2.jpg", "y/2.jpg"), "test/labels.csv": table("1.jpg")}
    data = read(make(tmp_path, files | dict.fromkeys(["test/1.jpg", "train/y/2.jpg"])))
    assert (data.images, len(data.boxes[0])) == ([tmp_path / "train/y/2.jpg"], 1)
    assert [problem.detail for problem in data.problems] == ["1.jpg", "x/2.jpg"]


def test_images_elsewhere(tmp_path):
    make(tmp_path, {"set/labels.csv": table("é 猫.jpg"), "far/away/e\u0301 猫.JPG": None})
    data = read(tmp_path / "set")
    assert "--images" in problems(data)[0]
    with pytest.raises(hb.HingeboxError, match=r"猫.jpg: there is no such file"):
        data.pixels(0)
    assert read(tmp_path / "set", images=tmp_path / "far").pixels(0).shape == (80, 100, 3)


def test_archive_litter_is_ignored(tmp_path):
    make(
        tmp_path,
        VOC | {"Annotations/._a.xml": b"\0\5", "__MACOSX/images/a.jpg": b"\0\5", "package.json": "{}"},
    )
    data = read(tmp_path)
    assert (len(data), data.problems) == (3, [])


def test_label_file_past_the_limit(tmp_path):
    with (tmp_path / "big").open("wb") as stream:
        stream.truncate(1001)
    with pytest.raises(hb.HingeboxError, match="past the limit"):
        syntax.read_bytes(tmp_path / "big", limit=1000)


def test_merging_negatives_and_crops(tmp_path):
    same, other = texture(50), texture(51)
    files = {"old/a.png": same, "old/a.xml": CAT_VOC, "old/b.png": other, "old/b.xml": CAT_VOC}
    files |= {
        "new/renamed.png": same,
        "new/renamed.xml": CAT_VOC.replace("cat", "dog"),
        "new/b.png": None,
        "new/b.xml": voc(),
    }
    files |= {"empty/sky.jpg": None, "empty/stray.png": other, "crops/bird/1.png": texture(52, (30, 20))}
    make(tmp_path, files)
    notes = []
    data = read_training_data(
        [tmp_path / "old", tmp_path / "new"],
        negatives=[tmp_path / "empty"],
        crops=[tmp_path / "crops"],
        note=notes.append,
    )
    assert {
        image.relative_to(tmp_path).as_posix(): boxes.label.tolist()
        for image, boxes in zip(data.images, data.boxes, strict=True)
    } == {
        "empty/sky.jpg": [],
        "old/b.png": ["cat"],
        "new/b.png": [],
        "new/renamed.png": ["dog"],
        "crops/bird/1.png": ["bird"],
    }
    assert data.boxes[-1].xyxy.tolist() == [[0, 0, 30, 20]]
    assert notes[0].startswith("2 images were given more than once")


@pytest.mark.parametrize(
    ("name", "format", "counts"),
    [
        ("raccoon", None, {"train": (160, 173), "test": (40, 44)}),
        ("bccd", None, {"train": (205, 2805), "val": (87, 1138), "test": (72, 945)}),
        ("dlib_faces", None, {"train": (4, 18), "test": (5, 25)}),
        ("yolo_cells", None, {"train": (32, 3054), "valid": (3, 644), "test": (3, 249)}),
        ("yolo_pills", None, {"train": (246, 1239), "val": (13, 109), "test": (8, 35)}),
        ("labelme_nuts", None, {None: (18, 165)}),
        ("cvat_small", "cvat", {None: (4, 25)}),
        ("cvat_small", "labelme", {None: (4, 25)}),
    ],
)
def test_real_exports(shared_data, name, format, counts):
    for split, expected in counts.items():
        data = read(shared_data / name, split=split, format=format)
        assert (len(data.sizes), sum(map(len, data.boxes))) == expected


@pytest.mark.parametrize(
    "name", ["coco_format_v2", "cvat_format", "labelme_format", "pascalvoc_format", "yolo_format"]
)
def test_six_label_sets_agree(shared_data, name):
    root = shared_data / "multiformat_voc100"
    reference, data = (
        contents(read(root / "gts" / each, images=root / "images")) for each in ("coco_format_v1", name)
    )
    assert reference.keys() == data.keys()
    assert sum(map(len, data.values())) == 273
    for image, rows in reference.items():
        assert len(rows) == len(data[image])
        for label, *box in rows:
            expected = np.maximum(np.subtract(box, (1, 1, 0, 0) if "voc" in name else 0), 0)
            assert min(np.abs(expected - row[1:]).max() for row in data[image] if row[0] == label) < 0.01
