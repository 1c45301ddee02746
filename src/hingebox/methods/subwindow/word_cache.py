"""A training set's words: computed once, and kept while they fit in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from hingebox.boxes import Array, Boxes
from hingebox.data.dataset import Dataset
from hingebox.features.words import WordFeatures
from hingebox.parallel import Executor
from hingebox.shelf import Shelf


@dataclass(frozen=True, eq=False)
class Undescribed:
    """An image whose words are not kept. Whoever needs them reads it."""

    data: Dataset
    """That image alone."""
    mirrored: bool


def words_of(features: WordFeatures, source: Array | Undescribed) -> Array:
    if not isinstance(source, Undescribed):
        return source
    pixels = source.data.pixels(0)
    return features.words(pixels[:, ::-1] if source.mirrored else pixels)


class WordCache:
    def __init__(self, dataset: Dataset, features: WordFeatures, capacity: int) -> None:
        self.dataset, self.features = dataset, features
        self._shelf = Shelf(capacity)

    def source(self, image: int, mirrored: bool) -> Array | Undescribed:
        words = self._shelf.get((image, mirrored))
        return Undescribed(self.dataset[image], mirrored) if words is None else words

    def filling(self, images: Sequence[int], mirror: bool, executor: Executor) -> Iterator[int]:
        """Describe the images while there is room, and yield each. With ``mirror``, those with objects both ways."""
        sources = (
            [self.source(image, mirrored) for mirrored in mirrorings(self.dataset.boxes[image], mirror)]
            for image in images
        )
        for image, described in zip(
            images, executor.map(partial(_each, self.features), sources), strict=True
        ):
            if not all(self._shelf.offer((image, bool(k)), words) for k, words in enumerate(described)):
                return
            yield image


def mirrorings(boxes: Boxes, mirror: bool) -> tuple[bool, ...]:
    """Whether each view of an image is mirrored. Only an image that shows an object is worth a second."""
    return (False, True) if mirror and not boxes.difficult.all() else (False,)


def _each(features: WordFeatures, sources: Sequence[Array | Undescribed]) -> list[Array]:
    return [words_of(features, source) for source in sources]
