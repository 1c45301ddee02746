"""Accuracy and cost of training with default settings on one core, beside dlib's HOG trainer.

python benchmarks/training.py ../shared/data raccoon [--methods parts rigid] [--dlib-python PYTHON]
"""

import argparse
import json
import multiprocessing
import resource
import subprocess
import time
from pathlib import Path

import numpy as np

import hingebox as hb

DLIB_CS = (1, 10, 100)


def splits(folder: Path) -> list[tuple[hb.Dataset, hb.Dataset]]:
    """The set's own training and test splits, or three folds if it has none."""
    if folder.name == "dlib_faces":
        return [(hb.read_dataset(folder / "training.xml"), hb.read_dataset(folder / "testing.xml"))]
    if folder.name == "labelme_nuts":
        data = hb.read_dataset(folder)
        fold = np.arange(len(data)) % 3
        return [(data[fold != k], data[fold == k]) for k in range(3)]
    return [(hb.read_dataset(folder, "train"), hb.read_dataset(folder, "test"))]


def row(ap50: float, seconds: float, megabytes: float, remark: str) -> str:
    return f"{ap50:.3f} | {seconds:.0f} | {megabytes:.0f} | {remark}"


def run_hingebox(folder: Path, method: str) -> str:
    pairs, seconds, found = splits(folder), 0.0, []
    hb.train(pairs[0][0][:2], method=method, threads=1)  # compiles, or loads compiled code
    for train, test in pairs:
        start = time.process_time()
        detector = hb.train(train, method=method, threads=1)
        seconds += time.process_time() - start
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        found += [detector.detect(image, all=True) for image in test.images]
    result = hb.evaluate(found, hb.Dataset.merge([test for _, test in pairs]))
    by_class = ", ".join(f"{name} {each.ap50:.3f}" for name, each in result.classes.items())
    return row(result.ap50, seconds / len(pairs), megabytes, by_class if 1 < len(result.classes) < 5 else "")


def run_dlib(folder: Path, python: str, cost: float) -> str:
    ((train, test),) = splits(folder)
    job = {
        "C": cost,
        "train": [str(image) for image in train.images],
        "test": [str(image) for image in test.images],
        "boxes": [boxes.xyxy.tolist() for boxes in train.boxes],
    }
    command = [python, Path(__file__).with_name("dlib_peer.py")]
    reply = json.loads(
        subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True).stdout
    )
    tables = [np.reshape(rows, (-1, 5)) for rows in reply["found"]]
    result = hb.evaluate([hb.Boxes(table[:, :4], train.classes[0], table[:, 4]) for table in tables], test)
    return row(
        result.ap50, reply["seconds"], reply["megabytes"], f"accepts {reply['images']} of {len(train)} images"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--methods", nargs="*", default=["parts"])
    parser.add_argument("--dlib-python", help="a Python that has dlib; for sets of one class")
    arguments = parser.parse_args()
    print("| set | trainer | test AP50 | CPU s | peak MB | |\n|" + " --- |" * 6)
    for name in arguments.sets:
        for method in arguments.methods:
            # A process each, so that peak memory is the run's own.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(
                    f"| {name} | {method} | {pool.apply(run_hingebox, (arguments.data / name, method))} |",
                    flush=True,
                )
        for cost in DLIB_CS if arguments.dlib_python else ():
            print(
                f"| {name} | dlib, C = {cost} | {run_dlib(arguments.data / name, arguments.dlib_python, cost)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
