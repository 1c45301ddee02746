"""Dynamic programming over a pyramid: the score of every component at every root position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hingebox.boxes import Array
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.jit import kernel
from hingebox.methods.star.component import Component
from hingebox.search.distance_transform import DistanceTransform
from hingebox.search.filter_bank import SUPPORT, FilterBank, Window
from hingebox.simd import LANES

COMPONENT, LEVEL, ROW, COLUMN = range(4)
"""The columns of a *position*; the row and column are those of the root's top-left cell."""

_NOTHING = np.empty((0, 0, 0, LANES), np.float32)


@dataclass(frozen=True)
class ScannedLevel:
    level: int
    scores: Array
    """``[component, row + margin y, column + margin x]``; −inf where the component may not lie."""
    cells: Array
    part_cells: Array
    part_responses: Array


class Scanner:
    """All components' filters in one bank: first the parts, then the roots cut into pieces."""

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
        self._part_starts = np.concatenate([[0], np.cumsum(counts)])
        self.has_part = np.arange(counts.max()) < counts[:, None]
        # A part's anchor, in its margined grid, is twice the root's position plus this.
        self._rests = (
            np.concatenate([c.anchors for c in components]).astype(np.int64)
            + spec.features.origin
            + self.margin
        )
        self._transform = DistanceTransform(
            np.concatenate([c.deformation for c in components]), self._rests % 2, displacement
        )
        self._part_terms = np.column_stack(
            [np.repeat(np.arange(len(counts)), counts), np.arange(counts.sum()), self._rests // 2]
        ).copy("C")

        filters = [part for c in components for part in c.parts]
        lanes: dict[bytes, int] = {}
        terms = []
        for index, component in enumerate(components):
            for y, x, piece in _pieces(component.root):
                # Occluded forms of a template share most of its pieces.
                lane = lanes.setdefault(bytes(piece.shape[:2]) + piece.tobytes(), len(filters))
                if lane == len(filters):
                    filters.append(piece)
                terms.append((index, lane, *(self.margin + (y, x))))  # noqa: RUF005
        self._root_terms = np.array(terms, np.int64).reshape(-1, 4)
        self._bank = FilterBank(filters, spec.features.outside)
        self.groups = self._bank.groups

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

    def scan(self, pyramid: Pyramid, chain: range, levels: Array) -> Iterator[ScannedLevel]:
        steps = np.arange(chain.start, chain.start + (len(chain) + 1) * chain.step, chain.step)[:, None]
        active = (levels[:, 0] <= steps) & (steps <= levels[:, 1])
        active[-1] = False
        root_groups = self._groups(self._root_terms, active[:-1])
        part_groups = self._groups(self._part_terms, active[1:])
        margin_y, margin_x = self.margin.tolist()
        part_cells, part_responses, best = np.empty((0, 0, 0), np.float32), _NOTHING, _NOTHING
        for step, (level, cells) in enumerate(pyramid.grids(chain)):
            window = Window(
                -margin_y, -margin_x, cells.shape[0] + 2 * margin_y, cells.shape[1] + 2 * margin_x
            )
            responses = self._bank.correlate(
                cells, window, (root_groups[step] | part_groups[step]).nonzero()[0]
            )
            if active[step].any():
                scores = np.empty((len(self.components), window.height, window.width), np.float32)
                sizes = np.array([cells.shape[:2], part_cells.shape[:2]])
                biases = self._biases[int(level < self._fine_below)]
                _add_up(
                    responses,
                    self._root_terms,
                    best,
                    self._part_terms,
                    active[step],
                    self._limits,
                    sizes,
                    biases,
                    scores,
                )
                yield ScannedLevel(level, scores, cells, part_cells, part_responses)
            part_cells, part_responses = cells, responses
            if part_groups[step].any():
                best = self._transform.best(responses, part_groups[step].nonzero()[0])

    def _groups(self, terms: Array, active: Array) -> Array:
        """``[step, group]``: which of the bank's groups the active components read."""
        reads = np.zeros((len(self.components), self.groups), bool)
        reads[terms[:, 0], terms[:, 1] // LANES] = True
        return active @ reads

    def place(self, scanned: ScannedLevel, positions: Array) -> Array:
        """``(n, P, 2)``: the top-left cell of each part in its grid; 0 past a component's own parts."""
        rows, slots = self.has_part[positions[:, COMPONENT]].nonzero()
        placed = np.zeros((len(positions), self.has_part.shape[1], 2), np.int64)
        if len(rows):
            parts = self._part_starts[positions[rows, COMPONENT]] + slots
            anchors = 2 * positions[rows, ROW:] + self._rests[parts]
            placed[rows, slots] = self._transform.place(scanned.part_responses, parts, anchors) - self.margin
        return placed


def _pieces(root: Array) -> Iterator[tuple[int, int, Array]]:
    """The non-zero pieces of a root, each small enough for the bank, with their offsets."""
    cuts = [np.linspace(0, side, 1 - (-side // SUPPORT)).astype(int).tolist() for side in root.shape[:2]]
    for top, bottom in pairwise(cuts[0]):
        for left, right in pairwise(cuts[1]):
            if (piece := root[top:bottom, left:right]).any():
                yield top, left, piece


@kernel
def _add_up(
    responses: Array,
    root_terms: Array,
    best: Array,
    part_terms: Array,
    active: Array,
    limits: Array,
    sizes: Array,
    biases: Array,
    scores: Array,
) -> None:
    """Each term ``(component, lane, dy, dx)`` adds one shifted lane to one component's scores."""
    count, height, width = scores.shape
    margin_y, margin_x = (height - sizes[0, 0]) // 2, (width - sizes[0, 1]) // 2
    spans = np.zeros((count, 2, 2), np.int64)
    for k in range(count):
        for axis in range(2 * active[k]):
            last = min(sizes[0, axis] + limits[k, 1, axis], (sizes[1, axis] + limits[k, 2, axis]) // 2)
            spans[k, axis, 0], spans[k, axis, 1] = limits[k, 0, axis], last + 1
    for y in range(-margin_y, height - margin_y):
        for k in range(count):
            line = scores[k, y + margin_y]
            for x in range(width):
                line[x] = -np.inf
            if spans[k, 0, 0] <= y < spans[k, 0, 1]:
                for x in range(spans[k, 1, 0] + margin_x, spans[k, 1, 1] + margin_x):
                    line[np.uint64(x)] = biases[k]
        for source, terms in ((responses, root_terms), (best, part_terms)):
            values = source.reshape(-1)
            _, rows, columns, _ = source.shape
            for term in range(len(terms)):
                k, lane, dy, dx = terms[term, 0], terms[term, 1], terms[term, 2], terms[term, 3]
                if spans[k, 0, 0] <= y < spans[k, 0, 1]:
                    first = spans[k, 1, 0]
                    start = (((lane // LANES) * rows + y + dy) * columns + first + dx) * LANES + lane % LANES
                    for x in range(spans[k, 1, 1] - first):
                        scores[k, y + margin_y, np.uint64(first + margin_x + x)] += values[
                            np.uint64(start + x * LANES)
                        ]
