"""The inputs that terms refer to, dense or sparse, as named tuples whose first methods run in kernels.

``dot``, ``add`` and ``erase`` work on one input and one channel of the weights. ``square`` is an input's
squared norm. ``has`` says whether it can be used now, and ``warm`` fetches it into the processor's cache.
"""

from typing import Any, NamedTuple

import numpy as np

from hingebox.svm.blocks import Array
from hingebox.svm.compiled import PANEL, lean, padded_table, prefetch, sum_rows

# Below this share of non-zeros, the sparse form of a dense matrix is the faster one.
_SPARSE_BELOW = 0.3
_ONE = np.uint64(1)


class DensePoints(NamedTuple):
    matrix: Array
    width: int

    def dot(self, weights: Array, point: int, channel: int) -> float:
        vector, row, total = self.matrix[point], weights[channel * self.width :], 0.0
        for at in range(len(vector)):
            total += vector[at] * row[at]
        return total

    def add(self, weights: Array, point: int, channel: int, step: float) -> None:
        vector, row = self.matrix[point], weights[channel * self.width :]
        for at in range(len(vector)):
            row[at] += step * vector[at]

    def erase(self, weights: Array, point: int, channel: int) -> None:
        row = weights[channel * self.width :]
        for at in range(self.width):
            row[at] = 0.0

    def square(self, point: int) -> float:
        vector, total = self.matrix[point], 0.0
        for at in range(len(vector)):
            total += vector[at] * vector[at]
        return total

    def has(self, point: int) -> bool:
        return True

    def warm(self, point: int) -> None:
        for at in range(0, min(self.width, 128), 8):
            prefetch(self.matrix, point * self.width + at)

    def work(self) -> int:
        return self.width

    def scorer(self, unary: Array) -> Any:
        """A function from point numbers to their products with each row of ``unary``."""

        def scores(chosen: Array) -> Array:
            is_run = len(chosen) and (np.diff(chosen) == 1).all()
            return (self.matrix[chosen[0] : chosen[-1] + 1] if is_run else self.matrix[chosen]) @ unary.T

        return scores


class SparsePoints(NamedTuple):
    edges: Array
    columns: Array
    values: Array
    width: int

    def dot(self, weights: Array, point: int, channel: int) -> float:
        row, at, end = weights[channel * self.width :], self.edges[point], self.edges[point + 1]
        first = second = 0.0  # two sums, so that one addition need not wait for the last
        while at + _ONE < end:
            first += self.values[at] * row[self.columns[at]]
            second += self.values[at + _ONE] * row[self.columns[at + _ONE]]
            at += _ONE + _ONE
        return first + second + (self.values[at] * row[self.columns[at]] if at < end else 0.0)

    def add(self, weights: Array, point: int, channel: int, step: float) -> None:
        row = weights[channel * self.width :]
        for at in range(self.edges[point], self.edges[point + 1]):
            row[self.columns[at]] += step * self.values[at]

    def erase(self, weights: Array, point: int, channel: int) -> None:
        row = weights[channel * self.width :]
        for at in range(self.edges[point], self.edges[point + 1]):
            row[self.columns[at]] = 0.0

    def square(self, point: int) -> float:
        total = 0.0
        for at in range(self.edges[point], self.edges[point + 1]):
            total += self.values[at] * self.values[at]
        return total

    def has(self, point: int) -> bool:
        return True

    def warm(self, point: int) -> None:
        first = np.int64(self.edges[point])
        for at in range(0, 40, 8):
            prefetch(self.values, first + at)
        for at in range(0, 48, 16):
            prefetch(self.columns, first + at)

    def work(self) -> int:
        return 1 + len(self.values) // len(self.edges)

    def scorer(self, unary: Array) -> Any:
        """A function from point numbers to their products with each row of ``unary``."""
        table = padded_table(unary.T)

        def scores(chosen: Array) -> Array:
            out = np.empty(len(chosen) * len(unary) + 4)  # each row's padding spills into the next row
            _sparse_scores(self, chosen, table, len(unary), out)
            return out[:-4].reshape(len(chosen), len(unary))

        return scores


def no_points() -> SparsePoints:
    return SparsePoints(np.zeros(1, np.uint64), np.empty(0, np.uint32), np.empty(0), 0)


def as_points(matrix: Any) -> DensePoints | SparsePoints:
    """The faster form of a float64 array or of a CSR matrix without repeated entries."""
    count, width = matrix.shape
    if not isinstance(matrix, np.ndarray):
        columns = matrix.indices.astype(np.uint32)
        return SparsePoints(
            matrix.indptr.astype(np.uint64), columns, np.require(matrix.data, None, ["C", "W"]), width
        )
    matrix = np.require(matrix, None, ["C", "W"])
    room = int(_SPARSE_BELOW * matrix.size) + width
    points = SparsePoints(np.zeros(count + 1, np.uint64), np.empty(room, np.uint32), np.empty(room), width)
    sample = matrix[:: 1 + count // 256]
    if np.count_nonzero(sample) < _SPARSE_BELOW * sample.size and _compress(matrix, points):
        return points._replace(values=points.values[: points.edges[-1]])
    return DensePoints(matrix, width)


@lean
def _compress(matrix: Array, points: SparsePoints) -> bool:
    used = np.uint64(0)
    for row in range(len(matrix)):
        if used + points.width > len(points.values):
            return False
        vector = matrix[row]
        for column in range(len(vector)):
            points.columns[used], points.values[used] = column, vector[column]
            used += np.uint64(vector[column] != 0)
        points.edges[row + 1] = used
    return True


@lean
def _sparse_scores(points: SparsePoints, chosen: Array, table: Array, channels: int, out: Array) -> None:
    for i in range(len(chosen)):
        first, last = np.int64(points.edges[chosen[i]]), np.int64(points.edges[chosen[i] + 1])
        for channel in range(0, channels, PANEL):
            sum_rows(table, channel, points.columns, points.values, first, last, out, i * channels + channel)
