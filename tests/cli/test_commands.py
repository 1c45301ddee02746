import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from click.testing import CliRunner
from label_files import CAT, CAT_VOC, contents, make, read, table, texture
from PIL import Image

import hingebox as hb
from hingebox.cli import main
from hingebox.cli.options import WRITABLE_FORMATS, read_validation_data
from hingebox.data.images import read_image


class FixedDetector:
    """Reads the image, and finds a cat in it if it is wider than tall."""

    classes = ("cat", "=dog")
    intensity = None

    def __init__(self):
        self.thresholds, self.options, self.training = dict.fromkeys(self.classes, 0.0), None, {"images": 2}

    draw = hb.Detector.draw

    def detect(self, image, page=None, **options):
        self.options = options
        height, width, _ = read_image(image, page=page).shape
        found = hb.Boxes([CAT[1:], [1, 2, 9, 9]], self.classes, [0.5, -0.5], extras={"component": [3, 0]})
        return found[: (2 if options["all"] else 1) * (width > height)]


@pytest.fixture
def detector(monkeypatch):
    fixed = FixedDetector()
    monkeypatch.setattr(
        "hingebox.detector.loading.load_together", lambda models, device: [fixed] * len(models)
    )
    monkeypatch.setattr("hingebox.detector.streaming.plan_search", lambda *_, **__: None)
    return fixed


@pytest.fixture
def run(tmp_path, monkeypatch, detector):
    monkeypatch.chdir(
        make(tmp_path, {"in/a.jpg": None, "in/more/b.PNG": None, "in/tall.png": texture(9, (20, 30))})
    )
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_detect_prints_csv(run, detector):
    result = run("detect model in/a.jpg --all --min-size 9 --region 0,0,50,60")
    assert result.stdout.splitlines() == [
        "image,label,score,confidence,x0,y0,x1,y1,component",
        "in/a.jpg,cat,0.5,,10.0,20.0,50.0,60.0,3",
        "in/a.jpg,'=dog,-0.5,,1.0,2.0,9.0,9.0,0",
    ]
    assert (result.exit_code, result.stderr) == (0, "")
    assert (detector.options["min_size"], detector.options["region"]) == (9, [0, 0, 50, 60])
    assert run("detect model in/tall.png").stdout == "image,label,score,confidence,x0,y0,x1,y1\n"


def test_detect_goes_on_past_a_bad_image(run, tmp_path):
    make(tmp_path, {"in/bad.jpg": "text"})
    result = run("detect model in/**/*.PNG gone.jpg in --threads 2")
    names = [os.path.basename(row["image"]) for row in csv.DictReader(io.StringIO(result.stdout))]  # noqa: PTH119
    assert (names, result.exit_code) == (["b.PNG", "a.jpg"], 1)
    assert "gone.jpg" in result.stderr
    assert "bad.jpg" in result.stderr


def test_count_has_a_row_for_every_image_and_class(run, tmp_path):
    make(tmp_path, {"in/bad.jpg": "text"})
    result = run("detect model gone.jpg in/a.jpg in/bad.jpg in/tall.png --count")
    rows = [(*row[:3], bool(row[3])) for row in csv.reader(io.StringIO(result.stdout))]
    assert rows[0][:3] == ("image", "label", "count") and result.exit_code == 1
    assert rows[1::2] == [
        ("gone.jpg", "cat", "", True),
        ("in/a.jpg", "cat", "1", False),
        ("in/bad.jpg", "cat", "", True),
        ("in/tall.png", "cat", "0", False),
    ]
    assert [row[1:3] for row in rows[2::2]] == [("'=dog", count) for count in ("", "0", "", "0")]


@pytest.mark.parametrize("format", WRITABLE_FORMATS)
def test_detections_read_back_as_labels_and_are_not_overwritten(run, tmp_path, format):
    line = f"detect model in --all -o out --to {format}"
    assert run(line).exit_code == 0
    found = contents(read(tmp_path / "out", images=tmp_path / "in"))
    assert found.pop("tall.png", []) == []
    assert found == dict.fromkeys(["a.jpg", "b.PNG"], [CAT, ("=dog", 1, 2, 9, 9)])  # noqa: RUF024
    again = run(line.replace("--all", ""))
    assert (again.exit_code, "--overwrite" in again.stderr) == (1, True)
    assert run(line + " --overwrite").exit_code == 0


