"""The TU Darmstadt cows and the UIUC cars as datasets, and UIUC's own measure."""

import re

import numpy as np

import hingebox as hb

CAR = np.array([100, 40])


def cows(folder):
    """The first 55 by name to train, and the other 56 to test."""
    images = sorted((folder / "cows-images").glob("*.png"))
    boxes = []
    for image in images:
        text = (folder / "cows-labels" / f"{image.stem}.txt").read_text()
        corners = re.findall(r"\((\d+), (\d+)\) - \((\d+), (\d+)\)", text)
        boxes.append(hb.Boxes(np.array(corners, float) - (1, 1, 0, 0), "cow"))  # 1-based and inclusive
    data = hb.Dataset(images, boxes)
    return data[:55], data[55:]


def uiuc_crops(folder):
    """550 cars that each fill their image, and 500 images of background."""
    cars, others = (sorted((folder / "TrainImages").glob(f"{kind}-*.pgm")) for kind in ("pos", "neg"))
    return hb.Dataset(cars + others, [hb.Boxes([0, 0, *CAR], "car")] * len(cars) + [hb.Boxes()] * len(others))


def uiuc_test(folder, multiscale):
    suffix = "_Scale" if multiscale else ""
    images, boxes = [], []
    for line in (folder / f"trueLocations{suffix}.txt").read_text().split("\n"):
        if ":" in line:
            images.append(folder / f"TestImages{suffix}" / f"test-{line.split(':')[0].strip()}.pgm")
            cars = [(*map(int, car.split(",")), CAR[0])[:3] for car in re.findall(r"\((.*?)\)", line)]
            boxes.append(hb.Boxes([(x, y, x + w, y + w * CAR[1] / CAR[0]) for y, x, w in cars], "car"))
    return hb.Dataset(images, boxes)


def uiuc_error(found, truth, multiscale):
    """1 − recall where precision equals it, which is at as many detections as there are cars.

    A detection is right within an ellipse whose axes are a quarter of the car's sides, around its
    top left corner; with many scales, within an ellipsoid around its centre and width.
    """

    def place(xyxy):
        if not multiscale:  # the window of 100×40 about the box's centre
            return (xyxy[..., :2] + xyxy[..., 2:]) / 2
        return np.concatenate([(xyxy[..., :2] + xyxy[..., 2:]) / 2, xyxy[..., 2:3] - xyxy[..., :1]], axis=-1)

    outcomes = []
    for detections, cars in zip(found, truth, strict=True):
        sides = cars.xyxy[:, 2:] - cars.xyxy[:, :2]
        axes = sides[:, [0, 1, 0][: 2 + multiscale]] / 4
        free = np.ones(len(cars), bool)
        ranked = detections.best_first()
        for box, score in zip(ranked.xyxy, ranked.score, strict=True):
            hits = np.flatnonzero(free & (np.square((place(box) - place(cars.xyxy)) / axes).sum(axis=1) <= 1))
            free[hits[:1]] = False
            outcomes.append((score, len(hits) > 0))
    total = sum(map(len, truth))
    return 1 - sum(right for _, right in sorted(outcomes, key=lambda each: -each[0])[:total]) / total
