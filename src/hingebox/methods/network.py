"""Fitting a network's projection to a set, for the methods that run it on pictures of their own."""

from functools import partial

import numpy as np

from hingebox.boxes import Array, area
from hingebox.data.dataset import Dataset
from hingebox.features.network.backbone import Backbone
from hingebox.features.network.cells import (
    NetworkCells,
    cell_layer,
    layer_cells,
    learn_projection,
    sample_cells,
)
from hingebox.features.network.templates import CHANNELS, NetworkFeatures
from hingebox.features.resize import SMALLEST_SIDE, resize
from hingebox.parallel import Executor

_IMAGES = 32
_CELLS_ACROSS, _CELLS_AROUND = 7, 16
"""An object is seen at about a template's size, in the middle of a picture of this many cells a side."""


def learn_network_features(
    backbone: Backbone, data: Dataset, seed: int, executor: Executor
) -> NetworkFeatures:
    """What the star methods use in place of `Hog`."""
    return NetworkFeatures(learn_cells(backbone, data, CHANNELS, seed, executor))


def learn_cells(
    backbone: Backbone, data: Dataset, channels: int, seed: int, executor: Executor
) -> NetworkCells:
    random = np.random.default_rng(seed)
    images = random.permutation(np.flatnonzero(list(map(len, data.boxes))))[:_IMAGES].tolist()
    sample = partial(_sample, backbone, len(images), seed)
    return learn_projection(backbone, executor.map(sample, ((i, data[i]) for i in images)), channels)


def _sample(backbone: Backbone, images: int, seed: int, item: tuple[int, Dataset]) -> Array:
    number, data = item
    boxes, random = data.boxes[0].xyxy, np.random.default_rng([seed, number])
    box = random.choice(boxes)
    cell = max(float(np.sqrt(area(box))) / _CELLS_ACROSS, 1)
    first = np.maximum((box[:2] + box[2:] - cell * _CELLS_AROUND) / 2, 0).astype(int)
    side = int(cell * _CELLS_AROUND)
    crop = data.pixels(0)[first[1] : first[1] + side, first[0] : first[0] + side]
    crop = np.pad(crop, [(0, max(SMALLEST_SIDE - length, 0)) for length in crop.shape[:2]] + [(0, 0)], "edge")
    rows, columns = (max(round(length / cell), 2) for length in crop.shape[:2])
    stride = cell_layer(backbone).stride
    layers = layer_cells(backbone, resize(crop, rows * stride, columns * stride), fast=True)
    return sample_cells(backbone, layers, (rows, columns), (boxes - np.tile(first, 2)) / cell, images, random)
