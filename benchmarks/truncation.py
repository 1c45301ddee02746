"""What each ingredient of the truncation method adds, and how it fares on objects that the frame cuts off.

python benchmarks/truncation.py ingredients VOC2007 [--train trainval --test test]
python benchmarks/truncation.py cropped ../shared/data/raccoon
python benchmarks/truncation.py cropped INRIA --inria
python benchmarks/truncation.py speed ../shared/data/raccoon
"""

import argparse
import time
from pathlib import Path

import numpy as np

import hingebox as hb
from hingebox.boxes import area, clip
from hingebox.evaluation.matching import match
from hingebox.evaluation.precision import precision_recall
from hingebox.parallel import Threads

CLASSES = ["bicycle", "car", "horse"]
BASELINE = {
    "structured": False,
    "several": False,
    "components": 1,
    "mirror": False,
    "alignment": False,
    "truncation": False,
    "occlusion": False,
}
INGREDIENTS = {
    "binary SVM, one template": {},
    "+ structured loss": {"structured": True},
    "+ several objects": {"several": True},
    "+ aspects": {"components": None, "mirror": True},
    "+ alignment": {"alignment": True},
    "+ truncation": {"truncation": True},
    "+ occlusion": {"occlusion": True},
}


def truncated_recall(found: list[hb.Boxes], test: hb.Dataset, name: str) -> float:
    """Recall of the objects marked `truncated`, among the best detections: twice as many as there are objects."""
    everything = match(found, test.boxes, name)
    cutoff = everything.score[: 2 * everything.objects].min(initial=np.inf)
    only = [
        boxes.replace(extras={"difficult": boxes.difficult | ~boxes.extras["truncated"]})
        for boxes in test.boxes
    ]
    score, _, recall = precision_recall(match(found, only, name))
    return recall[score >= cutoff].max(initial=0)


def ingredients(arguments: argparse.Namespace) -> None:
    train, test = (
        hb.read_dataset(arguments.data, split).select(CLASSES) for split in (arguments.train, arguments.test)
    )
    showing = np.array([len(boxes) > 0 for boxes in train.boxes])
    train = train[showing | (np.cumsum(~showing) <= arguments.backgrounds)]
    print(f"| model | {' | '.join(CLASSES)} | mean | truncated recall | training, s |\n|" + " --- |" * 7)
    options = dict(BASELINE)
    for title, change in INGREDIENTS.items():
        options |= change
        start = time.process_time()
        detector = hb.train(
            train, method="truncation", val=False, min_size=48, threads=arguments.threads, **options
        )
        seconds = time.process_time() - start
        found = list(
            Threads(arguments.threads).map(
                lambda image, d=detector: d.detect(image, all=True, threads=1), test.images
            )
        )
        result = hb.evaluate(found, test)
        precisions = " | ".join(f"{100 * result.classes[name].ap50_11point:.1f}" for name in CLASSES)
        recall = np.mean([truncated_recall(found, test, name) for name in CLASSES])
        print(
            f"| {title} | {precisions} | {100 * result.ap50_11point:.1f} | {100 * recall:.1f} | {seconds:.0f} |",
            flush=True,
        )


def cut(data: hb.Dataset) -> hb.Dataset:
    """An image for each object, cropped on a random side so that 30 to 40% of it is lost. The others are ignored."""
    random, images, labels = np.random.default_rng(0), [], []
    for index, boxes in enumerate(data.boxes):
        pixels = data.pixels(index)
        height, width = pixels.shape[:2]
        for row in np.flatnonzero(~boxes.difficult):
            box, side, region = (
                clip(boxes.xyxy[row], width, height),
                random.integers(4),
                [0, 0, width, height],
            )
            region[side] = round(box[side] + random.uniform(0.3, 0.4) * (box[(side + 2) % 4] - box[side]))
            x0, y0, x1, y1 = region
            visible = boxes.replace(
                xyxy=clip(boxes.xyxy - (x0, y0, x0, y0), x1 - x0, y1 - y0),
                extras={"difficult": np.arange(len(boxes)) != row},
            )
            images.append(pixels[y0:y1, x0:x1])
            labels.append(visible[area(visible.xyxy) > 0])
    return hb.Dataset(images, labels)


def train_and_test(arguments: argparse.Namespace) -> list[hb.Dataset]:
    if not arguments.inria:
        return [hb.read_dataset(arguments.data, split) for split in ("train", "test")]
    sets = [
        hb.read_dataset(arguments.data / part / "annotations", images=arguments.data / part / "pos")
        for part in ("Train", "Test")
    ]
    return [
        each.with_boxes([b[np.unique(b.xyxy, axis=0, return_index=True)[1]] for b in each.boxes])
        for each in sets
    ]


def cropped(arguments: argparse.Namespace) -> None:
    train, test = train_and_test(arguments)
    cut_test = cut(test)
    print("| model | AP50, whole | AP50, cropped | kept |\n|" + " --- |" * 4)
    for title, options in {"truncation": {}, "without": {"truncation": False}}.items():
        detectors = [
            hb.train(train, method="truncation", seed=seed, threads=arguments.threads, **options)
            for seed in range(arguments.seeds)
        ]
        whole, part = (
            np.mean([hb.evaluate(d, each, arguments.threads).ap50 for d in detectors])
            for each in (test, cut_test)
        )
        print(f"| {title} | {whole:.3f} | {part:.3f} | {part / whole:.0%} |", flush=True)


def speed(arguments: argparse.Namespace) -> None:
    train, test = train_and_test(arguments)
    images, detectors, training = [test.pixels(index) for index in range(len(test))], {}, {}
    runs = {
        "rigid": {"method": "rigid"},
        "truncation, no masks": {"method": "truncation", "occlusion": False},
        "truncation": {"method": "truncation"},
    }
    for title, options in runs.items():
        hb.train(train[:2], threads=1, **options)  # compiles
        start = time.process_time()
        detectors[title] = hb.train(train, components=3, threads=1, **options)
        training[title] = time.process_time() - start
    detection = {title: np.full(len(images), np.inf) for title in runs}
    for index in [*range(len(images))] * 3:
        for title, detector in detectors.items():
            start = time.process_time()
            detector.detect(images[index], threads=1)
            detection[title][index] = min(detection[title][index], time.process_time() - start)
    print("| model | training, s | ratio | detection, ms | ratio |\n|" + " --- |" * 5)
    for title, seconds in training.items():
        each = detection[title].mean()
        print(
            f"| {title} | {seconds:.1f} | {seconds / training['rigid']:.2f} "
            f"| {each * 1e3:.1f} | {each / detection['rigid'].mean():.2f} |"
        )


def main() -> None:
    tables = {table.__name__: table for table in (ingredients, cropped, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path)
    parser.add_argument("--train", default="trainval")
    parser.add_argument("--test", default="test")
    parser.add_argument("--backgrounds", type=int, default=600, help="training images without the classes")
    parser.add_argument(
        "--inria", action="store_true", help="DATA has Train and Test, each with pos and annotations"
    )
    parser.add_argument("--seeds", type=int, default=1, help="for `cropped`, runs to average")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    tables[arguments.table](arguments)


if __name__ == "__main__":
    main()