def test_detect_never_writes_over_an_image(run, tmp_path):
    make(tmp_path, {"mine/a.jpg": None})
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for options in ("--draw in --overwrite", "-o in/a.jpg --to csv --overwrite", "--draw mine"):
        assert run(f"detect model in {options}").exit_code == 1
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_drawings_replace_earlier_drawings(run, tmp_path):
    first, second = (run("detect model in --draw in/drawn") for _ in range(2))
    assert (second.exit_code, second.stdout) == (0, first.stdout)
    with Image.open(tmp_path / "in/drawn/more/b.PNG") as picture:
        assert (np.array(picture) != read_image(tmp_path / "in/more/b.PNG")).any(2)[40, 10]


@pytest.mark.parametrize(
    "line",
    [
        "detect model",
        "detect model in --all --threshold 0",
        "detect model in --to voc",
        "detect model in --all --min-confidence 0.5",
        "detect model in --min-confidence 50",
        "detect model in --min-confidence nan",
        "detect model in --count -o out.json",
        "eval model in --threshold 0 --min-confidence 0.5",
        "show model -o model.safetensors",
        "detect model in -o out",
        "detect model in --region 1,2,3",
        "detect model in --threads 0",
        "convert in -o out --to pascal",
        "nothing",
    ],
)
def test_wrong_usage(run, line):
    assert run(line).exit_code == 2


def test_eval_takes_the_test_split_and_says_so(run, tmp_path, detector):
    make(tmp_path, {"in/train.csv": table("b.PNG"), "in/test.csv": table("a.jpg", "tall.png")})
    result = run("eval model in")
    assert "Using the test split" in result.stderr
    assert result.stdout.splitlines()[1].split()[:3] == ["cat", "2", "0.500"]
    assert (
        json.loads(run("eval model in --split train --json --fast --levels-per-octave 3").stdout)["ap50"] == 1
    )
    assert (detector.options["fast"], detector.options["levels_per_octave"]) == (True, 3)


def test_eval_says_when_these_may_be_the_training_images(run, tmp_path):
    make(tmp_path, {"in/labels.csv": table("a.jpg", "tall.png")})
    assert "flatter" in run("eval model in").stderr
    (tmp_path / "in/labels.csv").rename(tmp_path / "in/test.csv")
    assert "flatter" not in run("eval model in").stderr


def test_eval_writes_a_report_and_compares(run, tmp_path):
    make(tmp_path, {"in/test.csv": table("a.jpg", "tall.png"), "mine.html": "<p>my own"})
    for _ in range(2):  # an earlier report is replaced
        result = json.loads(run("eval model in --compare other --json --report out.html").stdout)
    assert (result["count_error"], result["count_bias"], result["other"]["ap50"]) == (0.5, -0.5, 0.5)
    assert (result["comparison"]["low"], result["comparison"]["high"]) == (0, 0)
    assert "tall.png" in (tmp_path / "out.html").read_text(encoding="utf-8")
    assert run("eval model in --compare other").stdout.split()[-1] == "unclear"
    for line in ("--report mine.html", "--report in/a.jpg --overwrite", "--min-confidence 0.5"):
        assert run(f"eval model in {line}").exit_code == 1
    assert (tmp_path / "mine.html").read_text() == "<p>my own"


