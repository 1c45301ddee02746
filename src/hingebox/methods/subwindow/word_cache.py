"""A training set's codebook, and its images' words: computed once, and kept while they fit in memory."""

from collections.abc import Sequence

import numpy as np

from hingebox.boxes import Array, area
from hingebox.data.dataset import Dataset
from hingebox.errors import HingeboxError
from hingebox.features.codebook import learn_codebook
from hingebox.features.descriptors import STEP
from hingebox.features.network.backbone import Backbone
from hingebox.features.words import Describer, NetworkDescriber, WordFeatures
from hingebox.methods.network import learn_cells
from hingebox.methods.subwindow.options import ZOOMS, SubwindowOptions
from hingebox.parallel import Executor
from hingebox.shelf import Shelf

_OBJECT_PIXELS = 128
_MOST_ZOOM = 3
_CODEBOOK_IMAGES = 200
_NETWORK_CHANNELS = 64
_DESCRIPTORS_A_WORD = 150
_MOST_DESCRIPTORS = 400_000


class WordCache:
    def __init__(self, dataset: Dataset, features: WordFeatures, capacity: int) -> None:
        self.dataset, self.features = dataset, features
        self._shelf = Shelf(capacity)

    def words(self, image: int, mirrored: bool) -> Array:
        words = self._shelf.get((image, mirrored))
        if words is None:
            pixels = self.dataset.pixels(image)
            words = self.features.words(pixels[:, ::-1] if mirrored else pixels)
            self._shelf.offer((image, mirrored), words)
        return words


def learn_features(
    dataset: Dataset,
    options: SubwindowOptions,
    seed: int,
    executor: Executor,
    network: Backbone | None = None,
) -> WordFeatures:
    """Choose how to describe the images, and learn a codebook from a sample of them."""
    zoom = options.zoom or _zoom(dataset)
    describer: Describer | NetworkDescriber = Describer(options.descriptor, options.colour, zoom)
    if network:
        cells = learn_cells(network, dataset, _NETWORK_CHANNELS, seed, executor)
        describer = NetworkDescriber(cells, max(zoom * STEP / cells.stride, ZOOMS[0]))
    order = np.random.default_rng(seed).permutation(len(dataset)).tolist()
    images: Sequence[int] = sorted(order, key=lambda image: not len(dataset.boxes[image]))[:_CODEBOOK_IMAGES]
    share = min(_DESCRIPTORS_A_WORD * options.words, _MOST_DESCRIPTORS) // len(images) + 1

    def sample(image: int) -> Array:
        random = np.random.default_rng([seed, image])
        return describer.sample(dataset.pixels(image), dataset.boxes[image].xyxy, share, random)

    descriptors = np.concatenate(list(executor.map(sample, images)))
    if not len(descriptors):
        raise HingeboxError(
            "the training images are flat, so they have no visual words; check that they open rightly"
        )
    return WordFeatures(describer, learn_codebook(descriptors, options.words, seed))


def _zoom(dataset: Dataset) -> float:
    """Bring a typical object to a size that holds some hundreds of patches."""
    sizes = np.concatenate([np.sqrt(area(boxes.xyxy[~boxes.difficult])) for boxes in dataset.boxes])
    labels = np.concatenate([boxes.label[~boxes.difficult] for boxes in dataset.boxes])
    typical = np.mean([np.log(np.median(sizes[labels == name])) for name in np.unique(labels)])
    zoom = float(np.clip(_OBJECT_PIXELS / np.exp(typical), ZOOMS[0], _MOST_ZOOM))
    return 1.0 if 0.85 < zoom < 1.2 else float(f"{zoom:.2g}")
