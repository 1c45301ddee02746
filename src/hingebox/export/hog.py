"""HOG and colour cells in a graph; `features.hog` and `features.colour` say what they are."""

from itertools import pairwise

import numpy as np

from hingebox.features.gradients import AXES, DIRECTIONS
from hingebox.features.hog import Hog
from hingebox.onnx_graph import Tensor


class HogCells:
    """The grids of one picture, which share its gradients."""

    def __init__(self, picture: Tensor, features: Hog) -> None:
        self._picture, self._features, self._gradients = picture, features, _gradients(picture)

    def grid(self, cell: int) -> Tensor:
        """``(1, channels, rows, columns)``, less the outside cell, so that padding with zeros is right."""
        rows, columns = ((side + cell // 2) // cell for side in self._picture.shape[1:])
        signed = _histograms(*self._gradients, cell, rows, columns)
        unsigned = signed[:, :9] + signed[:, 9:]
        energy = (unsigned * unsigned).sum(1, keepdims=True)
        planes = [*_normalised(signed, unsigned, energy), energy * 0 - 1]
        if self._features.colour:
            planes.append(_colour(self._picture, energy, cell))
        cells, ring = signed.graph.concatenate(planes, axis=1), self._features.origin
        return cells[:, :, ring:-ring, ring:-ring] if ring else cells


def _gradients(picture: Tensor) -> tuple[Tensor, Tensor]:
    """Each inner pixel's magnitude and direction, as ``(1, height − 2, width − 2)``."""
    across = picture[:, 1:-1, 2:] - picture[:, 1:-1, :-2]
    down = picture[:, 2:, 1:-1] - picture[:, :-2, 1:-1]
    strength = across * across + down * down
    strongest = strength.argmax(0, keepdims=True)
    dx, dy, magnitude = (each.op("GatherElements", strongest) for each in (across, down, strength))
    rises, runs = np.transpose([(b[1] - a[1], a[0] - b[0]) for a, b in pairwise(AXES)])[..., None, None]
    sector = (abs(dy) * rises > abs(dx) * runs).astype(np.float32).sum(0, keepdims=True)
    upward = (dy < 0).astype(np.float32)
    leftward = (dx * (1 - 2 * upward) < 0).astype(np.float32)
    direction = 9 * upward + sector + leftward * (9 - 2 * sector)
    return magnitude.sqrt(), direction * (direction < DIRECTIONS).astype(np.float32)


def _histograms(magnitude: Tensor, direction: Tensor, cell: int, rows: int, columns: int) -> Tensor:
    """Each pixel votes in the two nearest columns of cells; each row of votes, in the two nearest rows."""
    height, width, edge = rows * cell - 2, columns * cell - 2, cell // 2 + 1
    # Cells that overhang the picture repeat its last gradient.
    spare = [0, 0, 0, 0, *np.maximum(np.subtract((height, width), magnitude.shape[1:]), 0)]
    magnitude, direction = (
        each.op("Pad", spare, mode="edge")[:, :height, :width].reshape(height, 1, width)
        for each in (magnitude, direction)
    )
    rising = (np.arange(cell) + 0.5) / cell
    shares = np.array([1 - rising, rising])
    left, phase = np.divmod(np.arange(width) + edge, cell)
    pitch = columns + 2
    bins = (direction * pitch).astype(np.int32) + np.array([left, left + 1])
    empty = magnitude.graph.op("ConstantOfShape", [height, DIRECTIONS * pitch])
    votes = (magnitude * shares[:, phase]).reshape(height, -1)
    lines = empty.op("ScatterElements", bins.reshape(height, -1), votes, axis=1, reduction="add")
    halves = shares @ lines.op("Pad", [edge, 0, edge, 0]).reshape(rows + 1, cell, -1)
    sums = halves[1:, :1] + halves[:-1, 1:]
    return sums.reshape(1, rows, DIRECTIONS, pitch).transpose(0, 2, 1, 3)[:, :, :, 1:-1]


def _normalised(signed: Tensor, unsigned: Tensor, energy: Tensor) -> tuple[Tensor, Tensor]:
    """The 27 direction channels and the 4 of texture."""
    corners = np.zeros((4, 1, 3, 3))
    for block, (x, y) in enumerate([(1, 1), (1, 0), (0, 1), (0, 0)]):
        corners[block, 0, y : y + 2, x : x + 2] = 1
    blocks = energy.op("Pad", [0, 0, 1, 1] * 2, mode="edge").op("Conv", corners)
    scales = 0.5 / (blocks + 1e-4).sqrt()
    votes = signed.graph.concatenate([signed, unsigned], axis=1)
    clipped = (votes[:, None] * scales[:, :, None]).minimum(0.1)
    return clipped.sum(1), clipped[:, :, :DIRECTIONS].sum(2) * (2 * 0.2357)


def _colour(picture: Tensor, energy: Tensor, cell: int) -> Tensor:
    _, _, rows, columns = energy.shape
    overhang = np.maximum(np.array([rows, columns]) * cell - picture.shape[1:], 0).tolist()
    square = (cell, cell)
    means = picture[None].op("AveragePool", kernel_shape=square, strides=square, pads=[0, 0, *overhang])
    # Light, then three times redness and blueness and their opposites.
    mixes = np.array([[1 / 3] * 3, [3, -3, 0], [-3, 3, 0], [-1.5, -1.5, 3], [1.5, 1.5, -3]]) / 255
    mixed = means.op("Conv", mixes[..., None, None])
    light = mixed[:, :1]
    hues = (mixed[:, 1:] / (light + 0.2)).maximum(0)
    chroma = (hues * hues).sum(1, keepdims=True).sqrt() + 0.5
    shades = ((2 * light - 1) * np.array([-1, 1])[:, None, None]).maximum(0)
    contrast = energy.sqrt() / (255 * cell * cell)
    planes = [hues / chroma, 0.5 / chroma, shades, contrast / (contrast + 0.05)]
    return picture.graph.concatenate(planes, axis=1) * 0.4
