"""Tiled against whole-image detection, and the time and memory of a very large scan.

    python benchmarks/large_scan.py MODEL DATA [--side 20000] [--compare-side 4000] [--threads 1]

The scans are mosaics of DATA's test images, which must be of one size.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

import hingebox as hb
from hingebox.methods.star import tiling


def mosaic(data: hb.Dataset, side: int) -> tuple[Image.Image, hb.Boxes]:
    (width, height), picture, labels = data.sizes[0].tolist(), Image.new("RGB", (side, side)), []
    images = cycle(zip(map(Image.fromarray, map(data.pixels, range(len(data)))), data.boxes, strict=True))
    for y, x in product(range(0, side - height + 1, height), range(0, side - width + 1, width)):
        image, boxes = next(images)
        picture.paste(image, (x, y))
        labels.append(boxes.shifted(x, y))
    return picture, hb.Boxes.concatenate(labels)


def ap50(found: hb.Boxes, truth: hb.Boxes) -> float:
    return hb.evaluate([found], hb.Dataset([np.zeros((1, 1))], [truth])).ap50


def compare(detector: hb.Detector, data: hb.Dataset, side: int) -> None:
    picture, truth = mosaic(data, side)
    with patch.object(tiling, "_TILES_WORTH_CUTTING", 1):
        tiled = detector.detect(picture, all=True, threads=1)
    with patch.object(tiling, "_TILES_WORTH_CUTTING", np.inf):
        whole = detector.detect(picture, all=True, threads=1)
    apart, nearest = KDTree(tiled.xyxy).query(whole.xyxy, p=np.inf)
    gaps = abs(tiled.score[nearest] - whole.score)
    same = (apart < 0.01) & (gaps < 1e-4) & (tiled.label[nearest] == whole.label)
    print(
        f"{side}x{side}, down to the floors: {len(whole)} detections whole and {len(tiled)} in tiles; "
        f"{same.sum()} agree to 0.01 px and 1e-4; AP50 {ap50(whole, truth):.5f} and {ap50(tiled, truth):.5f}"
    )


def measure(model: str, path: Path, threads: int) -> tuple[hb.Boxes, float, float]:
    """In a fresh process. Linux keeps its peak memory, unlike ``ru_maxrss``, apart from the parent's."""
    detector = hb.load(model)
    detector.detect(np.zeros((300, 300), np.uint8))
    start = time.process_time()
    found = detector.detect(path, threads=threads)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return found, time.process_time() - start, int(peak) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--side", type=int, default=20_000, help="0 skips it")
    parser.add_argument("--compare-side", type=int, default=4000, help="0 skips it; for star models")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    data, side = hb.read_dataset(arguments.data, "test"), arguments.side
    if arguments.compare_side:
        compare(hb.load(arguments.model), data, arguments.compare_side)
    if not side:
        return
    with tempfile.TemporaryDirectory() as folder:
        picture, truth = mosaic(data, side)
        picture.save(path := Path(folder, "scan.jpg"), quality=95)
        picture.close()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            found, seconds, megabytes = pool.submit(
                measure, arguments.model, path, arguments.threads
            ).result()
    print(
        f"{side}x{side} JPEG, {arguments.threads} threads: {len(found)} detections of {len(truth)} labelled objects, "
        f"AP50 {ap50(found, truth):.3f}, {seconds:.0f} CPU s, peak {megabytes:.0f} MB, "
        f"of which {megabytes - 3 * side**2 / 1e6:.0f} MB beyond the image"
    )


if __name__ == "__main__":
    main()
