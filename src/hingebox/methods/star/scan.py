"""Dynamic programming over a pyramid: the score of every component at every root position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hingebox.boxes import Array
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.jit import kernel
from hingebox.methods.star.component import Component
from hingebox.search.distance_transform import DistanceTransform
from hingebox.search.filter_bank import HEIGHT, PITCH, START, SUPPORT, FilterBank, lay_out
from hingebox.simd import LANES, Memory, Value, aligned, constant, lane_numbers, loop, routine, transpose

COMPONENT, LEVEL, ROW, COLUMN = range(4)
"""The columns of a *position*; the row and column are those of the root's top-left cell."""

_NOTHING = np.empty((0, 0, 0), np.float32)
_MOST_AT_ONCE = 512
"""Vectors split into their lanes at a time; they fit the first-level cache."""


@dataclass(frozen=True)
class ScannedLevel:
    level: int
    scores: Array
    """``[component, row + margin y, column + margin x]``; −inf where the component may not lie."""
    cells: Array
    part_cells: Array
    part_responses: Any
    """What `Scanner.place` needs."""

    def grids_only(self) -> "ScannedLevel":
        """Without the large arrays that ψ does not need."""
        return ScannedLevel(self.level, _NOTHING, self.cells, self.part_cells, None)


class _Bank:
    """Filters in one bank, first the parts and then the roots cut into pieces, and the sums they go into.

    A *term* ``(component, filter, dy, dx)`` adds one filter's shifted table to one component's scores.
    """

    def __init__(self, scanner: "Scanner", part_terms: Array) -> None:
        filters = [part for c in scanner.components for part in c.parts][: len(part_terms)]
        root_terms = scanner.piece_terms + np.array([0, len(filters), *scanner.margin])
        self.filters = FilterBank(filters + scanner.pieces, scanner.spec.features.outside)
        groups = range(self.filters.groups)
        self.roots, self.parts = (
            [t[t[:, 1] // LANES == group] for group in groups] for t in (root_terms, part_terms)
        )
        self.readers = np.zeros((2, len(groups), len(scanner.components)), np.float32)
        """``[(roots, parts), group, component]``: 1 where there is a term."""
        for readers, terms in zip(self.readers, (root_terms, part_terms), strict=True):
            readers[terms[:, 1] // LANES, terms[:, 0]] = 1


class Scanner:
    """Scores all the components of a model at once."""

    def __init__(
        self, components: Sequence[Component], spec: PyramidSpec, displacement: int | None, fine_below: int
    ) -> None:
        self.components, self.spec, self._fine_below = components, spec, fine_below
        self.margin = np.max(
            [[c.overhang, c.part_overhang * bool(len(c.parts))] for c in components], axis=(0, 1)
        )
        self.labels = np.array([c.label for c in components])
        self.windows = np.array([c.window for c in components], float)
        self.root_sizes = np.array([c.root.shape[:2] for c in components])
        self.part_sizes = np.array([c.parts.shape[1:3] for c in components])
        self._biases = np.array([[c.bias, c.bias + c.fine_bias] for c in components], np.float32).T.copy()
        self._limits = np.array([self._position_limits(c) for c in components], np.int64)

        counts = np.array([len(c.parts) for c in components])
        self.has_part = np.arange(counts.max()) < counts[:, None]
        self.part_numbers = np.where(
            self.has_part, self.has_part.cumsum().reshape(self.has_part.shape) - 1, -1
        )
        """``[component, slot]``: where a part comes among all components' parts, or −1."""
        anchors = np.concatenate([c.anchors for c in components]).astype(np.int64)
        self.rests = anchors + spec.features.origin + self.margin
        """A part's anchor, in its margined grid, is twice the root's position plus this."""
        self.deformation = np.concatenate([c.deformation for c in components])
        self._owners = self.has_part.nonzero()[0]
        spare = self.margin - np.array([c.part_overhang for c in components])
        unused = np.stack([spare, spare + self.part_sizes - 1], axis=2)[self._owners]
        self._transform = DistanceTransform(self.deformation, self.rests % 2, displacement, unused)

        self.pieces: list[Array] = []
        numbers: dict[bytes, int] = {}
        terms = []
        for index, component in enumerate(components):
            for y, x, piece in _pieces(component.root):
                # Occluded forms of a template share most of its pieces.
                number = numbers.setdefault(bytes(piece.shape[:2]) + piece.tobytes(), len(self.pieces))
                if number == len(self.pieces):
                    self.pieces.append(piece)
                terms.append((index, number, y, x))
        self.piece_terms = np.array(terms, np.int64).reshape(-1, 4)
        self.filter_count = len(self.rests) + len(self.pieces)

    @cached_property
    def _whole_bank(self) -> _Bank:
        return _Bank(self, np.column_stack([self._owners, np.arange(len(self.rests)), self.rests // 2]))

    @cached_property
    def _root_bank(self) -> _Bank:
        return _Bank(self, np.empty((0, 4), np.int64))

    def _position_limits(self, component: Component) -> list[Array]:
        """Per axis: the first position, the last less the grid's size, and twice the last less the part grid's."""
        first, last, last_by_parts = (
            -component.overhang,
            component.overhang - component.root.shape[:2],
            np.full(2, 2**30),
        )
        if len(component.parts):
            rests = component.anchors + self.spec.features.origin
            first = np.maximum(first, -((component.part_overhang + rests.min(0)) // 2))
            last_by_parts = component.part_overhang - rests.max(0) - component.parts.shape[1:3]
        return [first, last, last_by_parts]

    def chains(self, pyramid: Pyramid, levels: Array) -> list[range]:
        """The chains needed to scan each component from ``levels[k, 0]`` to ``levels[k, 1]``."""
        wanted = (levels[:, 0] <= levels[:, 1]) & (levels[:, 0] <= pyramid.last_level)
        if not wanted.any():
            return []
        first = levels[:, 0] - self.spec.levels_per_octave * self.has_part.any(axis=1)
        return pyramid.chains(range(first[wanted].min(), levels[wanted, 1].max() + 1))

    def scan(
        self, pyramid: Pyramid, chain: range, levels: Array, parts: bool = True
    ) -> Iterator[ScannedLevel]:
        """Without ``parts``, the scores are those of the roots and biases, and nothing can be placed."""
        grids = [cells for _, cells in pyramid.grids(chain)]
        steps = np.array(chain[: len(grids)], int)[:, None]
        active = (levels[:, 0] <= steps) & (steps <= levels[:, 1])
        if not active.any():
            return
        sizes = np.array([cells.shape[:2] for cells in grids])
        shapes = (sizes + 2 * self.margin) * active.any(axis=1, keepdims=True)
        planes, length = lay_out(shapes, shapes * (len(self.components), 1))
        scores, spans = aligned((length,)), np.zeros((*active.shape, 2, 2), np.int64)
        biases = self._biases[(steps[:, 0] < self._fine_below).astype(int)]
        _start(active, self._limits, sizes, self.margin, biases, planes, scores, spans)

        bank = self._whole_bank if parts else self._root_bank
        # [group, grid]; parts lie on the grid before their root's.
        for_roots, with_parts = bank.readers @ active.T > 0
        for_parts = np.zeros(for_roots.shape, bool)
        for_parts[:, :-1] = with_parts[:, 1:]
        layout, groups = bank.filters.correlate(grids, self.margin, (for_roots | for_parts).T.copy())
        halved, best, moves = (
            self._transform.prepare(layout) if for_parts.any() else (layout, _NOTHING, _NOTHING)
        )
        lanes = aligned((LANES * (_MOST_AT_ONCE + layout[:, PITCH].max() + 2 * LANES),))
        for group, responses in groups:
            if len(terms := bank.roots[group]):
                _add(responses, layout, for_roots[group], 0, terms, spans, self.margin, planes, scores, lanes)
            if len(terms := bank.parts[group]) and for_parts[group].any():
                self._transform.apply(responses, layout, group, for_parts[group], halved, best, moves)
                _add(best, halved, for_parts[group], 1, terms, spans, self.margin, planes, scores, lanes)
        for step, (start, _, height, width) in enumerate(planes.tolist()):
            if height:
                own = scores[start : start + len(self.components) * height * width].reshape(-1, height, width)
                below = grids[step - 1] if step else _NOTHING
                yield ScannedLevel(chain[step], own, grids[step], below, (moves, halved[step - 1]))

    def place(self, scanned: ScannedLevel, positions: Array) -> Array:
        """``(n, P, 2)``: the top-left cell of each part in its grid; 0 past a component's own parts."""
        parts = self.part_numbers[positions[:, COMPONENT]]
        placed = np.zeros((*parts.shape, 2), np.int64)
        if parts.size and parts.max() >= 0:
            moves, table = scanned.part_responses
            corners = np.ascontiguousarray(2 * positions[:, ROW:], np.int64)
            self._transform.place(moves, table, parts, corners, self.rests, self.margin, placed)
        return placed


def _pieces(root: Array) -> Iterator[tuple[int, int, Array]]:
    """The non-zero pieces of a root, each small enough for the bank, with their offsets."""
    cuts = [np.linspace(0, side, 1 - (-side // SUPPORT)).astype(int).tolist() for side in root.shape[:2]]
    for top, bottom in pairwise(cuts[0]):
        for left, right in pairwise(cuts[1]):
            if (piece := root[top:bottom, left:right]).any():
                yield top, left, piece


@routine
def _fill(target: Memory, count: Value, value: Memory, first: Value, stop: Value) -> None:
    """``value`` from ``first`` to ``stop``, and −inf elsewhere, up to a vector past ``count``."""
    for x in loop(count, LANES):
        index = lane_numbers() + x.spread()
        inside = value.broadcast().where(index < stop.spread(), -np.inf)
        (target + x).store(constant(-np.inf).where(index < first.spread(), inside))


@kernel
def _start(
    active: Array,
    limits: Array,
    sizes: Array,
    margin: Array,
    biases: Array,
    planes: Array,
    scores: Array,
    spans: Array,
) -> None:
    """Find ``spans[grid, component, axis, (first, stop)]``, the allowed positions, and give them their bias."""
    grids, count = active.shape
    for grid in range(grids):
        height, width = planes[grid, HEIGHT], planes[grid, PITCH]
        for k in range(count):
            for axis in range(2 * active[grid, k]):
                below = sizes[grid - 1, axis] if grid else 0
                last = min(sizes[grid, axis] + limits[k, 1, axis], (below + limits[k, 2, axis]) // 2)
                spans[grid, k, axis, 0], spans[grid, k, axis, 1] = limits[k, 0, axis], last + 1
            for y in range(height):
                allowed = spans[grid, k, 0, 0] <= y - margin[0] < spans[grid, k, 0, 1]
                first, stop = spans[grid, k, 1, 0] + margin[1], (spans[grid, k, 1, 1] + margin[1]) * allowed
                row = planes[grid, START] + (k * height + y) * width
                _fill((scores, row), width, (biases, grid * count + k), first, stop)


@routine
def _split_lanes(vectors: Memory, count: Value, lanes: Memory, pitch: Value) -> None:
    for x in loop(count, 8):
        for first in range(0, LANES, 8):
            rows = [(vectors + ((x + offset) * LANES + first)).load(8) for offset in range(8)]
            for lane, values in enumerate(transpose(rows), first):
                (lanes + (pitch * lane + x)).store(values)


@routine
def _add_rows(source: Memory, step: Value, target: Memory, pitch: Value, rows: Value, count: Value) -> None:
    for x in loop(count, LANES):
        inside = lane_numbers() < (count - x).spread()
        for y in loop(rows):
            total = target + (y * pitch + x)
            total.store(total.load() + (source + (y * step + x)).load().where(inside, 0))


@kernel
def _add(
    source: Array,
    layout: Array,
    wanted: Array,
    shift: int,
    terms: Array,
    spans: Array,
    margin: Array,
    planes: Array,
    scores: Array,
    lanes: Array,
) -> None:
    """Each term adds one lane of each wanted table, shifted, to a component's scores ``shift`` grids on."""
    room = len(lanes) // LANES
    for grid in range(len(layout) - shift):
        pitch, own = layout[grid, PITCH], grid + shift
        height, width, band = planes[own, HEIGHT], planes[own, PITCH], max(_MOST_AT_ONCE // pitch, 1)
        for top in range(0, layout[grid, HEIGHT] * wanted[grid], band):
            rows = min(band, layout[grid, HEIGHT] - top)
            _split_lanes((source, (layout[grid, START] + top * pitch) * LANES), rows * pitch, lanes, room)
            for term in range(len(terms)):
                k, lane, dy, dx = terms[term, 0], terms[term, 1] % LANES, terms[term, 2], terms[term, 3]
                y, stop = max(spans[own, k, 0, 0], top - dy), min(spans[own, k, 0, 1], top + rows - dy)
                x = spans[own, k, 1, 0]
                _add_rows(
                    (lanes, lane * room + (y + dy - top) * pitch + x + dx),
                    pitch,
                    (scores, planes[own, START] + (k * height + y + margin[0]) * width + x + margin[1]),
                    width,
                    stop - y,
                    spans[own, k, 1, 1] - x,
                )
