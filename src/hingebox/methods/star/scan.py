"""Dynamic programming over a pyramid: the score of every component at every root position."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from threading import Lock
from typing import Generic, TypeVar

import numpy as np

from hingebox.boxes import Array
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.memory import aligned
from hingebox.methods.star.component import Component
from hingebox.methods.star.sums import add_terms, room_for_lanes, start_scores
from hingebox.search.distance_transform import DistanceTransform
from hingebox.search.filter_bank import SUPPORT, FilterBank, Plan, lay_out
from hingebox.simd import LANES

COMPONENT, LEVEL, ROW, COLUMN = range(4)
"""The columns of a *position*; the row and column are those of the root's top-left cell."""

_NOTHING = np.empty((0, 0, 0), np.float32)
_MOST_PLANS = 256
_MAKING_A_BANK = Lock()


@dataclass(frozen=True)
class ScannedLevel:
    level: int
    scores: Array
    """``[component, row + margin y, column + margin x]``; −inf where the component may not lie."""
    cells: Array
    part_cells: Array
    moves: tuple[Array, Array]
    """What `Scanner.place` needs."""

    def grids_only(self) -> "ScannedLevel":
        """Without the large arrays that ψ does not need."""
        return ScannedLevel(self.level, _NOTHING, self.cells, self.part_cells, (_NOTHING, _NOTHING))


Planned = TypeVar("Planned")


