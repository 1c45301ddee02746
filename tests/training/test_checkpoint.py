"""Saving a run, and going on from it."""

import pickle
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner
from networks import save_tiny_network
from PIL import Image
from scenes import Notes, scenes

import hingebox as hb
from hingebox.cli import main
from hingebox.data.writing import write_dataset
from hingebox.methods.pooled import passes, view_store
from hingebox.methods.pooled.views import View
from hingebox.svm.blocks import Block, Layout
from hingebox.svm.dense import Constraints, DenseStore
from hingebox.svm.working_set import WorkingSet
from hingebox.training import checkpoint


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


@pytest.mark.parametrize("method", ["parts", "truncation", "subwindow", "pooled"])
def test_a_run_interrupted_again_and_again_ends_as_an_unbroken_one(method, eager, tmp_path, monkeypatch):
    data, whole = scenes(2, ("wedge", "tee"), slots=(3, 1)), Notes()
    settings = {"method": method, "context": True}
    if method == "subwindow":
        settings |= {"words": 27, "zoom": 1, "cells": 4}
    if method == "pooled":
        monkeypatch.setattr(passes, "_PROJECTION_VIEWS", 4)
        monkeypatch.setattr(view_store, "_BUNDLE_BYTES", 0)
        settings |= {"features": save_tiny_network(tmp_path / "tiny.onnx"), "zoom": 1, "views": 12}
        settings |= {"memory": "64MB"}
    expected = content(hb.train(data, progress=whole, **settings), tmp_path)
    settings |= {"checkpoint": tmp_path / "run", "resume": True}
    # Each attempt does only a piece of the work, and subwindow's pieces are whole classes.
    pieces = 2.5 if method == "subwindow" else 5
    for attempt in range(20):
        try:
            resumed = hb.train(data, progress=Interrupting(whole.done / pieces), **settings)
            break
        except KeyboardInterrupt:
            assert attempt < 19
    assert attempt >= pieces - 1
    assert content(resumed, tmp_path) == expected


def test_a_hurried_resumption_keeps_the_words_that_its_weights_are_for(eager, tmp_path):
    data = scenes(12)
    settings = {"method": "subwindow", "words": 27, "zoom": 1, "cells": 4, "checkpoint": tmp_path / "run"}
    unbroken = hb.train(data, **settings)
    hurried = hb.train(data, resume=True, time_limit=0.001, **settings)
    assert hurried.training["cut_short"]
    np.testing.assert_array_equal(*(each.model.state()[1]["codebook"] for each in (unbroken, hurried)))


def test_spilled_examples_and_views_are_never_all_in_memory(eager, tmp_path, monkeypatch):
    monkeypatch.setattr(view_store, "_BUNDLE_BYTES", 0)
    vectors = np.random.default_rng(0).normal(size=(16, 64, 4096)).astype(np.float32)
    sets = [WorkingSet(DenseStore(Layout([Block("w", (4096,))])), 2 << 20) for _ in vectors]
    views = view_store.ViewStore(0)
    for working_set, own in zip(sets, vectors, strict=True):
        working_set.store.spills_above = 0
        working_set.add(Constraints(range(len(own)), 1.0, own))
        views.add(View(0, own[1:], own[:1], *[np.empty(0)] * 3, b""))
    written = checkpoint.Checkpoint(tmp_path / "run", False)
    written.keep("state", lambda: (sets, views))
    written.save_point()
    read = checkpoint.Checkpoint(tmp_path / "run", True)
    tracemalloc.start()
    sets, views = read.keep("state", None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.nbytes / 2
    np.testing.assert_array_equal([[each.store.read(row) for row in each.rows] for each in sets], vectors)
    np.testing.assert_array_equal([view.cells for view in views.views()], vectors[:, 1:])


def test_a_resumed_pool_has_room_to_grow():
    working_set = WorkingSet(DenseStore(Layout([Block("w", (8,))])), 1 << 20)
    working_set.add(Constraints(range(8), 1.0, np.eye(8)))
    resumed = pickle.loads(pickle.dumps(working_set))
    pool = resumed.store.pool
    resumed.add(Constraints([8], 1.0, np.ones((1, 8))))
    assert resumed.store.pool is pool
    np.testing.assert_array_equal(pool[:72], [*np.eye(8).ravel(), *np.ones(8)])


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
