"""One level of `methods.star.scan` in a graph. Pairs of numbers are (y, x), in cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.star.component import Component
from hingebox.methods.star.model import StarModel
from hingebox.onnx_graph import Graph, Tensor

_FORBIDDEN = -1e30
"""A score that never counts. Not every GPU keeps infinities."""
_HOG_BYTES = 3000
"""What the runtime holds, roughly, while it makes one cell."""


class Hits(NamedTuple):
    component: Tensor
    score: Tensor
    corners: Tensor
    """``(n, 1 + P, 2)``: the top-left cell of the root and, if boxes are predicted, of each part in its grid."""


class _Bank:
    """Filters, padded with zeros to one size. The file holds them once, whichever a level uses."""

    def __init__(self, graph: Graph, filters: Sequence[Array], outside: Array) -> None:
        self._size = np.max([each.shape[:2] for each in filters], axis=0)
        padded = np.zeros((len(filters), len(outside), *self._size))
        for target, each in zip(padded, filters, strict=True):
            target[:, : each.shape[0], : each.shape[1]] = each.transpose(2, 0, 1)
        self._weights, self._outside = graph.constant(padded), padded.sum(axis=(2, 3)) @ outside
        self._subsets = {np.arange(len(filters)).tobytes(): self._weights}

    def correlate(self, cells: Tensor, chosen: Array, first: Array, last: Array) -> Tensor:
        """``(chosen, rows, columns)``, for top-left cells from ``first`` to ``last``."""
        if chosen.tobytes() not in self._subsets:
            self._subsets[chosen.tobytes()] = self._weights.take(chosen)
        before, after = np.maximum(-first, 0), np.maximum(last + self._size - cells.shape[2:], 0)
        pads = [*before.tolist(), *after.tolist()]
        responses = cells.op("Conv", self._subsets[chosen.tobytes()], self._outside[chosen], pads=pads)
        (top, left), (bottom, right) = first + before, last + before + 1
        if (top, left, bottom, right) != (0, 0, *responses.shape[2:]):
            responses = responses[:, :, top:bottom, left:right]
        return responses.reshape(*responses.shape[1:])


class _Sweep:
    """The best move of each part along the middle axis, from every second site after its ``rests``."""

    def __init__(self, values: Tensor, rests: Array, anchors: int, reach: int, costs: Array) -> None:
        parts, length, self._others = values.shape
        self._values, self._length, self._anchors = values, length, anchors
        at_rest = values.graph.constant(rests[:, None, None]) + 2 * np.arange(anchors)[:, None]
        # A move past the edge repeats the move to the edge.
        sites = (at_rest + np.arange(-reach, reach + 1)).clip(0, length - 1)
        moves = (sites - at_rest).astype(np.float32)
        linear, quadratic = costs.T[..., None, None]
        self._costs = ((moves * quadratic + linear) * moves).reshape(parts * anchors, -1, 1)
        self._sites = (sites + length * np.arange(parts)[:, None, None]).reshape(parts * anchors, -1)
        best = (values.reshape(-1, self._others).take(self._sites) - self._costs).max(1)
        self.best = best.reshape(parts, anchors, -1).transpose(0, 2, 1)

    def place(self, parts: Tensor, anchor: Tensor, other: Tensor) -> Tensor:
        """The site that wins for each of ``parts``, at one index of the last axis. All are ``(n, P, 1)``."""
        rows = (parts * self._anchors + anchor)[:, :, 0]
        sites = self._sites.take(rows)
        scores = self._values.reshape(-1).take(sites * self._others + other) - self._costs[:, :, 0].take(rows)
        return sites.op("GatherElements", scores.argmax(2, keepdims=True), axis=2) % self._length


class GraphScanner:
    def __init__(self, graph: Graph, model: StarModel, floors: Array) -> None:
        components, features = model.components, model.spec.features
        self._graph, self._model, self._floors = graph, model, floors
        self.labels = np.array([c.label for c in components])
        counts = np.array([len(c.parts) for c in components])
        self.has_part = np.arange(counts.max()) < counts[:, None]
        self.places_parts = model.box_prediction is not None and bool(counts.any())
        self._owners = np.repeat(np.arange(len(components)), counts)
        self._margin = np.max(
            [[c.overhang, c.part_overhang * bool(len(c.parts))] for c in components], axis=(0, 1)
        )
        self._rests = np.concatenate([c.anchors for c in components]) + features.origin
        # [part, axis, (linear, quadratic)]
        self._costs = np.concatenate([c.deformation for c in components])[:, [[1, 3], [0, 2]]]
        self._roots = _Bank(graph, [c.root for c in components], features.outside)
        self.bytes_per_cell = _HOG_BYTES + 12 * len(components)
        if parts := [part for c in components for part in c.parts]:
            self._parts = _Bank(graph, parts, features.outside)
            self._reach = self._furthest_move(parts)
            self.bytes_per_cell += 8 * len(parts) * (self._reach + 1)

    def _furthest_move(self, parts: Sequence[Array]) -> int:
        if self._model.displacement is not None:
            return self._model.displacement
        # No two cells lie 4 apart, so a longer move would cost more than the response could gain.
        gains = np.array([4 * np.linalg.norm(part, axis=2).sum() for part in parts])[:, None]
        linear, quadratic = abs(self._costs[..., 0]), self._costs[..., 1]
        return int((linear / quadratic + np.sqrt(gains / quadratic)).max()) + 1

    def hits(self, level: int, active: Array, cells: Tensor, part_cells: Tensor | None) -> Hits | None:
        """Each place where a class beats its floor, with its best ``active`` component there."""
        spans = np.array([self._span(self._model.components[k], cells, part_cells) for k in active])
        fits = (spans[:, 0] <= spans[:, 1]).all(axis=1)
        if not fits.any():
            return None
        active, spans = active[fits], spans[fits]
        first, last = spans[:, 0].min(axis=0), spans[:, 1].max(axis=0)
        scores = self._roots.correlate(cells, active, first, last)
        parts = np.flatnonzero(np.isin(self._owners, active))
        if len(parts):
            assert part_cells is not None
            corner, down, across = self._sweeps(part_cells, parts, first, last)
            members = (active[:, None] == self._owners[parts]).astype(float)
            scores += (members @ across.best.reshape(len(parts), -1)).reshape(*scores.shape)
        local, score, place = self._best_components(self._biased(scores, level, active, spans, first), active)
        row, column = place // scores.shape[2], place % scores.shape[2]
        corners = self._graph.concatenate([row, column], axis=2) + first
        if self.places_parts:
            placed = corners * np.zeros((self.has_part.shape[1], 1), int)
            if len(parts):
                slots = np.zeros_like(self.has_part[active], int)
                slots[self.has_part[active]] = np.arange(len(parts))
                own = self._graph.constant(slots[..., None]).take(local)
                x = across.place(own, column, row)
                placed = self._graph.concatenate([down.place(own, row, x), x], axis=2) + corner
            corners = self._graph.concatenate([corners, placed], axis=1)
        return Hits(self._graph.constant(active).take(local), score, corners)

    def _span(self, component: Component, cells: Tensor, part_cells: Tensor | None) -> list[Array]:
        """The first and the last position that the root may take."""
        first, last = -component.overhang, cells.shape[2:] + component.overhang - component.root.shape[:2]
        if not len(component.parts):
            return [first, last]
        if part_cells is None:
            return [first, first - 1]
        rests, overhang = component.anchors + self._model.spec.features.origin, component.part_overhang
        by_parts = (part_cells.shape[2:] + overhang - rests.max(0) - component.parts.shape[1:3]) // 2
        return [np.maximum(first, -((overhang + rests.min(0)) // 2)), np.minimum(last, by_parts)]

    def _sweeps(self, cells: Tensor, parts: Array, first: Array, last: Array) -> tuple[Array, _Sweep, _Sweep]:
        """The corner of the parts' responses, and their deformation down and then across."""
        rests = 2 * first + self._rests[parts]
        corner = np.maximum(rests.min(axis=0) - self._reach, -self._margin)
        end = np.minimum(
            rests.max(axis=0) + 2 * (last - first) + self._reach, cells.shape[2:] + self._margin - 1
        )
        values, sweeps = self._parts.correlate(cells, parts, corner, end), []
        for axis, anchors in enumerate((last - first + 1).tolist()):
            reach = min(self._reach, values.shape[1])
            sweeps.append(
                _Sweep(values, rests[:, axis] - corner[axis], anchors, reach, self._costs[parts, axis])
            )
            values = sweeps[-1].best
        return corner, sweeps[0], sweeps[1]

    def _biased(self, scores: Tensor, level: int, active: Array, spans: Array, first: Array) -> Tensor:
        components = [self._model.components[k] for k in active]
        biases = np.array([c.bias + c.fine_bias * (level < self._model.fine_below) for c in components])
        rows, columns = (first[axis] + np.arange(scores.shape[1 + axis]) for axis in range(2))
        by_row, by_column = (
            np.where((spans[:, :1, axis] <= places) & (places <= spans[:, 1:, axis]), 0, _FORBIDDEN)
            for axis, places in enumerate((rows, columns))
        )
        return scores + (by_row + biases[:, None])[:, :, None] + by_column[:, None]

    def _best_components(self, scores: Tensor, active: Array) -> tuple[Tensor, Tensor, Tensor]:
        """For each hit: its index in ``active``, its score, and its place in the grid, as ``(n, 1, 1)``."""
        classes, starts, counts = np.unique(self.labels[active], return_index=True, return_counts=True)
        # A class with fewer components repeats its last.
        rivals = starts[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        grouped = scores.reshape(len(active), -1).take(rivals)
        places = grouped.shape[2]
        hits = (grouped.max(1) > self._floors[classes, None]).reshape(-1).flatnonzero()
        contest = grouped.transpose(0, 2, 1).reshape(-1, rivals.shape[1]).take(hits)
        local = self._graph.constant(starts).take(hits // places) + contest.argmax(1)
        return local, contest.max(1), (hits % places)[:, None, None]
