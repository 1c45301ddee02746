"""Small synthetic sets that train in a second: bright shapes on noise."""

import numpy as np
from PIL import Image, ImageDraw

import hingebox as hb
from hingebox.progress import Progress

SHAPES = {
    "wedge": [(0, 1), (0.15, 0), (1, 1)],
    "tee": [(0, 0), (1, 0), (1, 0.3), (0.65, 0.3), (0.65, 1), (0.35, 1), (0.35, 0.3), (0, 0.3)],
    "flag": [(0, 0), (1, 0.3), (0.25, 0.6), (0.25, 1), (0, 1)],
    "galf": [(1, 0), (0, 0.3), (0.75, 0.6), (0.75, 1), (1, 1)],
}


def scenes(count, classes=("wedge",), seed=0, slots=(2, 1), angles=(0,)):
    """Each image has one shape in each of its ``slots`` of 80 pixels."""
    random, images, labels = np.random.default_rng(seed), [], []
    for _ in range(count):
        coarse = Image.fromarray(random.integers(0, 120, (8 * slots[1], 8 * slots[0], 3), np.uint8))
        image, boxes, names = coarse.resize((80 * slots[0], 80 * slots[1]), Image.Resampling.BICUBIC), [], []
        for slot in np.ndindex(*slots):
            name, side, angle = (
                random.choice(classes),
                random.uniform(40, 50),
                np.radians(random.choice(angles)),
            )
            turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            points = (
                (np.array(SHAPES[name]) - 0.5) @ turn * side + 80 * np.array(slot) + random.uniform(33, 47, 2)
            )
            ImageDraw.Draw(image).polygon(
                points.ravel().tolist(), tuple(random.integers(180, 256, 3).tolist())
            )
            boxes.append([*points.min(axis=0), *points.max(axis=0)])
            names.append(name)
        images.append(np.asarray(image))
        labels.append(hb.Boxes(boxes, names))
    return hb.Dataset(images, labels)


class Notes(Progress):
    def __init__(self):
        self.text, self.expected, self.done = "", 0, 0

    def expect(self, steps):
        self.expected += steps

    def advance(self, activity, steps=1):
        self.done += steps

    def note(self, message):
        self.text += message + "\n"
