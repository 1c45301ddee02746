"""Cutting a search into pieces of bounded memory: fine levels in overlapping tiles, coarse ones whole."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array, clip
from hingebox.methods.star.scan import Scanner

_BYTES_PER_PIECE = 256 << 20
_LEAST_CELLS = 150_000


class Piece(NamedTuple):
    region: Array
    """The pixels to search."""
    core: Array
    """It answers for the boxes whose centre lies here."""
    levels: Array


def cores(width: int, height: int, side: float) -> Iterator[Array]:
    """Equal rectangles, at most ``side`` across, that cover an image exactly."""
    xs, ys = (np.linspace(0, length, math.ceil(length / side) + 1).astype(int) for length in (width, height))
    for (top, bottom), (left, right) in product(pairwise(ys), pairwise(xs)):
        yield np.array([left, top, right, bottom])


def holds_centre(core: Array, xyxy: Array) -> Array:
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    return ((core[:2] <= centres) & (centres < core[2:])).all(axis=1)


def pieces(scanner: Scanner, width: int, height: int, levels: Array, turned: bool) -> Iterator[Piece]:
    """One piece for an ordinary image. Otherwise octaves are tiled, finest first, until the rest fits."""
    spec, whole = scanner.spec, np.array([0, 0, width, height])
    bytes_per_cell = 100 + 8 * spec.features.channels + 48 * math.ceil(scanner.filter_count / 8)
    most_cells = max(_BYTES_PER_PIECE // bytes_per_cell, _LEAST_CELLS)
    while (wanted := levels[:, 0] <= levels[:, 1]).any():
        first = levels[wanted, 0].min()
        cell = spec.cell_size(first) / (2 if scanner.has_part.any() else 1)
        # A canvas turned by 45° is the largest.
        if ((width + height) ** 2 / 2 if turned else width * height) <= most_cells * cell**2:
            yield Piece(whole, whole, levels)
            return
        last = first + spec.levels_per_octave - 1
        # Half a root, and room for its parts to move.
        reach = math.ceil((np.hypot(*scanner.root_sizes.T).max() / 2 + 3) * spec.cell_size(last))
        side = cell * math.sqrt(most_cells / (2 if turned else 1))
        for core in cores(width, height, max(side - 2 * reach, reach)):
            region = clip(core + reach * np.array([-1, -1, 1, 1]), width, height)
            yield Piece(region, core, np.column_stack([levels[:, 0], np.minimum(levels[:, 1], last)]))
        levels = np.column_stack([np.maximum(levels[:, 0], last + 1), levels[:, 1]])
