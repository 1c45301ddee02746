import pytest
from label_files import CAT, CAT_YOLO, contents, make, problems, read, texture
from PIL import Image

from hingebox import HingeboxError


def read_rows(folder, rows, config="names: [cat, dog]"):
    return read(make(folder, {"labels/a.txt": rows, "images/a.jpg": None, "data.yaml": config}))


@pytest.mark.parametrize(
    "rows",
    [
        CAT_YOLO,
        "\ufeff\r\n0.0\t0.3  0.5 0.4 5e-1 \r\n\r\n",
        "0 0,3 0,5 0,4 0,5",
        "0,0.3,0.5,0.4,0.5",
        "0 0.3 0.5 0.4 0.5 0.87",
        "0 0.1 0.25 0.5 0.3 0.2 0.75",
    ],
)
def test_rows(tmp_path, rows):
    data = read_rows(tmp_path, rows)
    assert (contents(data), data.problems) == ({"a.jpg": [CAT]}, [])


def test_keypoints_are_not_an_outline(tmp_path):
    data = read_rows(tmp_path, "0 0.3 0.5 0.4 0.5 0.9 0.9 2 0.8 0.8 2", "names: [cat]\nkpt_shape: [2, 3]")
    assert contents(data) == {"a.jpg": [CAT]}


def test_values_just_outside_are_clipped_and_reported(tmp_path):
    data = read_rows(tmp_path, CAT_YOLO + "1 0.5 0.5 1.02 0.5")
    assert contents(data)["a.jpg"][1] == ("dog", 0, 20, 100, 60)
    assert problems(data)[0].endswith("a.txt: line 2")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 30 40 40 40", "pixels"),
        ("2 .5 .5 .1 .1", "no name"),
        ("0 .5 .5", "should be"),
        ("0 .5 x .1 .1", "'x'"),
    ],
)
def test_bad_rows_name_file_and_line(tmp_path, row, cause):
    with pytest.raises(HingeboxError, match=f"a.txt: line 2: .*{cause}"):
        read_rows(tmp_path, CAT_YOLO + row)


@pytest.mark.parametrize(
    ("config", "classes"),
    [
        ("names:\n  1: dog\n  0: cat", ["cat", "dog"]),
        ("names: [no, 007, 1.10]", ["no", "007", "1.10"]),
        ('names:\n- cat\nnc: 1\n\nmy notes\n"to self"\n(soon)', ["cat"]),
    ],
)
def test_names(tmp_path, config, classes):
    assert read_rows(tmp_path, CAT_YOLO, config).classes == classes


@pytest.mark.parametrize(
    "config",
    [
        "train: ../fit/images\nval: ../check/images",
        "path: /old/home/pets\ntrain: fit/images\nval: check/images",
        "train: C:\\Users\\me\\My set\\fit\\images\nval: C:\\Users\\me\\My set\\check\\images",
        "train: [fit/images]\nval: others.txt\ntest:",
    ],
)
@pytest.mark.parametrize("given", ["", "data.yaml"])
def test_yaml_paths(tmp_path, config, given):
    files = {"data.yaml": f"{config}\nnames: [cat]", "others.txt": "./check/images/a.jpg"}
    files |= {
        "fit/images/a.jpg": None,
        "fit/labels/a.txt": CAT_YOLO,
        "check/images/a.jpg": None,
        "check/labels/a.txt": "",
    }
    make(tmp_path, files)
    train, val = read(tmp_path / given), read(tmp_path / given, split="val")
    assert (train.images, contents(train)) == ([tmp_path / "fit/images/a.jpg"], {"a.jpg": [CAT]})
    assert (val.images, contents(val)) == ([tmp_path / "check/images/a.jpg"], {"a.jpg": []})


@pytest.mark.parametrize(
    ("config", "text", "names", "fate"),
    [
        ("data.yaml", "names: [cat]", ["a.jpg", "b.jpg", "c.jpg"], "taken as background"),
        ("obj.names", "cat\n", ["a.jpg", "b.jpg"], "left out"),
        ("classes.txt", "cat\n", ["a.jpg", "b.jpg"], "left out"),
    ],
)
def test_no_label_file_is_background_only_for_ultralytics(tmp_path, config, text, names, fate):
    files = {config: text, "a.txt": CAT_YOLO, "b.txt": ""} | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"])
    data = read(make(tmp_path, files))
    assert (data.names, [len(boxes) for boxes in data.boxes]) == (names, [1, 0, 0][: len(names)])
    assert problems(data)[0].endswith(f"{fate}: c.jpg")


def test_a_folder_of_backgrounds_counts_but_an_unlabelled_split_does_not(tmp_path):
    files = {
        "data.yaml": "train: images/train\ntest: images/test\nnames: [cat]",
        "labels/train/a.txt": CAT_YOLO,
    }
    make(
        tmp_path,
        files | dict.fromkeys(["images/train/a.jpg", "images/train/empty/b.jpg", "images/test/c.jpg"]),
    )
    assert contents(read(tmp_path, split="all")) == {"a.jpg": [CAT], "b.jpg": []}


def test_fractions_are_of_the_displayed_image(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    make(tmp_path, {"a.txt": CAT_YOLO, "classes.txt": "cat"})
    texture(size=(80, 100)).save(tmp_path / "a.jpg", exif=exif)
    assert contents(read(tmp_path)) == {"a.jpg": [CAT]}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("names: " + "[" * 5000, "nested"),
        ("names: [a]\n" + "#" * 2**20, "limit"),
        ("names: [cat", "not valid YAML"),
    ],
    ids=range(3),
)
def test_bad_yaml(tmp_path, config, cause):
    with pytest.raises(HingeboxError, match=f"data.yaml.*{cause}"):
        read_rows(tmp_path, CAT_YOLO, config)
