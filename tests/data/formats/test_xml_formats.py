import numpy as np
import pytest
from label_files import CAT, CAT_VOC, contents, make, problems, read, voc, voc_object

from hingebox import HingeboxError


def read_one(folder, text, name="a.xml"):
    return read(make(folder, {name: text, "a.jpg": None}))


@pytest.mark.parametrize(
    ("corners", "expected"),
    [
        ((11, 21, 50, 60), (10, 20, 50, 60)),
        ((11.5, " 21.25 ", "50,5", 60), (10.5, 20.25, 50.5, 60)),
        ((0, 0, 50, 60), (0, 0, 50, 60)),
        ((7, 7, 7, 7), (6, 6, 7, 7)),
    ],
)
def test_voc_corners_are_one_based(tmp_path, corners, expected):
    assert contents(read_one(tmp_path, voc(voc_object("cat", corners)))) == {"a.jpg": [("cat", *expected)]}


def test_voc_parts_are_not_objects(tmp_path):
    part = voc_object("head", (1, 1, 5, 5)).replace("object>", "part>")
    assert contents(read_one(tmp_path, voc(voc_object(more=part)))) == {"a.jpg": [CAT]}


def test_voc_without_objects_or_size_is_background(tmp_path):
    data = read_one(tmp_path, voc("<size><width>0</width><height>0</height></size>"))
    assert (contents(data), data.stated_sizes, data.sizes.tolist()) == ({"a.jpg": []}, [None], [[100, 80]])


def test_voc_flags(tmp_path):
    flagged = voc_object(more="<difficult>1</difficult><truncated>True</truncated>")
    (boxes,) = read_one(tmp_path, voc(voc_object(), flagged)).boxes
    assert boxes.difficult.tolist() == boxes.extras["truncated"].tolist() == [False, True]


def test_voc_goes_by_its_own_name_before_a_stale_one(tmp_path):
    stale = f"<filename>b.jpg</filename><path>{tmp_path / 'b.jpg'}</path>"
    files = {"a.xml": voc(stale, voc_object()), "b.xml": voc(), "x.xml": voc("<filename>c.png</filename>")}
    data = read(make(tmp_path, files | dict.fromkeys(["a.JPG", "b.jpg", "c.png"])))
    assert contents(data) == {"a.JPG": [CAT], "b.jpg": [], "c.png": []}


def test_stale_name_does_not_steal_another_labels_image(tmp_path):
    files = {"a.xml": voc("<filename>b.jpg</filename>", voc_object()), "b.xml": voc(), "b.jpg": None}
    data = read(make(tmp_path, files))
    assert contents(data) == {"b.jpg": []}
    assert "a.xml" in problems(data)[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CAT_VOC[:-20], "not valid XML"),
        ("", "not valid XML"),
        (voc(voc_object("cat", (1, 2, "nan", 4))), "<xmax> is 'nan'"),
        (voc(voc_object("")), "class name is missing"),
        ('<!DOCTYPE a [<!ENTITY x "y">]>' + CAT_VOC, "entities"),
        ("<annotation>" + "<a>" * 1_000_000, "nested"),
    ],
    ids=range(6),
)
def test_damaged_voc_is_named(tmp_path, text, cause):
    with pytest.raises(HingeboxError, match=f"a.xml.*{cause}"):
        read_one(make(tmp_path, {"b.xml": CAT_VOC, "b.jpg": None}), text)


def test_cvat_shapes(tmp_path):
    text = """<annotations><meta><task><labels><label><name>unused</name></label></labels></task></meta>
      <image name="sub/a.jpg" width="100" height="80">
        <box label="turned" xtl="30" ytl="30" xbr="70" ybr="50" rotation="90"/>
        <box label="square" xtl="40" ytl="30" xbr="60" ybr="50" rotation="315"/>
        <ellipse label="ellipse" cx="50" cy="40" rx="20" ry="10" rotation="45"/>
        <polygon label="polygon" points="10,50;40,20;42,22;12,52"/>
        <polyline label="line" points="1,2;9,4;5,8"/>
        <mask label="mask" left="3" top="4" width="5" height="6" rle="30"/>
        <points label="dot" points="5,5"/><tag label="day"/>
      </image><image name="gone.jpg"/></annotations>"""
    data = read_one(tmp_path, text, "annotations.xml")
    assert contents(data)["a.jpg"] == [
        ("turned", 40, 20, 60, 60),
        ("square", 35.858, 25.858, 64.142, 54.142),
        ("ellipse", 34.189, 24.189, 65.811, 55.811),
        ("polygon", 10, 20, 42, 52),
        ("line", 1, 2, 9, 8),
        ("mask", 3, 4, 8, 10),
    ]
    np.testing.assert_allclose(data.boxes[0].extras["angle"], [-90, 45, -45, 45, np.nan, np.nan])
    assert data.classes[0] == "unused"
    assert [problem.detail for problem in data.problems] == [
        "<points> in sub/a.jpg",
        "<tag> in sub/a.jpg",
        "gone.jpg",
    ]


def test_cvat_video_is_refused(tmp_path):
    with pytest.raises(HingeboxError, match="CVAT for images"):
        read_one(tmp_path, "<annotations><track/></annotations>")


def imglab(*boxes):
    place = "top='20' left='10' width='40' height='40'"
    body = "".join(
        f"<box {place} {flags}>{label and f'<label>{label}</label>'}</box>" for label, flags in boxes
    )
    return f"<dataset><images><image file='pics\\a.jpg'>{body}</image></images></dataset>"


@pytest.mark.parametrize(
    ("boxes", "labels", "difficult"),
    [
        ([("", ""), ("", "ignore='1'")], ["object", "object"], [False, True]),
        (
            [("cat", ""), ("dog", ""), ("", "ignore='1'")],
            ["cat", "dog", "cat", "dog"],
            [False, False, True, True],
        ),
    ],
)
def test_imglab(tmp_path, boxes, labels, difficult):
    data = read(make(tmp_path, {"set.xml": imglab(*boxes), "pics/a.jpg": None, "a.jpg": None}))
    assert data.images == [tmp_path / "pics/a.jpg"]
    assert contents(data)["a.jpg"] == [(label, *CAT[1:]) for label in labels]
    assert data.boxes[0].difficult.tolist() == difficult
