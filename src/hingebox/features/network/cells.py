"""A network's layers as one grid of cells with few channels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from hingebox.blas import one_blas_thread
from hingebox.boxes import Array
from hingebox.features.network.backbone import IMAGE_MEAN, IMAGE_SPREAD, Backbone, Layer
from hingebox.features.network.tiles import Cut, cuts
from hingebox.parallel import Threads

_COARSEST_CELL = 16
_WHITENING = 0.25
"""Components are divided by this power of their variance: halfway to white."""
_SAMPLES = 12_000
_NOISE_CELLS, _PLACE_DIRECTIONS = 24, 24
_TILE_PIXELS = (1600, 756)
"""A tile's side: for convolutions, and for attention, whose cost grows with the square of the cells."""


def cell_layer(backbone: Backbone) -> Layer:
    """The layer whose cells the grid has: the coarsest that still places an object well."""
    return min(
        backbone.layers, key=lambda layer: (layer.stride > _COARSEST_CELL, abs(layer.stride - _COARSEST_CELL))
    )


def lead(backbone: Backbone) -> int:
    """Pixels put before a picture, which move that layer's centres to the middles of the cells."""
    layer = cell_layer(backbone)
    return 0 if layer.patches else layer.stride // 2


@lru_cache(64)
def _resampler(backbone: Backbone, layer: Layer, old: int, new: int) -> Array | None:
    """``(new, old)``: one axis of a layer, interpolated or averaged onto the grid. ``None`` if it lies on it."""
    stride = cell_layer(backbone).stride
    centres = (np.arange(old) + layer.patches / 2) * layer.stride - lead(backbone)
    wanted = (np.arange(new) + 0.5) * stride
    if np.array_equal(centres, wanted):
        return None
    reach = layer.stride if layer.stride >= stride else (stride + layer.stride) / 2
    weights = np.maximum(reach - abs(wanted.clip(centres[0], centres[-1])[:, None] - centres), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _on_grid(backbone: Backbone, layer: Layer, maps: Any, rows: int, columns: int) -> Any:
    """One layer's ``(channels, height, width)``, moved onto the grid."""
    channels, height, width = maps.shape
    if (down := _resampler(backbone, layer, height, rows)) is not None:
        maps = down @ maps
    if (across := _resampler(backbone, layer, width, columns)) is not None:
        maps = (maps.reshape(-1, width) @ across.T).reshape(channels, rows, columns)
    return maps


def context(backbone: Backbone) -> int:
    """Cells of border that a tile needs. Attention reaches any distance, so for it this is a compromise."""
    return 4 if cell_layer(backbone).patches else 12


def tiles(backbone: Backbone, picture: Any) -> list[list[tuple[Cut, Cut, Any]]]:
    """Rows of pieces that each pass through the network alone, which bounds its memory."""
    layer = cell_layer(backbone)
    most = _TILE_PIXELS[layer.patches] // layer.stride
    downs, acrosses = (
        cuts(side // layer.stride, max(most, 4 * context(backbone)), context(backbone), 2)
        for side in picture.shape[1:]
    )
    pixels = {
        cut: slice(cut.whole.start * layer.stride, cut.whole.stop * layer.stride) for cut in downs + acrosses
    }
    return [[(y, x, picture[:, pixels[y], pixels[x]]) for x in acrosses] for y in downs]


def layer_cells(backbone: Backbone, picture: Array, fast: bool = False) -> list[Array]:
    """Each layer's ``(channels, height, width)``, with cells of unit length. The picture's sides are whole cells."""
    return list(map(_normalised, backbone.layers, _run(backbone, picture, 1, fast)))


def _run(backbone: Backbone, picture: Array, threads: int, fast: bool) -> list[Array]:
    before = lead(backbone)
    image = np.zeros((3, before + picture.shape[1], before + picture.shape[2]), np.float32)
    inner = np.subtract(picture, IMAGE_MEAN, out=image[:, before:, before:])
    inner *= 1 / IMAGE_SPREAD
    return backbone.run(image, threads, fast)


def _normalised(layer: Layer, maps: Array) -> Array:
    """The square root keeps a few strong responses from drowning the rest."""
    if layer.rectified:
        np.sqrt(np.maximum(maps, 0, out=maps), out=maps)
    maps *= 1 / np.sqrt(np.einsum("cyx,cyx->yx", maps, maps) + 1e-12)
    return maps


@dataclass(frozen=True, eq=False)
class NetworkCells:
    """Cell ``j`` covers the pixels from ``j · stride``. Mirroring has no channel order: flip the picture."""

    backbone: Backbone
    projection: Array
    """``(every layer's channels, channels)``, the strongest component first."""
    centre: Array
    """What is taken from each channel, so that the average cell is zero."""

    @property
    def stride(self) -> int:
        return cell_layer(self.backbone).stride

    @property
    def channels(self) -> int:
        return len(self.centre)

    def grid(self, picture: Array, threads: int = 1, fast: bool = False) -> Array:
        """``(rows, columns, channels)``, for a picture whose sides are whole cells."""

        def reduce_piece(piece: Array, rows: int, columns: int) -> Any:
            def project(index: int) -> Any:
                return self._projected(
                    index, _normalised(self.backbone.layers[index], layers[index]), rows, columns
                )

            layers = _run(self.backbone, piece, threads, fast)
            return self._summed(Threads(threads).map(project, range(len(layers))))

        with one_blas_thread():
            return np.ascontiguousarray(self.assemble(picture, reduce_piece, np.concatenate))

    def assemble(
        self, picture: Any, reduce_piece: Callable[[Any, int, int], Any], join: Callable[..., Any]
    ) -> Any:
        """The grid, from the cores of its tiles. This and `reduce` serve arrays and a graph's tensors alike."""
        bands = [
            [reduce_piece(piece, len(y.whole), len(x.whole))[y.inner, x.inner] for y, x, piece in band]
            for band in tiles(self.backbone, picture)
        ]
        return join([join(band, 1) for band in bands], 0)

    def reduce(self, layers: Sequence[Any], rows: int, columns: int) -> Any:
        """``(rows, columns, channels)``, from `layer_cells`."""
        return self._summed(self._projected(index, maps, rows, columns) for index, maps in enumerate(layers))

    def _projected(self, index: int, maps: Any, rows: int, columns: int) -> Any:
        layer, first = (
            self.backbone.layers[index],
            sum(each.channels for each in self.backbone.layers[:index]),
        )
        # Whichever of the two linear steps leaves fewer cells goes first.
        if layer.stride <= self.stride:
            maps = _on_grid(self.backbone, layer, maps, rows, columns)
        own = self.projection[first : first + layer.channels].T
        maps = (own @ maps.reshape(layer.channels, -1)).reshape(self.channels, *maps.shape[1:])
        return maps if layer.stride <= self.stride else _on_grid(self.backbone, layer, maps, rows, columns)

    def _summed(self, layers: Iterable[Any]) -> Any:
        return sum(layers, -self.centre[:, None, None]).transpose(1, 2, 0)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self.backbone.state(), {
            "projection": self.projection.astype(np.float16),
            "centre": self.centre,
        }

    @classmethod
    def from_state(cls, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        backbone = Backbone.from_state(values)
        projection, centre = (arrays[name].astype(np.float32) for name in ("projection", "centre"))
        if centre.ndim != 1 or projection.shape != (
            sum(layer.channels for layer in backbone.layers),
            len(centre),
        ):
            raise ValueError("its projection does not fit its network")
        return cls(backbone, projection, centre)


def sample_cells(
    backbone: Backbone, layers: Sequence[Array], shape: tuple[int, int], boxes: Array, views: int, seed: Any
) -> Array:
    """One view's share of the cells to learn a projection from, half of them within ``boxes`` (in cells)."""
    inside = np.zeros(shape)
    for x0, y0, x1, y1 in np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(0).astype(int):
        inside[y0:y1, x0:x1] += 1 / np.sqrt(max((x1 - x0) * (y1 - y0), 1))
    chance = (1 / inside.size + inside / max(inside.sum(), 1e-9)).ravel()
    count = min(_SAMPLES // views, 2 * inside.size)
    chosen = np.random.default_rng(seed).choice(inside.size, count, p=chance / chance.sum())
    moved = (
        _on_grid(backbone, layer, maps, *shape) for layer, maps in zip(backbone.layers, layers, strict=True)
    )
    return np.hstack([maps.reshape(len(maps), -1)[:, chosen].T for maps in moved])


def _forget_places(backbone: Backbone, cells: Array) -> None:
    """Remove the directions in which a transformer tells where a cell is, which few images would be fitted by.

    In a picture of noise, they are the ones that vary most.
    """
    side = _NOISE_CELLS * cell_layer(backbone).stride
    noise = 128 + 30 * np.random.default_rng(0).standard_normal((3, side, side))
    layers = layer_cells(backbone, noise.astype(np.float32), fast=True)
    for maps, own in zip(layers, np.split(cells, len(layers), axis=1), strict=True):
        places = np.linalg.eigh(np.cov(maps.reshape(len(maps), -1))).eigenvectors[:, -_PLACE_DIRECTIONS:]
        own -= own @ places.astype(np.float32) @ places.T.astype(np.float32)


def learn_projection(backbone: Backbone, samples: Iterable[Array], channels: int) -> NetworkCells:
    """Half-whitened principal components, every layer having the same say. A cell's length is about 1."""
    from scipy.linalg import eigh

    cells = np.concatenate(list(samples))
    mean = cells.mean(axis=0)
    cells -= mean
    if backbone.architecture == "dinov2":
        _forget_places(backbone, cells)
    covariance = cells.T @ cells / len(cells)
    widths = [layer.channels for layer in backbone.layers]
    energies = np.add.reduceat(covariance.diagonal(), np.cumsum([0, *widths[:-1]]))
    gains = np.repeat(1 / np.sqrt(energies + 1e-6), widths).astype(np.float32)
    count = min(channels, len(mean))
    variances, axes = eigh(
        covariance * gains * gains[:, None], subset_by_index=(len(mean) - count, len(mean) - 1)
    )
    variances = np.maximum(variances[::-1], 1e-5)
    scales = variances**-_WHITENING / np.sqrt((variances ** (1 - 2 * _WHITENING)).sum())
    projection = np.zeros((len(mean), channels), np.float32)
    # Rounded now as the model file will round it, so that a saved model detects as it did.
    projection[:, :count] = (gains[:, None] * axes[:, ::-1] * scales).astype(np.float16)
    return NetworkCells(backbone, projection, mean @ projection)
