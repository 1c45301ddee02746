"""Labelled scenes made from data that scikit-learn ships: handwritten digits laid on photographs.

The digits are Alpaydin and Kaynak's (UCI); the photographs are by danielbuechele (CC BY 2.0).
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from hingebox.boxes import Array, Boxes, intersection
from hingebox.data.dataset import Dataset
from hingebox.data.writing import write_dataset
from hingebox.storage import replacing

_NAMES = {0: "zero", 4: "four", 7: "seven"}
"""The other digits appear too, unlabelled, as look-alikes to reject."""
_WIDTH, _HEIGHT = 300, 240


def digit_scenes(count: int, unseen: bool = False) -> Dataset:
    """``unseen`` scenes take other digits, and the other half of each photograph."""
    from sklearn.datasets import load_digits, load_sample_images

    random, digits = np.random.default_rng(int(unseen)), load_digits()
    halves = [np.array_split(photo, 2, axis=1)[unseen] for photo in load_sample_images().images]
    pool = np.array_split(np.arange(len(digits.target)), 2)[unseen]
    chances = np.where(np.isin(digits.target[pool], list(_NAMES)), 4.0, 1.0)
    scenes = []
    for number in range(count):
        photo = halves[number % len(halves)]
        top, left = random.integers(np.subtract(photo.shape[:2], (_HEIGHT, _WIDTH)))
        chosen = random.choice(pool, 6, p=chances / chances.sum())
        scenes.append(
            _compose(
                photo[top : top + _HEIGHT, left : left + _WIDTH],
                digits.images[chosen],
                digits.target[chosen],
                random,
            )
        )
    images, boxes = zip(*scenes, strict=True)
    return Dataset(images, boxes, _NAMES.values())


def write_scenes(splits: Mapping[str, Dataset], folder: Path) -> None:
    """A folder for each split, with its images and COCO labels, for trying the commands on."""
    for split, data in splits.items():
        files = [folder / split / f"{number:02}.png" for number in range(len(data))]
        for file, pixels in zip(files, data.images, strict=True):
            with replacing(file) as scratch:
                Image.fromarray(np.asarray(pixels)).save(scratch, compress_level=1)
        write_dataset(
            Dataset(files, data.boxes, data.classes), folder / split / "labels.json", "coco", overwrite=True
        )


def _compose(
    background: Array, glyphs: Array, values: Array, random: np.random.Generator
) -> tuple[Array, Boxes]:
    scene, labels = Image.fromarray(background), []
    boxes: Array = np.empty((0, 4), int)
    for glyph, value in zip(glyphs, values, strict=True):
        side = int(random.integers(56, 100))
        ink = Image.fromarray((glyph * 15.9).astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC)
        ink = ink.point(lambda level: 3 * (level - 70))
        ink = ink.crop(ink.getbbox())
        x, y = random.integers(np.subtract(scene.size, ink.size)).tolist()
        box = np.array([[x, y, x + ink.width, y + ink.height]])
        if not intersection(box, boxes).any():
            light = np.asarray(scene.crop(box[0].tolist())).mean() < 128
            scene.paste(tuple((random.integers(0, 70, 3) + 185 * light).tolist()), (x, y), ink)
            boxes = np.vstack([boxes, box])
            labels.append(_NAMES.get(value, ""))
    labelled = Boxes(boxes, labels)
    return np.asarray(scene), labelled[labelled.label != ""]
