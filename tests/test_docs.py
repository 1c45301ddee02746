"""The docs' examples run, their links lead somewhere, and the reference pages say what the code does."""

import re
import runpy
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import av
import click
import pytest
from click.testing import CliRunner
from PIL import Image
from scenes import scenes

import hingebox as hb
from hingebox.cli import main
from hingebox.data.scenes import digit_scenes, write_scenes

ROOT = Path(__file__).parents[1]
PAGES = [path.relative_to(ROOT).as_posix() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page):
    """In order: the arguments of each command, and the text of each Python block."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE):
        if language == "python":
            yield block
        else:
            yield from (
                shlex.split(line, comments=True)
                for line in re.findall(r"^hingebox (.*)", block, re.MULTILINE)
            )


def run(page, names):
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        elif "--features" not in example:  # a network would be downloaded
            result = CliRunner().invoke(main, example, catch_exceptions=False)
            assert result.exit_code == 0, f"{example}: {result.output}"


def test_the_first_detector(tmp_path, monkeypatch):
    """On a part of the demo's set. The page asserts the accuracy."""
    monkeypatch.chdir(tmp_path)
    splits = {"train": digit_scenes(8), "test": digit_scenes(4, unseen=True)}
    write_scenes({name: data.select(["four"]) for name, data in splits.items()}, Path("hingebox-demo/digits"))
    run("docs/first-detector.md", {})
    assert {"report.html", "filters.png", "found.csv", "digits.onnx"} <= {
        path.name for path in tmp_path.iterdir()
    }


@pytest.fixture(scope="module")
def detector():
    return hb.train(scenes(6), method="rigid", val=scenes(4, seed=1), colour=True)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("detecting", "evaluation", "export", "training"))]
)
def test_examples_run_on_stand_ins_for_the_readers_files(page, detector, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, data = text_of(page), scenes(2, slots=(1, 1))
    name = "RBC" if "RBC" in text else "cat"
    data = hb.Dataset(data.images, [boxes.replace(label=name) for boxes in data.boxes])
    scores = {key: {name: getattr(detector, key)["wedge"]} for key in ("thresholds", "floors")}
    detector = replace(detector, model=replace(detector.model, classes=(name,)), training={}, **scores)
    write_scenes({"train": data, "test": data}, Path("my-labels"))
    for folder in ("photos", "my-export", "new-photos", "scans", "more"):
        shutil.copytree("my-labels", folder)
    picture = Image.fromarray(data.images[0])
    for file in set(re.findall(r"[ \"](\w+\.(?:jpg|mp4|safetensors))", text)):
        if file.endswith(".jpg"):
            picture.save(file)
        elif file.endswith(".safetensors"):
            detector.save(file)
        else:
            with av.open(file, "w") as video:
                stream = video.add_stream("mpeg4", rate=10, width=picture.width, height=picture.height)
                video.mux([*stream.encode(av.VideoFrame.from_image(picture)), *stream.encode()])
    run(page, {"hb": hb, "detector": detector, "data": data, "list_of_boxes": [detector.detect(picture)] * 2})


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_code_are_well_formed(page):
    for example in examples(page):
        if isinstance(example, str):
            compile(example, page, "exec")
        else:
            command = main.get_command(click.Context(main), example[0])
            command.make_parser(click.Context(command)).parse_args(example[1:])


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_files_exist(page):
    text = text_of(page)
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", text)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                anchor
            )
    files = [
        path.as_posix()
        for top in ("src", "tests", "benchmarks", "docs")
        for path in (ROOT / top).rglob("*.py")
    ]
    for name in re.findall(r"[` ]([\w/]+\.py)\b", text):
        assert any(file.endswith(f"/{name}") for file in files), name


def test_the_readme_lists_every_page():
    assert not [
        page for page in PAGES if page.startswith("docs/") and f"({page})" not in text_of("README.md")
    ]


def test_the_reference_is_current():
    for name, text in runpy.run_path(str(ROOT / "docs/reference.py"))["pages"]().items():
        assert text_of(f"docs/{name}") == text, "run: python docs/reference.py"
