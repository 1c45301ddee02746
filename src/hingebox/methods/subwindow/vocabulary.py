"""Choosing how to describe a training set's images, and learning its codebook."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hingebox.boxes import Array, area
from hingebox.data.dataset import Dataset
from hingebox.errors import HingeboxError
from hingebox.features.codebook import learn_codebook
from hingebox.features.descriptors import STEP
from hingebox.features.network.backbone import Backbone
from hingebox.features.words import Describer, NetworkDescriber, WordFeatures
from hingebox.methods.network import learn_cells
from hingebox.methods.pace import LEAST_IMAGES
from hingebox.methods.subwindow.options import ZOOMS, SubwindowOptions
from hingebox.parallel import Executor

_OBJECT_PIXELS = 128
_MOST_ZOOM = 3
_CODEBOOK_IMAGES = 200
_NETWORK_CHANNELS = 64
_DESCRIPTORS_A_WORD = 150
_MOST_DESCRIPTORS = 400_000


def learn_features(
    dataset: Dataset,
    options: SubwindowOptions,
    seed: int,
    executor: Executor,
    network: Backbone | None = None,
    out_of_time: Callable[[], bool] = lambda: False,
) -> WordFeatures:
    zoom = options.zoom or _zoom(dataset)
    describer: Describer | NetworkDescriber = Describer(options.descriptor, options.colour, zoom)
    if network:
        cells = learn_cells(network, dataset, _NETWORK_CHANNELS, seed, executor)
        describer = NetworkDescriber(cells, max(zoom * STEP / cells.stride, ZOOMS[0]))
    order = np.random.default_rng(seed).permutation(len(dataset)).tolist()
    images: Sequence[int] = sorted(order, key=lambda image: not len(dataset.boxes[image]))[:_CODEBOOK_IMAGES]
    share = min(_DESCRIPTORS_A_WORD * options.words, _MOST_DESCRIPTORS) // len(images) + 1
    samples, items = [], ((image, dataset[image]) for image in images)
    for sample in executor.map(partial(_sample, describer, share, seed), items):
        samples.append(sample)
        if LEAST_IMAGES <= len(samples) < len(images) and len(sample) and out_of_time():
            break
    descriptors = np.concatenate(samples)
    if not len(descriptors):
        raise HingeboxError(
            "the training images are flat, so they have no visual words; check that they open rightly"
        )
    return WordFeatures(describer, learn_codebook(descriptors, options.words, seed))


def _sample(
    describer: Describer | NetworkDescriber, count: int, seed: int, item: tuple[int, Dataset]
) -> Array:
    image, data = item
    return describer.sample(data.pixels(0), data.boxes[0].xyxy, count, np.random.default_rng([seed, image]))


def _zoom(dataset: Dataset) -> float:
    """Bring a typical object to a size that holds some hundreds of patches."""
    sizes = np.concatenate([np.sqrt(area(boxes.xyxy[~boxes.difficult])) for boxes in dataset.boxes])
    labels = np.concatenate([boxes.label[~boxes.difficult] for boxes in dataset.boxes])
    typical = np.mean([np.log(np.median(sizes[labels == name])) for name in np.unique(labels)])
    zoom = float(np.clip(_OBJECT_PIXELS / np.exp(typical), ZOOMS[0], _MOST_ZOOM))
    return 1.0 if 0.85 < zoom < 1.2 else float(f"{zoom:.2g}")