class Plans(Generic[Planned]):
    """Images often come in one size, and planning each chain anew would be a fifth of a small model's search."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Planned] = {}

    def get(
        self, make: Callable[[range, Array, Array], Planned], chain: range, grids: list[Array], levels: Array
    ) -> Planned:
        """What ``make(chain, the grids' sizes, levels)`` gives."""
        sizes = tuple(cells.shape[:2] for cells in grids)
        if (plan := self._kept.get(key := (chain, sizes, levels.tobytes()))) is None:
            if len(self._kept) > _MOST_PLANS:
                self._kept.clear()
            plan = self._kept[key] = make(chain[: len(sizes)], np.array(sizes), levels)
        return plan


class _Bank:
    """Filters in one bank, first the parts and then the roots cut into pieces, and the sums they go into.

    A *term* ``(component, filter, dy, dx)`` adds one filter's shifted table to one component's scores.
    """

    def __init__(self, scanner: "Scanner") -> None:
        filters = [part for c in scanner.components for part in c.parts]
        part_terms = np.column_stack(
            [scanner.has_part.nonzero()[0], np.arange(len(filters)), scanner.rests // 2]
        )
        root_terms = scanner.piece_terms + np.array([0, len(filters), *scanner.margin])
        self.filters = FilterBank(filters + scanner.pieces, scanner.spec.features.outside)
        inset = scanner.root_sizes - [c.overhang for c in scanner.components]
        last = (inset[scanner.piece_terms[:, 0]] - scanner.piece_terms[:, 2:]).min(axis=0, initial=SUPPORT)
        self.unread = np.maximum(last - 1, 0) * (not filters)
        """No root's piece starts in so many of a grid's last cells."""
        groups = range(self.filters.groups)
        self.roots, self.parts = (
            [t[t[:, 1] // LANES == group] for group in groups] for t in (root_terms, part_terms)
        )
        self.readers = np.zeros((2, len(groups), len(scanner.components)), np.float32)
        """``[(roots, parts), group, component]``: 1 where there is a term."""
        for readers, terms in zip(self.readers, (root_terms, part_terms), strict=True):
            readers[terms[:, 1] // LANES, terms[:, 0]] = 1


class _Work:
    """What scanning a chain takes, as far as the sizes of its grids decide it."""

    def __init__(self, scanner: "Scanner", chain: range, sizes: Array, levels: Array) -> None:
        bank, margin, self.spans = scanner.bank, scanner.margin, scanner.spans(chain, sizes, levels)
        active = _active(chain, levels)
        self.biases = scanner.biases(chain)
        shapes = (sizes + 2 * margin) * active.any(axis=1, keepdims=True)
        self.planes, self.length = lay_out(shapes, shapes * (active.shape[1], 1))
        # [group, grid]; parts lie on the grid before their root's.
        self.for_roots, with_parts = bank.readers @ active.T > 0
        self.for_parts = np.zeros(with_parts.shape, bool)
        self.for_parts[:, :-1] = with_parts[:, 1:]
        self.plan = Plan(sizes, margin, bank.unread, (self.for_roots | self.for_parts).T)
        layout = self.plan.layout
        self.halved, self.halved_length = (
            DistanceTransform.halve(layout) if self.for_parts.any() else (layout, 0)
        )
        self.lanes = room_for_lanes(layout)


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
        self._limits = np.array([self._position_limits(c) for c in components], np.int64).swapaxes(0, 1)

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
        spare = self.margin - np.array([c.part_overhang for c in components])
        unused = np.stack([spare, spare + self.part_sizes - 1], axis=2).repeat(counts, axis=0)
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
        self._bank: _Bank | None = None
        self._plans: Plans[_Work] = Plans()
        self.filter_count = len(self.rests) + len(self.pieces)

    @property
    def bank(self) -> _Bank:
        """Made on first use, since the cascade needs none, and by one thread, since it is large."""
        if self._bank is None:
            with _MAKING_A_BANK:
                self._bank = self._bank or _Bank(self)
        return self._bank

    def biases(self, chain: range) -> Array:
        """``[grid, component]``."""
        return self._biases[[int(level < self._fine_below) for level in chain]]

    def spans(self, chain: range, sizes: Array, levels: Array) -> Array:
        """``[grid, component, axis, (first, stop)]``: where roots may lie in a chain of grids of those sizes."""
        (first, last, last_by_parts), below = self._limits, np.zeros_like(sizes)
        below[1:] = sizes[:-1]
        active = _active(chain, levels)[..., None]
        stop = np.minimum(sizes[:, None] + last, (below[:, None] + last_by_parts) // 2) + 1
        spans = np.empty((*stop.shape, 2), np.int64)
        spans[..., 0], spans[..., 1] = first, np.where(active, stop, first)
        return spans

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
        grids = [cells for _, cells in pyramid.grids(chain)]
        if not grids or not (work := self._plans.get(partial(_Work, self), chain, grids, levels)).length:
            return
        bank, layout, planes = self.bank, work.plan.layout, work.planes
        scores = aligned((work.length,))
        start_scores(work.spans, self.margin, work.biases, planes, scores)
        sums = work.spans, self.margin, planes, scores, aligned((work.lanes,))
        best, moves = self._transform.room(work.halved_length) if work.halved_length else (_NOTHING, _NOTHING)
        for group, responses in bank.filters.correlate(grids, work.plan):
            if len(terms := bank.roots[group]):
                add_terms(responses, layout, work.for_roots[group], 0, terms, *sums)
            if len(terms := bank.parts[group]) and work.halved_length:
                wanted = work.for_parts[group]
                self._transform.apply(responses, layout, group, wanted, work.halved, best, moves)
                add_terms(best, work.halved, wanted, 1, terms, *sums)
        for step, (start, _, height, width) in enumerate(planes.tolist()):
            if height:
                own = scores[start : start + len(self.components) * height * width].reshape(-1, height, width)
                below = grids[step - 1] if step else _NOTHING
                yield ScannedLevel(chain[step], own, grids[step], below, (moves, work.halved[step - 1]))

    def place(self, scanned: ScannedLevel, positions: Array) -> Array:
        """``(n, P, 2)``: the top-left cell of each part in its grid; 0 past a component's own parts."""
        parts = self.part_numbers[positions[:, COMPONENT]]
        placed = np.zeros((*parts.shape, 2), np.int64)
        if parts.size and parts.max() >= 0:
            moves, table = scanned.moves
            corners = np.ascontiguousarray(2 * positions[:, ROW:], np.int64)
            self._transform.place(moves, table, parts, corners, self.rests, self.margin, placed)
        return placed


def _active(chain: range, levels: Array) -> Array:
    """``[grid, component]``: whether the root is tried there."""
    steps = np.array(chain)[:, None]
    return (levels[:, 0] <= steps) & (steps <= levels[:, 1])


def _pieces(root: Array) -> Iterator[tuple[int, int, Array]]:
    """The non-zero pieces of a root, each small enough for the bank, with their offsets."""
    cuts = [np.linspace(0, side, 1 - (-side // SUPPORT)).astype(int).tolist() for side in root.shape[:2]]
    for top, bottom in pairwise(cuts[0]):
        for left, right in pairwise(cuts[1]):
            if (piece := root[top:bottom, left:right]).any():
                yield top, left, piece
