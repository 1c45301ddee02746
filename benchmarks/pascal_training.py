"""Our own training on VOC2007 and INRIA, against voc-release5's published figures.

python benchmarks/pascal_training.py voc VOC2007 --keep DIR [--classes bicycle,car] [--no-val] [--fast]
python benchmarks/pascal_training.py inria INRIA --keep DIR

DIR takes the checkpoint, the model and the detections, so that an interrupted run goes on.
"""

import argparse
import resource
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from pascal import PUBLISHED, in_chunks, inria, precisions, print_table

import hingebox as hb
from hingebox.progress import Progress


class Stages(Progress):
    """Prints the CPU time at which each activity starts."""

    activity = ""

    def advance(self, activity: str, steps: float = 1) -> None:
        if activity != self.activity:
            self.activity = activity
            self.note(activity)

    def note(self, message: str) -> None:
        print(f"{time.process_time():6.0f} s  {message}", flush=True)


def trained(data: hb.Dataset, arguments: argparse.Namespace) -> hb.Detector:
    path, checkpoint = arguments.keep / "model.safetensors", arguments.keep / "checkpoint"
    if not path.exists():
        wall, cpu = time.monotonic(), time.process_time()
        hb.train(
            data,
            val=not arguments.no_val,
            context=len(data.classes) > 1 and not arguments.no_val,
            exclusive=False,  # the benchmark scores each class alone
            threads=arguments.threads,
            checkpoint=checkpoint,
            resume=True,
            progress=Stages(),
        ).save(path)
        checkpoint.unlink(missing_ok=True)
        print(
            f"trained in {(time.monotonic() - wall) / 60:.1f} min, {(time.process_time() - cpu) / 60:.1f} CPU min; "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB; "
            f"model {path.stat().st_size / 1e3:.0f} kB",
            flush=True,
        )
    return hb.load(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=("voc", "inria"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--classes", type=lambda text: text.split(","), default=list(PUBLISHED))
    parser.add_argument(
        "--no-val", action="store_true", help="train with the fallback settings, and no context"
    )
    parser.add_argument("--fast", action="store_true", help="score the test images with the cascade")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    if arguments.set == "voc":
        train, test = (
            hb.read_dataset(arguments.data, split).select(arguments.classes) for split in ("trainval", "test")
        )
        published = {name: PUBLISHED[name] for name in arguments.classes}
    else:
        train, test, published = (
            inria(arguments.data, "Train"),
            inria(arguments.data, "Test"),
            {"person": (88.0,)},
        )
    detector = trained(train, arguments)
    # One search serves both columns, as context only rescores.
    detect = partial(replace(detector, context=None).detect, all=True, fast=arguments.fast, threads=1)
    found = in_chunks(
        test, detect, arguments.keep / ("fast" if arguments.fast else "exact"), arguments.threads
    )
    columns = {
        "voc-release5": {name: each[0] for name, each in published.items()},
        "hingebox": precisions(found, test),
    }
    if context := detector.context:
        rescored = [
            context.rescored(each, detector.classes, *size)
            for each, size in zip(found, test.sizes, strict=True)
        ]
        columns["voc-release5, context"] = {name: each[1] for name, each in published.items()}
        columns["hingebox, context"] = precisions(rescored, test)
    print_table(columns)


if __name__ == "__main__":
    main()
