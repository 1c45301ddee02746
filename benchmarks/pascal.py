"""The VOC2007 and INRIA sets, voc-release5's models and figures, and its way of scoring them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import hingebox as hb
from hingebox.boxes import class_indices
from hingebox.parallel import Threads
from hingebox.search.suppression import Suppression

PUBLISHED = {
    "aeroplane": (33.2, 36.6),
    "bicycle": (60.3, 62.2),
    "bird": (10.2, 12.1),
    "boat": (16.1, 17.6),
    "bottle": (27.3, 28.7),
    "bus": (54.3, 54.6),
    "car": (58.2, 60.4),
    "cat": (23.0, 25.5),
    "chair": (20.0, 21.1),
    "cow": (24.1, 25.6),
    "diningtable": (26.7, 26.6),
    "dog": (12.7, 14.6),
    "horse": (58.1, 60.9),
    "motorbike": (48.2, 50.7),
    "person": (43.2, 44.7),
    "pottedplant": (12.0, 14.3),
    "sheep": (21.1, 21.5),
    "sofa": (36.1, 38.2),
    "train": (46.0, 49.3),
    "tvmonitor": (43.5, 43.6),
}
"""voc-release5 on VOC2007 test: 11-point AP without and with context."""
CHUNK = 50


def release5_together(folder: Path) -> hb.Detector:
    """The 20 VOC2007 models as one, so that they share each pyramid."""
    detectors = [hb.load(folder / "VOC2007" / f"{name}_final.mat") for name in PUBLISHED]
    models, apart = [detector.model for detector in detectors], np.ones((len(detectors),) * 2)
    model = replace(
        models[0],
        classes=tuple(PUBLISHED),
        size_ranges=tuple(model.size_ranges[0] for model in models),
        components=tuple(replace(c, label=k) for k, model in enumerate(models) for c in model.components),
        box_prediction=np.concatenate([model.box_prediction for model in models]),
    )
    return hb.Detector(
        model,
        {name: score for detector in detectors for name, score in detector.thresholds.items()},
        {name: score for detector in detectors for name, score in detector.floors.items()},
        Suppression(apart, apart - np.eye(len(apart)) / 2),
    )


def inria(folder: Path, split: str) -> hb.Dataset:
    """A split's images with and without people. A box that the labels repeat counts once."""
    root = folder / split
    people = hb.read_dataset(root / "annotations", images=root / "pos")
    boxes = [each[np.sort(np.unique(each.xyxy, axis=0, return_index=True)[1])] for each in people.boxes]
    empty = sorted((root / "neg").iterdir())
    return hb.Dataset([*people.images, *empty], [*boxes, *[hb.Boxes()] * len(empty)])


def in_chunks(
    data: hb.Dataset, detect: Callable[[Path], hb.Boxes], keep: Path | None, threads: int | None
) -> list[hb.Boxes]:
    """Each image's detections. Those in the folder ``keep`` are read, and the others are added to it."""
    found = []
    for first in range(0, len(data), CHUNK):
        images, path = data.images[first : first + CHUNK], keep and keep / f"{first:05}.npz"
        if path and path.exists():
            found += read_chunk(path, data.classes)
            continue
        found += list(Threads(threads).map(detect, images))
        if path:
            rows, counts = hb.Boxes.concatenate(found[first:]), [len(each) for each in found[first:]]
            keep.mkdir(parents=True, exist_ok=True)
            labels = class_indices(rows, data.classes).astype(np.int16)
            np.savez(path, xyxy=rows.xyxy, label=labels, score=rows.score, counts=counts, **rows.extras)
    return found


def read_chunk(path: Path, classes: list[str]) -> list[hb.Boxes]:
    columns = dict(np.load(path))
    ends = np.cumsum(columns.pop("counts"))
    rows = hb.Boxes(
        columns.pop("xyxy"), np.array(classes)[columns.pop("label")], columns.pop("score"), extras=columns
    )
    return [rows[first:stop] for first, stop in zip([0, *ends], ends, strict=False)]


def precisions(found: list[hb.Boxes], data: hb.Dataset) -> dict[str, float]:
    """Each class's 11-point AP, in percent."""
    return {name: 100 * each.ap50_11point for name, each in hb.evaluate(found, data).classes.items()}


def print_table(columns: dict[str, dict[str, float]]) -> None:
    names = list(next(iter(columns.values())))
    print(f"| class | {' | '.join(columns)} |\n|" + " --- |" * (1 + len(columns)))
    for name in names:
        print(f"| {name} | " + " | ".join(f"{column[name]:.1f}" for column in columns.values()) + " |")
    if len(names) > 1:
        means = [np.mean([column[name] for name in names]) for column in columns.values()]
        print("| **mean** | " + " | ".join(f"**{mean:.1f}**" for mean in means) + " |")
