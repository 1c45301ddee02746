import csv
import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image
from scenes import scenes

import hingebox as hb
from hingebox.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In a folder with a set of CSV labels, ``shapes``."""
    monkeypatch.chdir(tmp_path)
    Path("shapes").mkdir()
    for seed, split in enumerate(("train", "test")):
        data, rows = scenes(6, seed=seed), ["filename,class,xmin,ymin,xmax,ymax"]
        for index, (image, boxes) in enumerate(zip(data.images, data.boxes, strict=True)):
            Image.fromarray(image).save(f"shapes/{seed}{index}.png")
            rows += [f"{seed}{index}.png,wedge,{','.join(map(str, box))}" for box in boxes.xyxy]
        Path(f"shapes/{split}.csv").write_text("\n".join(rows))
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_train_detect_and_eval(run):
    trained = run("train shapes -o shapes.safetensors --method rigid --no-mirror -C 0.05")
    assert trained.exit_code == 0 and "train split" in trained.stderr and "C 0.05" in trained.stderr
    assert len(hb.load("shapes.safetensors").model.components) == 1
    rows = list(csv.DictReader(io.StringIO(run("detect shapes.safetensors shapes/10.png").stdout)))
    assert [row["label"] for row in rows] == ["wedge"] * 2
    assert json.loads(run("eval shapes.safetensors shapes --json").stdout)["ap50"] > 0.95


def test_an_earlier_model_and_label_files_are_kept(run):
    Path("model.safetensors").write_text("earlier")
    assert run("train shapes --method rigid --no-val").exit_code == 0
    assert Path("model.safetensors").read_text() == "earlier" and hb.load("model-2.safetensors").classes == (
        "wedge",
    )
    labels = Path("shapes/test.csv").read_text()
    assert run("train shapes -o shapes/test.csv").exit_code == 1
    assert Path("shapes/test.csv").read_text() == labels


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o shapes", "is a folder"),
        ("-o shapes/test.csv/model", "cannot write"),
        ("--classes wedges", "'wedges'"),
        ("--kernel chi2", "no option 'kernel'"),
    ],
)
def test_mistakes_are_named_before_training(run, options, message):
    result = run(f"train shapes {options}")
    assert result.exit_code == 1 and message in result.stderr and "templates" not in result.stderr


def test_a_truncated_image_is_named_and_the_rest_trains(run):
    Path("shapes/02.png").write_bytes(Path("shapes/02.png").read_bytes()[:2000])
    result = run("train shapes -o model --method rigid --no-val")
    assert result.exit_code == 1 and "02.png" in result.stderr
    assert hb.load("model").training["images"] == 5


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_leaves_no_model(run):
    # A background job inherits SIGINT as ignored.
    code = "import signal, hingebox.cli as cli; signal.signal(signal.SIGINT, signal.default_int_handler); cli.main()"
    command = [sys.executable, "-c", code, "train", "shapes", "--rotations"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "templates" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
        assert "Traceback" not in process.stderr.read()
    assert [path.name for path in Path().iterdir()] == ["shapes"]


def test_the_demo_finds_its_digits(run):
    result = run("demo")
    assert result.exit_code == 0
    assert (
        float(next(line for line in result.stdout.splitlines() if line.startswith("mean")).split()[2]) > 0.9
    )
    assert Image.open("hingebox-demo/detections.png").size == (900, 480)
