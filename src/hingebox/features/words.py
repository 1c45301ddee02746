"""Visual words: an image as a grid of cells, each holding the words of the descriptors in it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.features.codebook import Codebook
from hingebox.features.descriptors import SCALES, STEP, describe, descriptor_length, grid_shape
from hingebox.features.network.cells import NetworkCells

NO_WORD = -1
_MOST_PIXELS = 1_000_000_000
_MOST_CELLS = 500_000


@dataclass(frozen=True)
class Describer:
    style: str
    colour: bool
    zoom: float
    """Images are resized by this factor first, which sets the size of patches against objects."""

    @property
    def length(self) -> int:
        return descriptor_length(self.style, self.colour)

    def resized(self, pixels: Array) -> Array:
        height, width = pixels.shape[:2]
        size = self._side(width), self._side(height)
        if size[0] * size[1] > _MOST_PIXELS:
            raise HingeboxError(
                f"a {width}x{height} image at zoom {self.zoom:g} has over {_MOST_PIXELS // 10**6} million "
                "pixels; search a region of it, or train with a smaller zoom"
            )
        pixels = _as_bytes(pixels)
        if self.zoom == 1:
            return np.require(pixels, requirements=["C", "W"])
        return np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))

    def _side(self, side: int) -> int:
        return max(round(side * self.zoom), 1)

    def step_size(self, width: int, height: int) -> Array:
        """The distance between descriptors in an image's own pixels, as ``x, y, x, y``."""
        return STEP * np.array([width / self._side(width), height / self._side(height)] * 2)

    def sample(self, pixels: Array, boxes: Array, count: int, random: np.random.Generator) -> Array:
        """About ``count`` descriptors for learning a codebook, half of them from within ``boxes``."""
        steps = boxes / self.step_size(pixels.shape[1], pixels.shape[0])
        pixels = self.resized(pixels)
        chosen = _chosen((*grid_shape(pixels), len(SCALES)), steps, count, random).ravel()
        return np.concatenate([batch[chosen[at]] for at, batch in describe(pixels, self.style, self.colour)])


@dataclass(frozen=True, eq=False)
class NetworkDescriber:
    """A network's cells as descriptors, one to a step."""

    cells: NetworkCells
    zoom: float
    """As a `Describer`'s: a cell covers ``STEP / zoom`` of the image's pixels."""

    @property
    def length(self) -> int:
        return self.cells.channels

    def grid(self, pixels: Array) -> Array:
        height, width = pixels.shape[:2]
        rows, columns = self._shape(width, height)
        if rows * columns > _MOST_CELLS:
            raise HingeboxError(
                f"a {width}x{height} image has over {_MOST_CELLS:,} of the network's cells; "
                "search a region of it, or train with the pooled method"
            )
        size = columns * self.cells.stride, rows * self.cells.stride
        resized = Image.fromarray(_as_bytes(pixels)).resize(size, Image.Resampling.BILINEAR)
        return self.cells.grid(np.asarray(resized).transpose(2, 0, 1))

    def _shape(self, width: int, height: int) -> tuple[int, int]:
        return max(round(height * self.zoom / STEP), 2), max(round(width * self.zoom / STEP), 2)

    def step_size(self, width: int, height: int) -> Array:
        return np.tile(np.divide((width, height), self._shape(width, height)[::-1]), 2)

    def sample(self, pixels: Array, boxes: Array, count: int, random: np.random.Generator) -> Array:
        grid = self.grid(pixels)
        steps = boxes / self.step_size(pixels.shape[1], pixels.shape[0])
        return np.asarray(grid[_chosen(grid.shape[:2], steps, count, random)])


def _as_bytes(pixels: Array) -> Array:
    return pixels if pixels.dtype == np.uint8 else np.clip(pixels + 0.5, 0, 255).astype(np.uint8)


def _chosen(shape: tuple[int, ...], boxes: Array, count: int, random: np.random.Generator) -> Array:
    """A mask of about ``count`` places, half of them within ``boxes``, which are in steps."""
    inside = np.zeros(shape, bool)
    for left, top, right, bottom in np.rint(boxes).clip(0).astype(int):
        inside[top:bottom, left:right] = True
    return np.asarray(random.random(shape) < count / 2 * (1 / inside.size + inside / max(inside.sum(), 1)))


@dataclass(frozen=True, eq=False)
class WordFeatures:
    describer: Describer | NetworkDescriber
    codebook: Codebook

    def words(self, pixels: Array) -> Array:
        """``(rows, columns, scales)``, one cell a step; `NO_WORD` where the image is flat."""
        if isinstance(self.describer, NetworkDescriber):
            grid = self.describer.grid(pixels)
            return (
                self.codebook.quantise(grid.reshape(-1, grid.shape[2]))
                .astype(np.int16)
                .reshape(*grid.shape[:2], 1)
            )
        pixels = self.describer.resized(pixels)
        words = np.full((*grid_shape(pixels), len(SCALES)), NO_WORD, np.int16)
        for places, descriptors in describe(pixels, self.describer.style, self.describer.colour):
            words.reshape(-1)[places] = self.codebook.quantise(descriptors)
        return words


def merge_cells(words: Array, steps: int) -> Array:
    """A new grid of the same words, whose cells are ``steps`` cells a side."""
    rows, columns = (-(-side // steps) for side in words.shape[:2])
    padded = np.full((rows * steps, columns * steps, words.shape[2]), NO_WORD, words.dtype)
    padded[: words.shape[0], : words.shape[1]] = words
    # Moving a cell's row of words as one item is several times faster.
    runs = padded.reshape(rows, steps, columns, -1).view(f"V{steps * words.shape[2] * words.itemsize}")
    return runs.swapaxes(1, 2).copy().view(words.dtype).reshape(rows, columns, -1)
