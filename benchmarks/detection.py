"""Detection on one core, beside each peer that is given.

python benchmarks/detection.py ../shared/data/release5 [--ffld2 PROGRAM] [--opencv-dpm PROGRAM MODEL]
    [--dlib-python PYTHON] [--opencv-python PYTHON]

Each time is the least of a few runs in CPU seconds, from decoded pixels to suppressed boxes.
"""

import argparse
import math
import multiprocessing
import resource
import subprocess
import tempfile
import time
import timeit
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import ffld2
import numpy as np
from pascal import release5_together
from PIL import Image

import hingebox as hb
from hingebox.features.hog import Hog
from hingebox.features.pyramid import CELL, PyramidSpec
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.template import Aspect, Template
from hingebox.search.suppression import Suppression

SIZES = ((500, 375), (640, 480), (1920, 1080))
PERSON = "VOC2007/person_final.mat"
FFLD2_THRESHOLD, OPENCV_THRESHOLD = -1, -0.5
COARSE_LEVELS = 5


def seconds(detector: hb.Detector, pixels: np.ndarray, rounds: int, **options: object) -> float:
    detector.detect(pixels[:200, :200], threads=1, **options)
    return min(
        timeit.repeat(
            lambda: detector.detect(pixels, threads=1, **options),
            timer=time.process_time,
            number=1,
            repeat=rounds,
        )
    )


def printed_seconds(*command: object) -> float:
    return float(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)


def rigid_like(count: int, shape: tuple[int, int], levels_per_octave: int, colour: bool) -> hb.Detector:
    """A `rigid` model with a peer's filter sizes. The weights, here random, do not bear on its time."""
    template = Template(0, Hog(colour), (Aspect(shape),) * count, mirror=False)
    weights = np.random.default_rng(0).normal(0, 0.01, template.layout.size)
    components = tuple(replace(component, bias=-1.0) for component in template.components(weights))
    spec = PyramidSpec(template.features, levels_per_octave, fewest_cells=min(shape))
    model = StarModel(("any",), ((CELL * math.sqrt(math.prod(shape)), math.inf),), components, spec)
    return hb.Detector(model, {"any": 0.0}, {"any": 0.0}, Suppression(np.full((1, 1), 0.5), np.ones((1, 1))))


def peak_megabytes(model: Path, jpeg: Path) -> tuple[float, float]:
    """Of a fresh process: in all, and beyond what it held before it saw the image."""

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    detector = hb.load(model)
    detector.detect(np.zeros((64, 64, 3), np.uint8), -100, threads=1)
    before = peak()
    detector.detect(jpeg, FFLD2_THRESHOLD, threads=1)
    return peak(), peak() - before


def beside_ffld2(
    arguments: argparse.Namespace, jpeg: Path, pixels: np.ndarray, rounds: int
) -> Iterator[tuple]:
    person, twenty = hb.load(arguments.release5 / PERSON), release5_together(arguments.release5)
    ffld2.write_model(person.model, model := jpeg.with_name("person.txt"))
    costs = [ffld2.cost(arguments.ffld2, model, jpeg, 10) for _ in range(2 + rounds // 4)][1:]
    features, rest, megabytes = np.min(costs, axis=0)
    for fast in (False, True):
        ours = seconds(person, pixels, rounds, threshold=FFLD2_THRESHOLD, fast=fast)
        yield f"person, {'fast' if fast else 'exact'}", "FFLD2", ours, features + rest
    ours = seconds(twenty, pixels, 1 + rounds // 6, threshold=FFLD2_THRESHOLD)
    yield "20 classes, exact", "20 x FFLD2 without features", ours, 20 * rest
    ours = seconds(
        twenty, pixels, 1 + rounds // 3, threshold=FFLD2_THRESHOLD, fast=True, levels_per_octave=COARSE_LEVELS
    )
    yield f"20 classes, fast, {COARSE_LEVELS} levels", "20 x FFLD2 without features", ours, 20 * rest
    whole, added = arguments.fresh.apply(peak_megabytes, (arguments.release5 / PERSON, jpeg))
    print(
        f"| person, exact: peak MB | {jpeg.stem} | {whole:.0f}, {added:.0f} added | FFLD2 | {megabytes:.0f} | |"
    )


def comparisons(arguments: argparse.Namespace, jpeg: Path) -> Iterator[tuple[str, str, float, float]]:
    """The work, the peer, and the seconds of each."""
    pixels = np.asarray(Image.open(jpeg))
    rounds = max(round(3e6 / pixels.shape[0] / pixels.shape[1]), 3)
    if arguments.ffld2:
        yield from beside_ffld2(arguments, jpeg, pixels, rounds)
    if arguments.opencv_dpm:
        person = hb.load(arguments.release5 / "INRIA/inriaperson_final.mat")
        # OpenCV's model has no extra octave of small people.
        smallest = 2 * person.model.size_ranges[0][0]
        ours = seconds(
            person,
            pixels,
            rounds,
            threshold=OPENCV_THRESHOLD,
            fast=True,
            levels_per_octave=5,
            min_size=smallest,
        )
        yield (
            "INRIA person, fast",
            "OpenCV's cascade DPM",
            ours,
            printed_seconds(*arguments.opencv_dpm, jpeg, 1 + rounds // 4),
        )
    for peer, python, shapes in (
        ("dlib", arguments.dlib_python, (5, (10, 10), 4)),
        ("OpenCV", arguments.opencv_python, (1, (16, 8), 5)),
    ):
        if python:
            theirs = printed_seconds(
                python, Path(__file__).with_name("hog_peers.py"), peer.lower(), jpeg, rounds
            )
            for colour in (False, True):
                ours = seconds(rigid_like(*shapes, colour), pixels, rounds)
                yield "rigid" + " with colour" * colour, f"{peer}'s HOG", ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release5", type=Path)
    parser.add_argument("--ffld2", type=Path, help="FFLD2's `test` program")
    parser.add_argument(
        "--opencv-dpm", nargs=2, help="opencv_dpm.cpp's program, and OpenCV's inriaperson.xml"
    )
    parser.add_argument("--dlib-python")
    parser.add_argument("--opencv-python")
    parser.add_argument("--sizes", type=int, default=len(SIZES), help="only the first so many")
    arguments = parser.parse_args()
    photo = Image.open(arguments.release5 / "golden/000084.png")
    print("| work | image | ms | peer | its ms | ratio |\n|" + " --- |" * 6)
    # A child's peak starts at its parent's, so these come from a server that has done nothing.
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as arguments.fresh,
    ):
        for size in SIZES[: arguments.sizes]:
            photo.resize(size).save(jpeg := Path(folder, "{}x{}.jpg".format(*size)), quality=95)
            for work, peer, ours, theirs in comparisons(arguments, jpeg):
                print(
                    f"| {work} | {jpeg.stem} | {ours * 1e3:.1f} | {peer} | {theirs * 1e3:.0f} | {theirs / ours:.1f}x |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
