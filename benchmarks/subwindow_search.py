"""Subwindow search against Lampert's original program, on that program's examples and on hard grids.

    python benchmarks/subwindow_search.py DATA/ssvm/ess [--original libess.so]

`make libs CXXFLAGS="-O3 -march=native -fPIC"` builds libess.so in github.com/kevin-keraudren/ess.
Both sides are timed from points and weights in memory to the first box, integral images included.
"""

import argparse
import ctypes
import json
import time
from functools import partial
from pathlib import Path

import numpy as np

from hingebox.search.box_sets import BoxLimits
from hingebox.search.branch_and_bound import best_box
from hingebox.search.cell_scores import CellScores, point_scores


class OriginalBox(ctypes.Structure):
    _fields_ = [
        *((side, ctypes.c_int) for side in ("left", "top", "right", "bottom")),
        ("score", ctypes.c_double),
    ]


def original_search(library, case, points, weights):
    search = ctypes.CDLL(str(library.resolve())).pyramid_search
    array = np.ctypeslib.ndpointer(float, flags="C")
    search.argtypes = [*[ctypes.c_int] * 3, *[array] * 3, *[ctypes.c_int] * 2, array]
    search.restype = OriginalBox
    x, y, word = np.ascontiguousarray(points.T, float)
    size = case["width"], case["height"]
    return partial(search, len(points), *size, x, y, word, weights.shape[1], case["levels"], weights)


def our_search(case, points, weights):
    x, y, word = np.ascontiguousarray(points.T, np.int32)
    shape, levels = (case["height"], case["width"]), range(1, case["levels"] + 1)
    return lambda: best_box(CellScores(point_scores(shape, y * shape[1] + x, word, weights.T), levels))


def median_ms(searches, repeats):
    """Take turns, so that a busy machine slows each alike."""
    times = np.empty((repeats + 1, len(searches)))
    for repeat, index in np.ndindex(times.shape):
        start = time.process_time()
        searches[index]()
        times[repeat, index] = time.process_time() - start
    return 1000 * np.median(times[1:], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("examples", type=Path)
    parser.add_argument("--original", type=Path)
    parser.add_argument("--repeats", type=int, default=21)
    arguments = parser.parse_args()
    arrays = np.load(arguments.examples / "ess_examples.npz")
    print("| example | box | score | original's score | ms | original's ms | ratio |")
    for case in json.loads((arguments.examples / "ess_results.json").read_text())["cases"][1:]:
        inputs = case, arrays[case["points"]], arrays[case["weights"]]
        searches = [our_search(*inputs)]
        if arguments.original:
            searches.append(original_search(arguments.original, *inputs))
        ours, *theirs = median_ms(searches, arguments.repeats)
        found = searches[0]()
        peer = f"{theirs[0]:.2f} | {theirs[0] / ours:.1f}" if theirs else "not run | "
        scores = f"{found.score:.6f} | {case['results'][0]['score']:.6f}"
        print(f"| {case['weights']} | {found.box} | {scores} | {ours:.2f} | {peer} |")

    print("\n| 500×375 cells | ms | ms with sides of 20 to 100 |")
    noise = np.random.default_rng(0).normal(size=(375, 500))
    checks = np.indices(noise.shape).sum(0) % 2 - 0.5
    for name, grid in {
        "zero": 0 * noise,
        "constant": 0 * noise + 0.1,
        "noise": noise,
        "checks": checks,
    }.items():
        searches = [
            partial(best_box, grid, limits) for limits in (BoxLimits(), BoxLimits((20, 100), (20, 100)))
        ]
        print("| {} | {:.1f} | {:.1f} |".format(name, *median_ms(searches, 3)))


if __name__ == "__main__":
    main()
