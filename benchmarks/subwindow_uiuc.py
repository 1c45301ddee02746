"""Error at equal precision and recall on the UIUC cars, by that set's own criterion.

    python benchmarks/subwindow_uiuc.py DATA/uiuc_cars [--methods rigid parts subwindow]

Each method trains on the set's crops with its default options.
"""

import argparse
import time
from pathlib import Path

from subwindow_sets import CAR, uiuc_crops, uiuc_error, uiuc_test

import hingebox as hb

SIZE = CAR.prod() ** 0.5
# The single-scale cars are about as large as the training ones; the others are about 0.8 to 2 times that.
SIZES = {False: (0.85 * SIZE, 1.2 * SIZE), True: (0.75 * SIZE, 2.3 * SIZE)}


def errors(detector, folder):
    for multiscale, (least, greatest) in SIZES.items():
        test = uiuc_test(folder, multiscale)
        found = [
            detector.detect(image, all=True, min_size=least, max_size=greatest, threads=1)
            for image in test.images
        ]
        yield uiuc_error(found, test.boxes, multiscale)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", default=["rigid", "parts", "subwindow"])
    arguments = parser.parse_args()
    print("| method | single scale | many scales | CPU seconds to train |")
    for method in arguments.methods:
        start = time.process_time()
        detector = hb.train(uiuc_crops(arguments.folder), method=method, threads=1)
        seconds = time.process_time() - start
        single, many = errors(detector, arguments.folder)
        print(f"| {method} | {single:.1%} | {many:.1%} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
