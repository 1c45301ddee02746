"""What the cascade and a coarser pyramid lose on VOC2007 test, with the 20 voc-release5 models.

python benchmarks/cascade.py VOC2007 ../shared/data/release5 exact:10 fast:10 fast:4 [--images N] [--keep DIR]

Each search is a kind and its levels an octave. The others are compared with the first, image for image.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from pascal import in_chunks, precisions, print_table, release5_together

import hingebox as hb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("searches", nargs="+")
    parser.add_argument("--images", type=int, help="only the first so many")
    parser.add_argument("--keep", type=Path, help="a folder for the detections, from which a run goes on")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    data = hb.read_dataset(arguments.data, "test")
    data = hb.Dataset(data.images[: arguments.images], data.boxes[: arguments.images])
    detector, columns = release5_together(arguments.models), {}
    for search in arguments.searches:
        kind, levels = search.split(":")
        detect = partial(
            detector.detect, all=True, fast=kind == "fast", levels_per_octave=int(levels), threads=1
        )
        start = time.process_time()
        found = in_chunks(
            data, detect, arguments.keep and arguments.keep / f"{kind}{levels}", arguments.threads
        )
        seconds, columns[search] = time.process_time() - start, precisions(found, data)
        change = np.mean(list(columns[search].values())) - np.mean(
            list(columns[arguments.searches[0]].values())
        )
        print(f"{search}: {change:+.2f} mean AP on {len(data)} images, {seconds:.0f} CPU seconds", flush=True)
    print_table(columns)


if __name__ == "__main__":
    main()
