"""What training costs on VOC2007: beside FFLD2's trainer, as the set grows, and on Dask workers.

python benchmarks/training_cost.py ffld2 VOC2007 --programs FFLD2_BUILD_FOLDER
python benchmarks/training_cost.py growth VOC2007 [--memory 256MB]
python benchmarks/training_cost.py workers VOC2007
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

import hingebox as hb
from hingebox.cluster import Cluster


def sample(arguments: argparse.Namespace, split: str, showing: int, others: int) -> hb.Dataset:
    """A split's first images with the class, and its first without."""
    data = hb.read_dataset(arguments.data, split).select(arguments.name)
    with_class = np.flatnonzero([(~boxes.difficult).any() for boxes in data.boxes])
    without = np.flatnonzero([not len(boxes) for boxes in data.boxes])
    return data[[*with_class[:showing], *without[:others]]]


def run_ffld2(
    arguments: argparse.Namespace, program: str, data: hb.Dataset, folder: Path, *flags: str
) -> float:
    """With its default settings, on one thread. Returns the CPU seconds."""
    listed = folder / "ImageSets" / "Main" / f"{program}.txt"
    listed.write_text("".join(f"{Path(image).stem}\n" for image in data.images))
    before = sum(os.times()[2:4])
    command = [arguments.programs.resolve() / program, "--name", arguments.name, *flags, listed]
    subprocess.run(
        command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, capture_output=True
    )
    return sum(os.times()[2:4]) - before


def ffld2(arguments: argparse.Namespace) -> None:
    train, test = sample(arguments, "train", 25, 25), sample(arguments, "val", 75, 75)
    hb.train(train[:2], val=False)  # compiles
    print("| trainer | CPU seconds | AP50 |\n| --- | --- | --- |")
    for title, validate in (("hingebox", True), ("hingebox --no-val", False)):
        start = time.process_time()
        detector = hb.train(train, val=validate, threads=1)
        seconds = time.process_time() - start
        print(f"| {title} | {seconds:.0f} | {hb.evaluate(detector, test, 1).ap50:.3f} |", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ImageSets" / "Main").mkdir(parents=True)
        for part in ("Annotations", "JPEGImages"):
            (folder / part).symlink_to(arguments.data.resolve() / part)
        seconds = run_ffld2(arguments, "train", train, folder, "--seed", "0")
        # Without the space, its parser takes a negative number for an option.
        run_ffld2(arguments, "test", test, folder, "--threshold", " -1.1", "--result", "found.txt")
        rows = np.loadtxt(folder / "found.txt", usecols=range(6), ndmin=2)
    own = [rows[rows[:, 0] == int(Path(image).stem)] for image in test.images]
    found = [hb.Boxes(each[:, 2:] - (1, 1, 0, 0), arguments.name, each[:, 1]) for each in own]
    print(f"| FFLD2 | {seconds:.0f} | {hb.evaluate(found, test).ap50:.3f} |")


def train_on_first(arguments: argparse.Namespace, count: int) -> tuple[float, float]:
    data = hb.read_dataset(arguments.data, "trainval").select(arguments.name)[:count]
    start = time.process_time()
    hb.train(data, memory=arguments.memory, threads=1)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def growth(arguments: argparse.Namespace) -> None:
    print("| images | CPU seconds | peak, MB |\n| --- | --- | --- |")
    for count in (500, 5000):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            seconds, peak = fresh.apply(train_on_first, (arguments, count))
        print(f"| {count} | {seconds:.0f} | {peak:.0f} |", flush=True)


class Counting(Cluster):
    """Notes the number of items in each map."""

    sizes: list[int]

    def map(self, work: Callable, items: Iterable) -> Iterator:
        self.sizes.append(len(items := list(items)))
        return super().map(work, items)


def workers(arguments: argparse.Namespace) -> None:
    from distributed import LocalCluster

    data = sample(arguments, "trainval", arguments.images // 2, arguments.images // 2)
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=loopback
        ) as local,
        Counting(local.scheduler_address, threads=1) as cluster,
    ):
        client, cluster.sizes = local.get_client(), []
        hb.train(data[:2], val=False, executor=cluster)  # loads the compiled code
        cluster.sizes, cluster.sent, cluster.received = [], 0, 0
        spread, whole, own = (
            -sum(client.run(time.process_time).values()),
            -time.process_time(),
            -time.thread_time(),
        )
        hb.train(data, val=False, executor=cluster)
        spread += sum(client.run(time.process_time).values())
        whole, own = whole + time.process_time(), own + time.thread_time()
    sizes = np.array(cluster.sizes)
    print(f"{len(data)} images: workers {spread:.0f} CPU s, solver {own:.1f} s")
    print(f"scheduler and transfers {whole - own:.1f} s; serial share {own / (own + spread):.1%}")
    print(f"sent {cluster.sent / 1e6:.0f} MB, received {cluster.received / 1e6:.0f} MB")
    for count in (2, 8, 64):
        # A map takes as many turns as its busiest worker has items.
        seconds = own + spread * np.ceil(sizes / count).sum() / sizes.sum()
        print(f"{count} workers would be {(own + spread) / seconds:.1f} times as fast as one")


def main() -> None:
    tables = {"ffld2": ffld2, "growth": growth, "workers": workers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path)
    parser.add_argument("--name", default="bicycle", help="the class")
    parser.add_argument("--programs", type=Path, help="the folder with FFLD2's train and test")
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--images", type=int, default=400)
    arguments = parser.parse_args()
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main()
