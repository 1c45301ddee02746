"""Structured against binary training on the TU Darmstadt cows: how tight is the best box?

    python benchmarks/subwindow_cows.py DATA/tud_cows [--kernels linear chi2] [--seeds 3]

With --descriptors it compares SIFT and SURF instead, by two-fold validation within the training images.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
from subwindow_sets import cows

import hingebox as hb
from hingebox.boxes import iou


def overlaps(detector, data):
    """The IoU of each image's best detection; 0 if it has none."""
    best = (detector.detect(image, all=True, threads=1).xyxy[:1] for image in data.images)
    return [iou(box, truth.xyxy).max(initial=0) for box, truth in zip(best, data.boxes, strict=True)]


def compare_descriptors(train, seeds):
    halves = train[:28], train[28:]
    print("| descriptor | mean held-out IoU for each seed |")
    for descriptor in ("sift", "surf"):
        means = []
        for seed in seeds:
            options = {
                "method": "subwindow",
                "descriptor": descriptor,
                "seed": seed,
                "val": False,
                "threads": 1,
            }
            folds = [overlaps(hb.train(own, **options), other) for own, other in (halves, halves[::-1])]
            means.append(f"{np.concatenate(folds).mean():.3f}")
        print(f"| {descriptor} | {', '.join(means)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kernels", nargs="+", default=["spatial-pyramid", "linear"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--descriptors", action="store_true")
    arguments = parser.parse_args()
    train, test = cows(arguments.folder)
    if arguments.descriptors:
        compare_descriptors(train, range(arguments.seeds))
        return
    print(
        "| kernel | training | seed | C | mean IoU | least IoU | cows at IoU ≥ 0.5 | CPU seconds to train |"
    )
    for kernel, structured, seed in product(arguments.kernels, (True, False), range(arguments.seeds)):
        start = time.process_time()
        detector = hb.train(
            train, method="subwindow", kernel=kernel, structured=structured, seed=seed, threads=1
        )
        seconds, found = time.process_time() - start, np.array(overlaps(detector, test))
        C = detector.training["classes"]["cow"]["setting"]["C"]
        print(
            f"| {kernel} | {'structured' if structured else 'binary'} | {seed} | {C:g} | {found.mean():.3f} "
            f"| {found.min():.3f} | {(found >= 0.5).sum()} of {len(found)} | {seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
