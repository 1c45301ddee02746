"""Real Dask workers, in processes of their own on loopback."""

import os
import socket

import numpy as np
import pytest
from PIL import Image
from scenes import Notes, scenes

import hingebox as hb
from hingebox import cluster
from hingebox.methods.subwindow import objectives
from hingebox.problems import Multiclass
from hingebox.svm import StructuredSVM

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def workers():
    quiet = {"dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(
            2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **quiet,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


def on_disk(data, monkeypatch, folder):
    """Under relative paths, which mean something else in the workers' folder."""
    monkeypatch.chdir(folder)
    for name, image in zip(data.names, data.images, strict=True):
        Image.fromarray(image).save(f"{name}.png")
    return hb.Dataset([f"{name}.png" for name in data.names], data.boxes)


class Killing(Notes):
    def __init__(self, process):
        super().__init__()
        self.process = process

    def advance(self, activity, steps=1):
        super().advance(activity, steps)
        if self.done == 40:
            os.kill(self.process, 9)


def test_structured_oracles_give_the_threads_weights(workers):
    random = np.random.default_rng(0)
    inputs, truths = random.normal(size=(60, 5)), random.integers(3, size=60)
    here, there = (StructuredSVM(Multiclass(), executor=each).fit(inputs, truths) for each in (None, workers))
    np.testing.assert_array_equal(here.coef_, there.coef_)


def test_quick_items_travel_in_runs_and_come_back_in_order(workers, monkeypatch):
    tasks, submit = [], cluster.Cluster._submit
    monkeypatch.setattr(cluster.Cluster, "_submit", lambda *call: tasks.append(1) or submit(*call))
    assert list(cluster.Cluster(workers).map(abs, range(0, -1000, -1))) == list(range(1000))
    assert len(tasks) < 100
    assert cluster._next_length(4, seconds=8.0) == 1


@pytest.mark.parametrize("options", [{}, {"kernel": "linear", "rerank": True, "structured": False}])
def test_subwindow_searches_on_workers_give_the_threads_model(options, workers, tmp_path, monkeypatch):
    data = on_disk(scenes(3), monkeypatch, tmp_path)
    settings = {"method": "subwindow", "words": 27, "zoom": 1, "cells": 4, "val": False} | options
    here = hb.train(data, threads=2, **settings).model
    monkeypatch.setattr(objectives, "words_of", None)  # a search in this process would now fail
    np.testing.assert_equal(hb.train(data, executor=workers, **settings).model.state(), here.state())


def test_a_path_that_workers_cannot_see_is_named(workers, tmp_path, monkeypatch):
    data = on_disk(scenes(2), monkeypatch, tmp_path)
    # Only the workers' look at the files is replaced: here they share one disk.
    monkeypatch.setattr(cluster, "_missing", lambda paths: paths[1:])
    with pytest.raises(hb.HingeboxError, match=r"cannot see 1 of the images, such as .*image-1\.png"):
        hb.train(data, executor=workers)


def test_workers_give_the_threads_model_though_one_is_killed(workers, tmp_path, monkeypatch):
    data, files = on_disk(scenes(4, ("wedge", "tee")), monkeypatch, tmp_path), []
    victim = min(workers.run(os.getpid).values())
    for settings in ({"threads": 2}, {"executor": workers.scheduler.address, "progress": Killing(victim)}):
        hb.train(data, val=data[:2], **settings).save("model")
        files.append((tmp_path / "model").read_bytes())
    assert files[0] == files[1]
    assert victim not in workers.run(os.getpid, on_error="ignore").values()


def test_no_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(hb.HingeboxError, match="no Dask scheduler answers"):
            hb.train(scenes(1), executor=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
