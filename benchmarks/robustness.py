"""Training on sets as they really are: half labelled, or with objects at any angle.

python benchmarks/robustness.py partial ../shared/data/yolo_cells
python benchmarks/robustness.py rotations ../shared/data/dlib_faces
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from training import splits

import hingebox as hb
from hingebox.features.rotation import Frame


def partial(train: hb.Dataset, test: hb.Dataset, method: str) -> None:
    random = np.random.default_rng(0)
    halved = train.with_boxes([boxes[random.random(len(boxes)) < 0.5] for boxes in train.boxes])
    print(f"| labels | test AP50 | detections ({sum(map(len, test.boxes))} objects) |\n|" + " --- |" * 3)
    for title, data in {"all": train, "half": halved}.items():
        detector = hb.train(data, method=method)
        count = sum(len(detector.detect(image)) for image in test.images)
        print(f"| {title} | {hb.evaluate(detector, test).ap50:.3f} | {count} |", flush=True)


def turned(data: hb.Dataset, angle: float) -> hb.Dataset:
    """Each image turned anticlockwise by Pillow. A box becomes that of the ellipse inside it."""
    images = [
        Image.fromarray(data.pixels(k)).rotate(angle, Image.Resampling.BICUBIC, expand=True)
        for k in range(len(data))
    ]
    labels = []
    for image, size, boxes in zip(images, data.sizes, data.boxes, strict=True):
        frame = Frame(*image.size, angle)
        centred = boxes.xyxy + np.tile(frame.canvas_size - size, 2) / 2
        labels.append(boxes.replace(xyxy=frame.image_boxes(centred, 1.0)))
    return hb.Dataset(images, labels)


def rotations(train: hb.Dataset, test: hb.Dataset, method: str) -> None:
    print("| model | angle | recall | precision |\n|" + " --- |" * 4)
    for title, turning in {"--rotations": True, "upright": False}.items():
        detector = hb.train(train, method=method, rotations=turning)
        for angle in (0, 30, 45, 90):
            result = hb.evaluate(detector, turned(test, angle))
            print(f"| {title} | {angle} | {result.recall:.2f} | {result.precision:.2f} |", flush=True)


def main() -> None:
    tables = {table.__name__: table for table in (partial, rotations)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path)
    parser.add_argument("--method", default="parts")
    arguments = parser.parse_args()
    tables[arguments.table](*splits(arguments.data)[0], arguments.method)


if __name__ == "__main__":
    main()
