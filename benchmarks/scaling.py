"""How a model's time goes with the image's size and the threads, and how soon the command starts.

python benchmarks/scaling.py sizes|threads|frames|start|stages MODEL PHOTO [--fast]
python benchmarks/scaling.py training DATA [--method M]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numba.core.dispatcher import Dispatcher
from PIL import Image

import hingebox as hb
from hingebox.jit import kernel
from hingebox.simd import LANES, Memory, Value, Variable, loop, routine


def repeated(photo: Path, width: int, height: int) -> np.ndarray:
    """The photo again and again, so that every size has as much detail and as many objects in a pixel."""
    pixels = np.asarray(Image.open(photo).convert("RGB"))
    return np.pad(pixels, [(0, height), (0, width), (0, 0)], "wrap")[:height, :width].copy()


def least(work: Callable[[], object], rounds: int, timer: Callable[[], float] = time.process_time) -> float:
    return min(timeit.repeat(work, timer=timer, number=1, repeat=rounds))


def sizes(detector: hb.Detector, arguments: argparse.Namespace) -> None:
    for width, height, rounds in ((160, 120, 20), (640, 480, 8), (1920, 1080, 2), (4000, 3000, 1)):
        pixels = repeated(arguments.photo, width, height)
        seconds = least(partial(detector.detect, pixels, fast=arguments.fast, threads=1), rounds)
        print(f"{width}x{height}: {seconds * 1e3:.1f} ms, {seconds / width / height * 1e9:.0f} ns a pixel")


def print_gain(name: str, work: Callable[..., object], rounds: int) -> None:
    times = [
        [least(partial(work, threads=count), 1, time.perf_counter) for count in (1, 2)] for _ in range(rounds)
    ]
    one, two = np.min(times, axis=0)
    print(f"{name}: {one:.2f} s on one thread, {two:.2f} s on two: {one / two:.2f}x", flush=True)


def threads(detector: hb.Detector, arguments: argparse.Namespace) -> None:
    for width, height, rounds in ((1920, 1080, 3), (4000, 3000, 2)):
        pixels = repeated(arguments.photo, width, height)
        print_gain(f"{width}x{height}", partial(detector.detect, pixels, fast=arguments.fast), rounds)
    with tempfile.TemporaryDirectory() as folder:
        for index in range(24):
            Image.fromarray(repeated(arguments.photo, 640 + index, 480)).save(Path(folder, f"{index}.jpg"))
        print_gain(
            "24 files", lambda threads: list(detector.stream(folder, threads=threads, fast=arguments.fast)), 2
        )


def frames(detector: hb.Detector, arguments: argparse.Namespace) -> None:
    pixels = repeated(arguments.photo, 1280, 720)
    work = partial(detector.detect, pixels, fast=arguments.fast, min_size=arguments.min_size, threads=2)
    median, slow = np.percentile(timeit.repeat(work, number=1, repeat=arguments.frames), (50, 99))
    print(
        f"1280x720: median {median * 1e3:.0f} ms, 99th percentile {slow * 1e3:.0f} ms, {1 / median:.1f} a second"
    )


def start(detector: hb.Detector, arguments: argparse.Namespace) -> None:
    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def report(name: str, rounds: int, *words: object, **variables: str) -> None:
        command, times = [sys.executable, "-m", "hingebox", *map(str, words)], []
        for _ in range(rounds):
            before = time.perf_counter(), children()
            subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
            times.append(np.subtract((time.perf_counter(), children()), before))
        print("{}: {:.2f} s, {:.2f} CPU s".format(name, *np.min(times, axis=0)))

    words = ["detect", arguments.source, arguments.photo, *["--fast"] * arguments.fast]
    report("--help", 5, "--help")
    with tempfile.TemporaryDirectory() as cache:
        report("first detect", 1, *words, NUMBA_CACHE_DIR=cache)
        report("later detect", 3, *words, NUMBA_CACHE_DIR=cache)


@routine
def _multiply_adds(values: Memory, count: Value) -> None:
    sums = [Variable((values + LANES * index).load()) for index in range(12)]
    factor = (values + LANES * 12).load()
    for _ in loop(count):
        for total in sums:
            total.value = total.value * factor + factor
    for index, total in enumerate(sums):
        (values + LANES * index).store(total.value)


@kernel
def multiply_adds(values: np.ndarray, count: int) -> None:
    _multiply_adds(values, count)


def stages(detector: hb.Detector, arguments: argparse.Namespace) -> None:
    """Each kernel's share of the time, and the spectral products' share of the peak rate of multiply-adds."""
    from hingebox.search.spectra import BINS

    spent, products, pixels = Counter(), Counter(), repeated(arguments.photo, 640, 480)

    def timed(name: str, compiled: Dispatcher, *values: object) -> object:
        if name == "_correlate":
            _, firsts, _, filters, groups, wanted = values[:6]
            pairs = (np.diff(firsts) @ wanted[:, groups]).sum()
            products[name] += pairs * BINS * 2 * 3 * filters.shape[2]
        before = time.thread_time()
        result = compiled(*values)
        spent[name] += time.thread_time() - before
        return result

    work, rounds = partial(detector.detect, pixels, fast=arguments.fast, threads=1), 8
    work()
    for module in [module for name, module in sys.modules.items() if name.startswith("hingebox.")]:
        for name, compiled in list(vars(module).items()):
            if isinstance(compiled, Dispatcher) and compiled.signatures:
                setattr(module, name, partial(timed, name, compiled))
    total = timeit.timeit(work, timer=time.thread_time, number=rounds)
    spent["Python and NumPy"] = total - spent.total()
    print(
        f"{total / rounds * 1e3:.0f} ms:",
        ", ".join(f"{name} {part / total:.0%}" for name, part in spent.most_common()),
    )
    peak = 12 * LANES * 10**7 / least(partial(multiply_adds, np.zeros(13 * LANES, np.float32), 10**7), 6)
    for name, count in products.items():
        print(f"{name} runs at {count / spent[name] / peak:.0%} of the peak of {2 * peak / 1e9:.0f} GFLOP/s")


def main() -> None:
    measures = {measure.__name__: measure for measure in (sizes, threads, frames, start, stages)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=[*measures, "training"])
    parser.add_argument("source", type=Path)
    parser.add_argument("photo", type=Path, nargs="?")
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--min-size", type=float)
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--method", default="parts")
    arguments = parser.parse_args()
    if arguments.measure == "training":
        data = hb.read_dataset(arguments.source, "train")
        hb.train(data[:2], method=arguments.method)  # loads compiled code
        print_gain("training", partial(hb.train, data, method=arguments.method), 1)
    else:
        detector = hb.load(arguments.source)
        detector.warm_up(fast=arguments.fast)
        measures[arguments.measure](detector, arguments)


if __name__ == "__main__":
    main()
