"""Accuracy and cost of training on pretrained features, with default settings.

python benchmarks/deep.py accuracy SET... [--images 10] [--draws 5] [--features resnet18] [--method rigid]
python benchmarks/deep.py voc VOC2007 [--images 1000] [--image-cells 400]
python benchmarks/deep.py training SET... [--images 10] [--threads 2]
python benchmarks/deep.py detection SET [--threads 2]
python benchmarks/deep.py tiles SET
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pascal
from PIL import Image

import hingebox as hb
from hingebox.features.network import cells
from hingebox.features.network.backbone import Backbone
from hingebox.methods.pooled import scale

_REPEATS = 9


def drawn(data: hb.Dataset, count: int | None, draw: int = 0) -> hb.Dataset:
    """The first images as the set lists them, or a random draw of them."""
    return data[np.random.default_rng(draw).permutation(len(data))[:count] if draw else slice(count)]


def trained(data: hb.Dataset, given: argparse.Namespace, **options: object) -> hb.Detector:
    return hb.train(data, features=given.features, method=given.method, threads=given.threads, **options)


def accuracy(folder: Path, given: argparse.Namespace) -> None:
    """A class that the drawn images lack counts with an AP of 0."""
    train, test, rows = hb.read_dataset(folder, "train"), hb.read_dataset(folder, "test"), []
    for draw in range(given.first_draw, given.draws + 1):
        data = drawn(train, given.images, draw)
        # With few images validation sets only thresholds and confidences, so the draws skip it.
        result = hb.evaluate(trained(data, given, val=not draw), test, given.threads, fast=given.fast)
        which = f"draw {draw}" if draw else f"first {len(data)}"
        print(f"| {folder.name} | {which} | {result.ap50:.3f} | {result.ap75:.3f} |", flush=True)
        rows += [(result.ap50, result.ap75)] * bool(draw)
    if rows:
        spreads = [f"{each.mean():.3f} ({each.min():.3f} to {each.max():.3f})" for each in np.transpose(rows)]
        print(f"| {folder.name} | {len(rows)} draws | {' | '.join(spreads)} |", flush=True)


def voc(folder: Path, given: argparse.Namespace) -> None:
    train, test = hb.read_dataset(folder, "trainval"), hb.read_dataset(folder, "test")
    train = train[np.random.default_rng(0).permutation(len(train))[: given.images]]
    detector = trained(train, given, image_cells=given.image_cells, views=1, val=False)
    found = pascal.in_chunks(
        test,
        lambda image: detector.detect(image, all=True, fast=given.fast, threads=1),
        given.keep,
        given.threads,
    )
    pascal.print_table({f"{given.features}, {len(train)} images": pascal.precisions(found, test)})


def training(folder: Path, given: argparse.Namespace) -> None:
    data = drawn(hb.read_dataset(folder, "train"), given.images)
    trained(data[:1], given, views=1, image_cells=64)  # downloads, builds and compiles
    wall, processor = time.perf_counter(), time.process_time()
    trained(data, given)
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(
        f"| {folder.name} | {given.features} | {len(data)} | {wall:.0f} s | {processor:.0f} CPU s |",
        flush=True,
    )


def detection(folder: Path, given: argparse.Namespace) -> None:
    """The median time of `detect` on a 640x480 array, and of the network's passes within it."""
    detector = trained(drawn(hb.read_dataset(folder, "train"), 4), given, val=False, views=1)
    image = np.asarray(Image.fromarray(hb.read_dataset(folder, "test").pixels(0)).resize((640, 480)))
    clock: Callable[[], float] = time.process_time if given.threads == 1 else time.perf_counter
    run, times = Backbone.run, []

    def timed_run(*arguments):
        start = clock()
        layers = run(*arguments)
        times[-1][1] += clock() - start
        return layers

    for fast in (False, True)[: 1 + (given.features == "dinov2")]:
        with patch.object(Backbone, "run", timed_run):
            for _ in range(_REPEATS + 1):
                times.append([clock(), 0.0])
                detector.detect(image, fast=fast, threads=given.threads)
                times[-1][0] = clock() - times[-1][0]
        whole, network = 1000 * np.median(times[-_REPEATS:], axis=0)
        name = given.features + ", fast" * fast
        print(
            f"| {folder.name} | {name} | {whole:.0f} ms | {network:.0f} ms | {whole / network:.2f}x |",
            flush=True,
        )


def tiles(folder: Path, given: argparse.Namespace) -> None:
    """A strip of four test images of one size, searched whole and in tiles."""
    detector, test = (
        trained(drawn(hb.read_dataset(folder, "train"), 10), given),
        hb.read_dataset(folder, "test")[:4],
    )
    strip = np.hstack([test.pixels(index) for index in range(len(test))])
    labels = [boxes.shifted(index * test.sizes[0, 0], 0) for index, boxes in enumerate(test.boxes)]
    truth = hb.Dataset([strip], [hb.Boxes.concatenate(labels)])
    tiled = detector.detect(strip, all=True, threads=given.threads)
    with patch.object(cells, "_TILE_PIXELS", (10**6, 10**6)), patch.object(scale, "_WINDOW", 10**6):
        whole = detector.detect(strip, all=True, threads=given.threads)
    sure = whole[whole.score > [detector.thresholds[name] for name in whole.label]]
    same = (abs(sure.xyxy[:, None] - tiled.xyxy).max(axis=2) <= 1) & (
        abs(sure.score[:, None] - tiled.score) <= 0.02
    )
    scores = " | ".join(f"{hb.evaluate([found], truth).ap50:.3f}" for found in (whole, tiled))
    print(f"| {given.features} | {scores} | {same.any(axis=1).sum()} of {len(sure)} within 1 px and 0.02 |")


def main() -> None:
    tasks = {task.__name__: task for task in (accuracy, voc, training, detection, tiles)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--features", default="dinov2")
    parser.add_argument("--method")
    parser.add_argument("--images", type=int, help="to train on; default: all")
    parser.add_argument(
        "--draws", type=int, default=0, help="random draws of that many, after the first images"
    )
    parser.add_argument("--first-draw", type=int, default=0, help="1 skips the first images")
    parser.add_argument("--image-cells", type=int, help="for voc")
    parser.add_argument("--keep", type=Path, help="for voc: a folder of detections, so that a run can go on")
    parser.add_argument("--fast", action="store_true", help="detect with 8-bit arithmetic")
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    for folder in given.sets:
        tasks[given.task](folder, given)


if __name__ == "__main__":
    main()
