"""Cutting a search into pieces of bounded memory: fine levels in overlapping tiles, coarse ones whole."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.features.pyramid import CELL
from hingebox.features.rotation import Frame
from hingebox.methods.star.scan import Scanner

_BYTES_PER_TILE = 96 << 20
_BYTES_OF_ALL_TILES = 512 << 20
_LEAST_CELLS = 50_000
_TILES_WORTH_CUTTING = 3
_CELLS_OF_CONTEXT = 3
"""A cell's features depend on pixels this far off: two for votes and normalisation, and one for rounding."""
_UNBOUNDED_MOVES = 16
"""Part cells. Tiles follow a part that may move any distance only so far."""


class Piece(NamedTuple):
    frame: Frame
    core: Array | None
    """It answers for the roots whose corner lies in this window of the canvas; None is all of it."""
    levels: Array
    top: float
    """No box of it starts much above this row of the image."""


def cores(width: int, height: int, side: float) -> Iterator[Array]:
    """Equal rectangles, at most ``side`` across, that cover an image exactly."""
    xs, ys = (np.linspace(0, length, math.ceil(length / side) + 1).astype(int) for length in (width, height))
    for (top, bottom), (left, right) in product(pairwise(ys), pairwise(xs)):
        yield np.array([left, top, right, bottom])


def holds_centre(core: Array, xyxy: Array) -> Array:
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    return ((core[:2] <= centres) & (centres < core[2:])).all(axis=1)


def reach(scanner: Scanner, displacement: int | None) -> Array:
    """``[before, after]``: how many cells from a root's corner, along each axis, bear on its score."""
    before, after = np.zeros(2), scanner.root_sizes.max(axis=0)
    moves = _UNBOUNDED_MOVES if displacement is None else displacement
    for component in scanner.components:
        if len(component.parts):
            before = np.maximum(before, (moves - component.anchors.min(axis=0)) / 2)
            after = np.maximum(
                after, (moves + component.anchors.max(axis=0) + component.parts.shape[1:3]) / 2
            )
    return np.ceil([before, after + 2 * scanner.spec.features.origin]) + _CELLS_OF_CONTEXT


def _bytes_per_cell(scanner: Scanner) -> int:
    """For each of the finest cells: its pixels and their gradients, features and spectra, scores and moves."""
    pixels = (CELL // 2 if scanner.has_part.any() else CELL) ** 2
    return 100 + 12 * pixels + 20 * scanner.spec.features.channels + scanner.filter_count


def _cells_in_a_tile(scanner: Scanner) -> int:
    return max(_BYTES_PER_TILE // _bytes_per_cell(scanner), _LEAST_CELLS)


def tiles_at_once(scanner: Scanner) -> int:
    return max(_BYTES_OF_ALL_TILES // (_cells_in_a_tile(scanner) * _bytes_per_cell(scanner)), 1)


def pieces(scanner: Scanner, frame: Frame, levels: Array, margins: Array, threads: int) -> Iterator[Piece]:
    """One piece for an ordinary image. Otherwise octaves are tiled, finest first, until the rest fits."""
    spec, (width, height) = scanner.spec, frame.canvas_size.tolist()
    most_cells = _cells_in_a_tile(scanner)
    # Few threads leave memory for larger tiles, less of which is overlap.
    growth = max(min(tiles_at_once(scanner) / max(threads, 2), _TILES_WORTH_CUTTING), 1)
    while (wanted := levels[:, 0] <= levels[:, 1]).any():
        first = levels[wanted, 0].min()
        cell = spec.cell_size(first) / (2 if scanner.has_part.any() else 1)
        if width * height <= _TILES_WORTH_CUTTING * most_cells * cell**2:
            yield Piece(frame, None, levels, -math.inf)
            return
        last = first + spec.levels_per_octave - 1
        octave = np.column_stack([levels[:, 0], np.minimum(levels[:, 1], last)])
        margin = margins.sum(axis=0).max() * spec.cell_size(first)
        for core in cores(width, height, max(cell * math.sqrt(growth * most_cells) - margin, 2 * margin)):
            top = frame.image_boxes(core.astype(float), 0.0)[1] - 2 * margin
            yield Piece(frame, core.reshape(2, 2)[:, ::-1], octave, top)
        levels = np.column_stack([np.maximum(levels[:, 0], last + 1), levels[:, 1]])
