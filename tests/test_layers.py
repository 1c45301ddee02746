"""Imports point down the list in docs/architecture.md, and light paths stay light."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scenes import scenes

import hingebox as hb

LAYERS = [
    "cli",
    "report",
    "export",
    "training",
    "detector",
    "methods",
    "evaluation",
    "data",
    "problems",
    "search",
    "features",
    "svm",
]
# A saved SVM names its ready problem, which is looked up inside the call.
UPWARD = {("svm/saving.py", "problems"), ("__main__.py", "cli")}
# Results and models draw themselves.
UPWARD |= {
    (name, "report")
    for name in (
        "boxes.py",
        "detector/detector.py",
        "detector/score_maps.py",
        "evaluation/comparison.py",
        "evaluation/evaluate.py",
    )
}
SOURCE = Path(hb.__file__).parent


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names = re.findall(r"hingebox\.\w+", ast.unparse(node))
        yield from (name.split(".")[1] for name in names if name.startswith("hingebox."))


def test_imports_point_down():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(LAYERS)
    upward = set()
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE)
        depth = LAYERS.index(name.parts[0]) if len(name.parts) > 1 else len(LAYERS)
        upward |= {
            (name.as_posix(), package) for package in imported_packages(path) if package in LAYERS[:depth]
        }
    assert upward == UPWARD


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_no_numerical_library(arguments):
    assert "numpy" not in modules_after(
        f"from hingebox.cli import main\nmain.main({arguments}, standalone_mode=False)"
    )


def test_detection_does_not_import_scikit_learn(tmp_path):
    hb.train(scenes(2), method="rigid", val=False).save(tmp_path / "model")
    code = f"import hingebox, numpy\nhingebox.load({str(tmp_path / 'model')!r}).detect(numpy.zeros((90, 90), 'uint8'))"
    assert "sklearn" not in modules_after(code)
