"""That threads and processes give the serial results, and that memory is flat over a long video.

python benchmarks/workers.py MODEL DATA [--frames 10000]
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import hingebox as hb
from hingebox.data.video import writing_video

IMAGES = 16
FRAME = (120, 160)


def agree(first: hb.Boxes, second: hb.Boxes) -> bool:
    return np.array_equal(first.label, second.label) and all(
        np.array_equal(getattr(first, name), getattr(second, name), equal_nan=True)
        for name in ("xyxy", "score", "confidence", "parts")
    )


def share(detector: hb.Detector, images: list) -> None:
    detect = partial(detector.detect, all=True, threads=2)
    serial = [detector.detect(image, all=True, threads=1) for image in images]
    detect(images[0])  # a pool of threads has run before any fork
    pools = {"8 threads": partial(ThreadPoolExecutor, 8)}
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        pools[f"2 {method}ed workers"] = partial(multiprocessing.get_context(method).Pool, 2)
    for name, make in pools.items():
        with make() as pool:
            same = sum(map(agree, serial, pool.map(detect, images)))
        print(f"{name}: {same} of {len(images)} images give the serial results to the bit")


def watch(model: str, data: hb.Dataset, frames: int) -> None:
    """The camera pans over the images; the command writes counts and a drawn video."""
    with tempfile.TemporaryDirectory() as folder:
        with writing_video(video := Path(folder, "long.mp4"), "") as add:
            for number in range(frames):
                if number % 200 == 0:
                    pixels = data.pixels(number // 200 % len(data))
                y, x = (np.subtract(pixels.shape[:2], FRAME) * (number % 200) / 200).astype(int)
                add(pixels[y : y + FRAME[0], x : x + FRAME[1]], number / 25)
        command = [sys.executable, "-m", "hingebox", "detect", model, video, "--count", "--threads", "2"]
        megabytes, found, frame = {}, 0, -1
        with psutil.Popen(
            [*command, "--draw", Path(folder, "drawn")], stdout=subprocess.PIPE, text=True
        ) as process:
            next(process.stdout)
            for row in process.stdout:
                *_, count, _, number, _ = row.split(",")
                found, frame = found + int(count), int(number)
                if frame % (frames // 10) == frames // 20:
                    with suppress(psutil.NoSuchProcess):
                        megabytes[frame] = round(process.memory_info().rss / 1e6, 1)
    print(
        f"{frame + 1} frames, {found} detections, exit status {process.returncode}; MB at each frame: {megabytes}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--frames", type=int, default=10_000, help="0 skips the video")
    arguments = parser.parse_args()
    data = hb.read_dataset(arguments.data, "test")
    share(hb.load(arguments.model), data.images[:IMAGES])
    if arguments.frames:
        watch(arguments.model, data, arguments.frames)


if __name__ == "__main__":
    main()
