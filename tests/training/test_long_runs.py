"""Checkpoints, the time limit, the memory cap and context."""

import pickle
from itertools import count

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scenes import Notes, scenes

import hingebox as hb
from hingebox.cli import main
from hingebox.data.writing import write_dataset
from hingebox.evaluation.precision import average_precision
from hingebox.methods.model import Trial
from hingebox.methods.pace import Pace
from hingebox.parallel import SERIAL
from hingebox.training import checkpoint, validation
from hingebox.training.amounts import limit_seconds
from hingebox.training.context_fit import fit_context
from hingebox.training.overlap_rule import choose_suppression, rules_to_try


class Interrupting(Notes):
    def __init__(self, after):
        super().__init__()
        self.after = after

    def advance(self, activity, steps=1):
        super().advance(activity, steps)
        if self.done >= self.after:
            raise KeyboardInterrupt


@pytest.fixture
def eager(monkeypatch):
    """A checkpoint after every step."""
    for name in ("_FIRST_SECONDS", "_LONGEST_SECONDS", "_WORK_PER_WRITE"):
        monkeypatch.setattr(checkpoint, name, 0)


def content(detector, folder):
    detector.save(folder / "model")
    return (folder / "model").read_bytes()


@pytest.mark.parametrize("method", ["parts", "truncation"])
def test_a_run_interrupted_again_and_again_ends_as_an_unbroken_one(method, eager, tmp_path):
    data, whole = scenes(2, ("wedge", "tee"), slots=(3, 1)), Notes()
    expected = content(hb.train(data, method=method, context=True, progress=whole), tmp_path)
    settings = {"method": method, "context": True, "checkpoint": tmp_path / "run", "resume": True}
    for attempt in range(20):
        try:
            resumed = hb.train(data, progress=Interrupting(whole.done / 5), **settings)
            break
        except KeyboardInterrupt:
            assert attempt < 19
    assert attempt >= 4
    assert content(resumed, tmp_path) == expected


