"""The few operations in which arrays and a graph's tensors differ.

Detection is written once, against `Algebra`. `NUMPY` runs it, and export passes one that writes ONNX.
"""

from collections.abc import Sequence
from typing import Any, Protocol, cast

import numpy as np

from hingebox.boxes import Array
from hingebox.features.resize import resize
from hingebox.jit import kernel
from hingebox.search.suppression import keep_distinct

Values = Any
"""A float32 array, or a tensor. Only what both can do is asked of it."""


class Algebra(Protocol):
    def constant(self, array: Array) -> Values: ...
    def join(self, pieces: Sequence[Values], axis: int) -> Values: ...
    def log(self, values: Values) -> Values: ...
    def sqrt(self, values: Values) -> Values: ...
    def resize(self, picture: Values, height: int, width: int) -> Values: ...

    def packed(self, values: Values) -> Values:
        """The same values, laid out for `lattice` to read many times."""

    def pad(self, grid: Values) -> Values:
        """``(rows, columns, channels)`` within a ring of zeros."""

    def running(self, grid: Values, axis: int) -> Values:
        """Cumulative sums along one of the first two axes."""

    def lattice(self, grids: Values, which: Values, across: Values, along: Values, axis: int) -> Values:
        """Bilinear samples ``[along, box, across, channel]`` of each box's grid ``grids[which[box]]``.

        ``across[box]`` are indices on the image's ``axis`` (0 for x), and ``along[box]`` on the other one.
        Past the edge, the edge repeats.
        """

    def count(self, values: Values) -> Values:
        """0, 1, ... for each row."""

    def nonzero(self, flags: Values) -> Values: ...

    def distinct(self, xyxy: Values, scores: Values, overlap: float) -> Values:
        """The rows that greedy suppression keeps, best first."""


class _NumPy:
    constant, nonzero = staticmethod(np.asarray), staticmethod(np.flatnonzero)
    log, sqrt = np.log, np.sqrt
    resize, packed = staticmethod(resize), staticmethod(np.ascontiguousarray)

    def join(self, pieces: Sequence[Array], axis: int) -> Array:
        return np.concatenate(pieces, axis)

    def pad(self, grid: Array) -> Array:
        padded = np.zeros((grid.shape[0] + 2, grid.shape[1] + 2, grid.shape[2]), np.float32)
        padded[1:-1, 1:-1] = grid
        return padded

    def running(self, grid: Array, axis: int) -> Array:
        sums = np.array(grid, np.float32, order="C")
        _accumulate(sums if axis else sums.reshape(1, len(sums), -1))
        return sums

    def lattice(self, grids: Array, which: Array, across: Array, along: Array, axis: int) -> Array:
        grids, across, along = (np.ascontiguousarray(each, np.float32) for each in (grids, across, along))
        samples = np.empty((along.shape[1], *across.shape, grids.shape[3]), np.float32)
        _sample(grids, np.ascontiguousarray(which, np.int64), across, along, axis, samples)
        return samples

    def count(self, values: Array) -> Array:
        return np.arange(len(values))

    def distinct(self, xyxy: Array, scores: Array, overlap: float) -> Array:
        order = np.argsort(-scores, kind="stable")
        return order[keep_distinct(xyxy[order], overlap)]


NUMPY = cast(Algebra, _NumPy())


@kernel
def _accumulate(sums: Array) -> None:
    for block in range(sums.shape[0]):
        for step in range(1, sums.shape[1]):
            before, here = sums[block, step - 1], sums[block, step]
            for at in range(len(here)):
                here[at] += before[at]


@kernel
def _sample(grids: Array, which: Array, across: Array, along: Array, axis: int, samples: Array) -> None:
    _, rows, columns, channels = grids.shape
    source, target = grids.reshape(-1), samples.reshape(-1)
    count_u, count_v = (rows, columns) if axis else (columns, rows)
    step_u, step_v = (columns * channels, channels) if axis else (channels, columns * channels)
    one, boxes, points = np.float32(1), len(across), across.shape[1]
    starts, shares = np.empty(points, np.int64), np.empty(points, np.float32)
    for box in range(boxes):
        for point in range(points):
            u = min(across[box, point], np.float32(count_u - 1)) if across[box, point] > 0 else np.float32(0)
            before = min(int(u), count_u - 2)
            starts[point], shares[point] = (
                before * step_u + which[box] * rows * columns * channels,
                u - before,
            )
        for line in range(along.shape[1]):
            v = min(along[box, line], np.float32(count_v - 1)) if along[box, line] > 0 else np.float32(0)
            before = min(int(v), count_v - 2)
            far = v - np.float32(before)
            for point in range(points):
                # Unsigned indices spare the test for negative ones, which would keep the loop scalar.
                a = np.uint64(starts[point] + before * step_v)
                b, c, d = a + np.uint64(step_u), a + np.uint64(step_v), a + np.uint64(step_u + step_v)
                out, share = np.uint64(((line * boxes + box) * points + point) * channels), shares[point]
                for k in range(np.uint64(channels)):
                    near = source[a + k] + share * (source[b + k] - source[a + k])
                    further = source[c + k] + share * (source[d + k] - source[c + k])
                    target[out + k] = near * (one - far) + further * far
