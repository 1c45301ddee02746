"""Exact detection with the voc-release5 person model, beside FFLD2 if its program is given.

python benchmarks/detection.py ../shared/data/release5 [--ffld2 PROGRAM]
"""

import argparse
import tempfile
import time
from pathlib import Path

import ffld2
import numpy as np
from PIL import Image

import hingebox as hb

SIZES = ((500, 375), (640, 480), (1920, 1080))


def seconds(detector: hb.Detector, pixels: np.ndarray, threads: int) -> float:
    start = time.perf_counter()
    detector.detect(pixels, threshold=-1, threads=threads)  # FFLD2's default threshold
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release5", type=Path)
    parser.add_argument("--ffld2", type=Path, help="FFLD2's `test` program")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    detector = hb.load(arguments.release5 / "VOC2007/person_final.mat")
    photo = Image.open(arguments.release5 / "golden/000084.png")
    print("| image | 1 thread, ms | 2 threads, ms | gain | FFLD2, ms | ratio |\n|" + " --- |" * 6)
    with tempfile.TemporaryDirectory() as folder:
        model, jpeg = Path(folder, "person.txt"), Path(folder, "photo.jpg")
        ffld2.write_model(detector.model, model)
        for size in SIZES:
            photo.resize(size).save(jpeg, quality=95)
            pixels = np.asarray(Image.open(jpeg))
            one, two, peer = [], [], []
            for _ in range(arguments.rounds):
                one += [seconds(detector, pixels, 1) for _ in range(4)]
                two += [seconds(detector, pixels, 2) for _ in range(4)]
                if arguments.ffld2:
                    peer.append(ffld2.detection_seconds(arguments.ffld2, model, jpeg, 10))
            ours = f"{min(one) * 1e3:.0f} | {min(two) * 1e3:.0f} | {min(one) / min(two):.2f}x"
            theirs = f"{min(peer) * 1e3:.0f} | {min(peer) / min(one):.1f}x" if peer else " | "
            print(f"| {size[0]}x{size[1]} | {ours} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