def test_a_checkpoint_from_other_data_or_settings_is_refused(eager, tmp_path):
    data, path = scenes(2), tmp_path / "run"
    settings = {"method": "rigid", "val": False, "checkpoint": path, "resume": True}
    with pytest.raises(KeyboardInterrupt):
        hb.train(data, progress=Interrupting(20), **settings)
    saved, moved = path.read_bytes(), data.with_boxes([boxes.shifted(0.5, 0) for boxes in data.boxes])
    darker = hb.Dataset([image // 2 for image in data.images], data.boxes)
    for other, changes, named in [
        (moved, {}, "data"),
        (darker, {}, "data"),
        (data, {"seed": 1, "C": 1}, "C, seed"),
    ]:
        with pytest.raises(hb.HingeboxError, match=f"differs in its {named};"):
            hb.train(other, **settings, **changes)
    assert path.read_bytes() == saved
    path.write_bytes(saved[: len(saved) // 2])
    with pytest.raises(hb.HingeboxError, match="damaged"):
        hb.train(data, **settings)


def test_a_checkpoint_runs_no_code_and_replaces_no_other_file(tmp_path):
    class Maker:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    path = tmp_path / "run"
    path.write_bytes(b"hingebox checkpoint\n" + pickle.dumps(Maker()))
    with pytest.raises(hb.HingeboxError, match="damaged"):
        hb.train(scenes(1), checkpoint=path, resume=True)
    assert not (tmp_path / "made").exists()
    path.write_text("my notes")
    with pytest.raises(hb.HingeboxError, match="not a hingebox checkpoint"):
        hb.train(scenes(1), checkpoint=path)


def test_a_failed_write_is_one_warning(eager, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(hb.HingeboxWarning, match="without a new checkpoint") as caught:
        detector = hb.train(scenes(2), method="rigid", val=False, checkpoint=tmp_path / "file" / "run")
    assert len(caught) == 1 and len(detector.detect(scenes(1).images[0])) == 2


@pytest.mark.parametrize("looks", [1, 25, 45, 110])
def test_any_time_limit_gives_a_model_of_every_class(looks, monkeypatch):
    clock, notes = count(), Notes()
    monkeypatch.setattr(Pace, "elapsed", property(lambda _: next(clock)))
    detector = hb.train(scenes(6, ("wedge", "tee")), time_limit=looks, progress=notes)
    assert detector.training["cut_short"] and "time limit" in notes.text
    assert notes.done < 0.8 * notes.expected
    assert (
        min(each.ap50 for each in hb.evaluate(detector, scenes(6, ("wedge", "tee"), 1)).classes.values())
        > 0.8
    )


def test_durations():
    assert [limit_seconds(each) for each in (90, "90s", "1.5 min", "1h30m", "2 Hours")] == [
        90,
        90,
        90,
        5400,
        7200,
    ]
    for wrong in ("soon", "-5m", 0, "1h30", "5 months", "500ms"):
        with pytest.raises(hb.HingeboxError, match="such as 90s"):
            limit_seconds(wrong)


def test_context_learns_that_riders_come_with_horses():
    def riding(seed):
        """Every image has a doubtful rider, who is real only beside a horse."""
        random, found, truth = np.random.default_rng(seed), [], []
        for horse in random.random(300) < 0.5:
            boxes = hb.Boxes(
                [[0, 0, 9, 9], [10, 10, 19, 19]],
                ["horse", "rider"],
                random.normal([2 * horse - 1, 0.4 * horse - 0.5], 0.3),
            )
            found.append(boxes.best_first())
            truth.append(boxes if horse else hb.Boxes())
        return found, hb.Dataset([np.zeros((20, 20), np.uint8)] * 300, truth, ["horse", "rider"])

    (seen, labelled), (found, data) = riding(0), riding(1)
    context = fit_context(seen, labelled.boxes, labelled.sizes, data.classes)
    rescored = [context.rescored(each, data.classes, 20, 20) for each in found]
    before, after = (hb.evaluate(each, data).classes["rider"].ap50 for each in (found, rescored))
    assert before < 0.9 and after > 0.97


class Replaying:
    """A model whose candidates for an image are looked up by its one pixel value."""

    classes, size_ranges = ("cat", "dog"), ()

    def __init__(self, candidates):
        self.candidates = candidates

    def search(self, pixels, *_):
        return self.candidates[pixels[0, 0, 0]]


def test_validation_parts_classes_that_hide_each_other_and_rescores_its_matches(monkeypatch):
    monkeypatch.setattr(validation, "ENOUGH_IMAGES", 30)
    random, box, names = np.random.default_rng(0), [2, 2, 12, 12], Replaying.classes
    dogs = random.random(200) < 0.5
    # Dogs always score below the cat in their place, which is itself lower there than on a real cat.
    candidates = [hb.Boxes([box, box], names, random.normal([0.5 - dog, 0.2 * dog - 1], 0.1)) for dog in dogs]
    data = hb.Dataset(
        [np.full((20, 20), k, np.uint8) for k in range(200)], [hb.Boxes(box, names[int(d)]) for d in dogs]
    )
    rules = rules_to_try(choose_suppression(data.boxes, names, None, 0), None)
    held = validation.Validation(names, rules)
    trials = [Trial({name: {"C": C} for name in names}, Replaying(candidates)) for C in (1, 2)]
    list(held.adding(trials, data, SERIAL))
    held.choose_rule()
    assert held.rule == 1
    choices = held.choose()
    assert choices["dog"].setting == {"C": 1} and choices["dog"].matches.objects == dogs.sum()
    _, rescored = held.context(choices)
    assert (
        average_precision(choices["dog"].matches) < 0.96 < 0.99 < average_precision(rescored["dog"].matches)
    )


def test_the_command_keeps_a_checkpoint_until_its_work_is_in_a_model(eager, tmp_path):
    model, saved = tmp_path / "model.safetensors", tmp_path / "model.safetensors.checkpoint"
    data, files = scenes(2), [tmp_path / "a.png", tmp_path / "b.png"]
    for image, file in zip(data.images, files, strict=True):
        Image.fromarray(image).save(file)
    write_dataset(hb.Dataset(files, data.boxes), tmp_path / "set", "coco")
    command = ["train", str(tmp_path / "set"), "-o", str(model), "--method", "rigid", "--no-val"]
    with pytest.raises(KeyboardInterrupt):
        hb.train(
            hb.read_dataset(tmp_path / "set"),
            method="rigid",
            val=False,
            checkpoint=saved,
            progress=Interrupting(20),
        )
    for flags, kept in (([], True), (["--resume", "--time-limit", "0.001"], True), (["--resume"], False)):
        result = CliRunner().invoke(main, command + flags)
        assert result.exit_code == 0 and saved.exists() == kept, result.output
