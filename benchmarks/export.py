"""An exported file in ONNX Runtime, beside the detector that it came from, on one core.

python benchmarks/export.py MODEL DATA [--split test] [--size 640x480] [--first N]

Images of another size than the first, or than --size, are stretched to it for both.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import hingebox as hb


def stretched(data: hb.Dataset, size: tuple[int, int]) -> hb.Dataset:
    images = [np.asarray(Image.fromarray(data.pixels(row)).resize(size)) for row in range(len(data))]
    scales = np.tile(size / data.sizes, 2)
    boxes = [each.replace(xyxy=each.xyxy * scale) for each, scale in zip(data.boxes, scales, strict=True)]
    return hb.Dataset(images, boxes, data.classes)


def agreeing(first: hb.Boxes, second: hb.Boxes) -> int:
    """How many of ``first`` have a twin within 0.02 in score and 1 pixel at every edge."""
    twins = (first.label[:, None] == second.label) & (abs(first.score[:, None] - second.score) <= 0.02)
    return int((twins & (abs(first.xyxy[:, None] - second.xyxy).max(axis=2) <= 1)).any(axis=1).sum())


def timed(detect, images) -> tuple[list, float]:
    detect(images[0])
    start = time.process_time()
    return [detect(image) for image in images], (time.process_time() - start) / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--split", default="test")
    parser.add_argument("--images")
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--first", type=int, help="use only so many images")
    arguments = parser.parse_args()
    detector = hb.load(arguments.model)
    data = hb.read_dataset(arguments.data, arguments.split, images=arguments.images)[: arguments.first]
    size = arguments.size or tuple(data.sizes[0].tolist())
    data = stretched(data.select(set(detector.classes) & set(data.classes)), size)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        hb.export_onnx(detector, path := Path(folder, "model.onnx"), size, all=True)
        megabytes, start = path.stat().st_size / 1e6, time.process_time()
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        opening = time.process_time() - start

    def run(image: np.ndarray) -> hb.Boxes:
        boxes, labels, scores = session.run(["boxes", "labels", "scores"], {"image": image})
        return hb.Boxes(boxes, np.array(detector.classes)[labels], scores)

    ours, our_seconds = timed(lambda image: detector.detect(image, all=True, threads=1), data.images)
    exported, seconds = timed(run, data.images)
    # Each side's detections must be found on the other.
    agreed = sum(map(agreeing, ours + exported, exported + ours)) / sum(map(len, ours + exported))
    aps = " | ".join(f"{100 * hb.evaluate(found, data).ap50:.2f}" for found in (ours, exported))
    print("| images | detections | AP50 | in ONNX | agree | MB | opens in | ms | in ONNX |\n|" + " --- |" * 9)
    print(
        f"| {len(data)} of {size[0]}x{size[1]} | {sum(map(len, ours)):,} | {aps} | {agreed:.2%} | {megabytes:.1f} "
        f"| {opening:.1f} s | {our_seconds * 1e3:.0f} | {seconds * 1e3:.0f} |"
    )


if __name__ == "__main__":
    main()