def test_shells_complete_commands_and_files(run):
    def completed(words):
        asked = {
            "_HINGEBOX_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        return CliRunner().invoke(main, env=asked, prog_name="hingebox").stdout.split()

    assert completed("hingebox det") == ["plain,detect"]
    assert completed("hingebox detect --min-c") == ["plain,--min-confidence"]
    assert completed("hingebox detect model i") == ["file,i"]
    assert "_HINGEBOX_COMPLETE=zsh_complete" in run("completion zsh").stdout


def test_ctrl_c_while_importing_prints_no_traceback():
    script = """
import sys, hingebox.__main__
class Interrupting:
    def find_spec(self, name, *_):
        raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupting())
hingebox.__main__.run()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (process.returncode, process.stderr) == (130, b"")


def test_validation_data_is_never_a_training_or_test_split_unasked(run, tmp_path):
    make(tmp_path, {"in/train.csv": table("b.PNG"), "in/test.csv": table("a.jpg")})
    with pytest.raises(hb.HingeboxError, match="no val split"):
        read_validation_data("in", None, None, None)
    make(tmp_path, {"in/valid.csv": table("tall.png")})
    assert read_validation_data("in", None, None, None).names == ["tall.png"]


def test_check_lists_each_problem_with_its_file(run, tmp_path):
    files = {
        "train/a.png": texture(5),
        "test/flipped.png": texture(5).transpose(Image.Transpose.FLIP_TOP_BOTTOM),
    }
    files |= {"test/same.png": texture(5), "train/cut.jpg": (tmp_path / "in/a.jpg").read_bytes()[:900]}
    files |= {name[:-3] + "xml": CAT_VOC for name in files} | {
        "train/b.jpg": None,
        "train/b.xml": CAT_VOC[:30],
    }
    make(tmp_path / "set", files)
    result = run("check set --json")
    report = json.loads(result.stdout)
    assert report["splits"] == {"train": {"images": 2, "boxes": 2}, "test": {"images": 2, "boxes": 2}}
    assert report["classes"]["cat"]["width"]["median"] == 40
    assert [problem["kind"] for problem in report["problems"]] == [
        "label files that cannot be read",
        "images that cannot be read",
        "nearly the same image in two splits",
        "the same image in two splits",
    ]
    assert result.exit_code == 1
    assert all(name in run("check set").stdout for name in ("b.xml", "cut.jpg", "flipped.png", "same.png"))


def test_convert(run, tmp_path):
    make(tmp_path, {"in/labels.csv": table("a.jpg").replace("10,", "10.5,")})
    result = run("convert in -o out --to voc")
    assert (result.exit_code, "cannot hold fractions" in result.stderr) == (0, True)
    assert contents(read(tmp_path / "out")) == {"a.jpg": [CAT]}
    refused = run("convert in -o in/labels.csv --to csv --overwrite")
    assert (refused.exit_code, "one of the inputs" in refused.stderr) == (1, True)


def test_names_cannot_steer_the_terminal(run, tmp_path):
    make(tmp_path, {"in/labels.csv": table("a.jpg").replace("cat", "c\x1b[2Jat")})
    assert "c\\x1b[2Jat" in run("check in").stdout


def test_help_imports_nothing_heavy():
    script = "import sys; from hingebox.cli import main; main.main(['detect', '-h'], standalone_mode=False); "
    script += "sys.exit(bool({'numpy', 'rich'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


STUCK = """
import signal, time, hingebox.data.label_set as module
from hingebox.cli import main
def stuck(*arguments, **options):
    print(flush=True)
    while True:
        try:
            time.sleep(60)
        except {swallowed}:
            pass
module.LabelSet = stuck
signal.signal(signal.SIGINT, signal.default_int_handler)
main(["check", "."])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("swallowed", ["ValueError", "KeyboardInterrupt"])
def test_ctrl_c_stops_even_code_that_does_not_heed_it(swallowed):
    command = [sys.executable, "-c", STUCK.format(swallowed=swallowed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            time.sleep(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130
        finally:
            process.kill()
        assert b"Traceback" not in process.stderr.read()


def test_export_never_replaces_the_network_that_it_reads(run, tmp_path):
    make(tmp_path, {"net/model.onnx": "weights"})
    for weights in ("net", "net/model.onnx"):
        result = run(f"export model --weights {weights} -o net/model.onnx --overwrite")
        assert "one of the inputs" in result.stderr
