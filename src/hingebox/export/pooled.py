"""A pooled model in a graph. Its own code writes it, given an `Algebra` whose values are tensors."""

from collections.abc import Sequence

import numpy as np

from hingebox.boxes import Array
from hingebox.export.boxes import GraphBoxes, Request
from hingebox.export.network import network_grid
from hingebox.export.pictures import resize
from hingebox.methods.pooled.model import PooledModel
from hingebox.onnx_graph import Graph, Tensor


def search(model: PooledModel, request: Request) -> GraphBoxes:
    graph, (_, height, width), stride = request.picture.graph, request.picture.shape, model.features.stride
    algebra, found, resized = _GraphAlgebra(graph), [], {}
    for window in model.windows(width, height, request.sizes):
        if window.shape not in resized:
            resized[window.shape] = resize(request.picture, *(side * stride for side in window.shape))
        (top, left), (bottom, right) = (window.bounds * stride).tolist()
        picture = resized[window.shape][:, top:bottom, left:right]
        cells = network_grid(model.features, picture)
        found.append(model.boxes(algebra, picture, cells, window, (width, height), request.floors))
    xyxy, labels, scores = map(graph.concatenate, zip(*found, strict=True))
    return GraphBoxes(xyxy, labels, scores)


class _GraphAlgebra:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def constant(self, array: Array) -> Tensor:
        return self._graph.constant(array)

    def join(self, pieces: Sequence[Tensor], axis: int) -> Tensor:
        return self._graph.concatenate(pieces, axis)

    def log(self, values: Tensor) -> Tensor:
        return values.op("Log")

    def sqrt(self, values: Tensor) -> Tensor:
        return values.sqrt()

    def resize(self, picture: Tensor, height: int, width: int) -> Tensor:
        return resize(picture, height, width)

    def packed(self, values: Tensor) -> Tensor:
        return values

    def pad(self, grid: Tensor) -> Tensor:
        return grid.op("Pad", [1, 1, 0, 1, 1, 0])

    def running(self, grid: Tensor, axis: int) -> Tensor:
        return grid.op("CumSum", axis)

    def lattice(self, grids: Tensor, which: Tensor, across: Tensor, along: Tensor, axis: int) -> Tensor:
        """Four gathers of whole cells, where GridSample would visit each channel apart."""
        _, rows, columns, channels = grids.shape
        counts, steps = ((rows, columns), (columns, 1)) if axis else ((columns, rows), (1, columns))
        places, shares = which[:, None] * (rows * columns), []
        for indices, count, step in zip(
            (across, along.transpose(1, 0)[:, :, None]), counts, steps, strict=True
        ):
            before = indices.clip(0, count - 2).astype(np.int64)
            places = places + before * step
            shares.append((indices - before.astype(np.float32)).clip(0, 1).op("Unsqueeze", [-1]))
        cells = grids.reshape(-1, channels)

        def line(offset: int) -> Tensor:
            first, second = (cells.take(places + (offset + step)) for step in (0, steps[0]))
            return first + shares[0] * (second - first)

        return line(0) * (1 - shares[1]) + line(steps[1]) * shares[1]

    def count(self, values: Tensor) -> Tensor:
        return self._graph.op("Range", 0, values.op("Shape")[0], 1)

    def nonzero(self, flags: Tensor) -> Tensor:
        return flags.flatnonzero()

    def distinct(self, xyxy: Tensor, scores: Tensor, overlap: float) -> Tensor:
        limits = [np.iinfo(np.int32).max], [overlap]
        return self._graph.op("NonMaxSuppression", xyxy[None], scores[None, None], *limits)[:, 2]
