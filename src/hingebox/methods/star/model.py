"""A mixture of star models for each class, all scanned on one pyramid."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from hingebox.boxes import Array, Boxes, area, clip
from hingebox.features.hog import Hog
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.features.pyramid_window import Canvas, PyramidWindow
from hingebox.features.rotation import Frame
from hingebox.jit import kernel
from hingebox.memory import recycling
from hingebox.methods.model import SizeRange
from hingebox.methods.star.cascade import Cascade
from hingebox.methods.star.component import Component
from hingebox.methods.star.geometry import layout_features, part_boxes, units, window_boxes
from hingebox.methods.star.pruning import learn_pruning
from hingebox.methods.star.scan import COMPONENT, LEVEL, ROW, Scanner
from hingebox.methods.star.state import check_density, decode, encode
from hingebox.methods.star.tiling import Piece, pieces, reach, tiles_at_once
from hingebox.parallel import SERIAL, Executor, Threads
from hingebox.search.suppression import best_of

MOST_ENLARGING_OCTAVES = 3
"""No size range makes a cell narrower than one pixel."""
_MOST_PIXELS_AT_ONCE = 16 << 20
"""A larger image is resized in strips, even if its cells are few."""


@dataclass(frozen=True, eq=False)
class StarModel:
    classes: tuple[str, ...]
    size_ranges: tuple[SizeRange, ...]
    components: tuple[Component, ...]
    """Those of a class are adjacent."""
    spec: PyramidSpec
    displacement: int | None = 4
    """How many of its cells a part may move along each axis; ``None`` is unbounded."""
    fine_below: int = 0
    box_prediction: Array | None = None
    """``[component, input, edge]``; see `layout_features`."""
    rotations: int = 1
    """How many angles, evenly spaced, each template is tried at."""
    roundness: tuple[float, ...] = ()
    """With rotations, each class's outline, from rectangle (0) to ellipse (1); it sizes a turned object's box."""
    pruning: Array | None = None
    """The cascade's thresholds, if they were learned from real images; see `Cascade`."""
    cascaded: bool = False
    """Whether to search with the cascade. `quicker` sets it, and it is not saved."""
    most_hits: Array | None = None
    """How many of each class's best positions a piece of an image gives. Only validation sets it."""

    @property
    def angles(self) -> list[float]:
        return [(360 * step / self.rotations + 180) % 360 - 180 for step in range(self.rotations)]

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self.components, self.spec, self.displacement, self.fine_below)

    def __getstate__(self) -> dict[str, Any]:
        # What is cached is laid out for this processor's vectors.
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def has_cascade(self) -> bool:
        """It saves work on parts, and needs the bounded features and moves that bytes and a window can hold."""
        parts = any(len(component.parts) for component in self.components)
        return parts and self.displacement is not None and isinstance(self.spec.features, Hog)

    @cached_property
    def cascade(self) -> Cascade:
        return Cascade(self.scanner, self.displacement or 0)

    @cached_property
    def _pruning(self) -> Array:
        return learn_pruning(self.cascade, []) if self.pruning is None else self.pruning

    def with_pruning(self, images: Iterable[Array]) -> "StarModel":
        """With the cascade's thresholds learned from these images, at the finest scale that is searched."""
        cell = self.spec.cell_size(np.median(self.levels(self.size_ranges)[:, 0]))
        return replace(self, pruning=learn_pruning(self.cascade, images, float(cell)))

    def quicker(self, cascaded: bool, levels_per_octave: int | None) -> "StarModel":
        """The same templates, searched with the cascade or on a pyramid of another density."""
        own = self.spec.levels_per_octave
        key = cascaded and self.has_cascade, own if levels_per_octave is None else levels_per_octave
        check_density(key[1])
        if key == (self.cascaded, own):
            return self
        if key not in self._quicker:
            self._quicker[key] = replace(
                self,
                spec=replace(self.spec, levels_per_octave=key[1]),
                fine_below=-(-self.fine_below * key[1] // own),
                cascaded=key[0],
            )
        return self._quicker[key]

    @cached_property
    def _quicker(self) -> dict[tuple[bool, int], "StarModel"]:
        return {}

    def levels(self, sizes: Sequence[SizeRange]) -> Array:
        """``[component, (first, last)]``: the root levels that cover each class's sizes."""
        finest, by_class = -MOST_ENLARGING_OCTAVES * self.spec.levels_per_octave, []
        for (least, greatest), cells in zip(sizes, self._cells_across, strict=True):
            first = self.spec.level_of(min(max(least, 1e-3), 1e9) / max(cells, default=1))
            last = self.spec.level_of(min(max(greatest, 1e-3), 1e9) / min(cells, default=1))
            by_class.append((max(round(first), finest), math.ceil(last)))
        return np.array(by_class)[self.scanner.labels]

    @cached_property
    def _cells_across(self) -> list[list[float]]:
        return [
            [c.size for c in self.components if c.label == k and c.shown == 1]
            for k in range(len(self.classes))
        ]

    def halvings(self, levels: Array) -> int:
        """How often an image can be halved before the finest root level loses detail."""
        if not isinstance(self.spec.features, Hog):
            return 0  # a network's levels each come straight from the image
        return max(int(levels[:, 0].min()) // self.spec.levels_per_octave, 0)

    def search(self, pixels: Array, floors: Array, sizes: Sequence[SizeRange], executor: Executor) -> Boxes:
        return Boxes.concatenate([found for found, _ in self.sweep(pixels, floors, sizes, executor)])

    def sweep(
        self, pixels: Array, floors: Array, sizes: Sequence[SizeRange], executor: Executor
    ) -> Iterator[tuple[Boxes, float]]:
        """`search` in pieces from the top down, each with a row that no later piece's boxes reach above."""
        floors, levels, margins = np.asarray(floors, float), self.levels(sizes), self._reach
        if self.rotations > 1:  # a turned strip may read any of the pixels
            pixels = np.ascontiguousarray(pixels)
        frames = [Frame(pixels.shape[1], pixels.shape[0], angle) for angle in self.angles]
        threads = executor.count if isinstance(executor, Threads) else 1
        work = sorted(
            (piece for frame in frames for piece in pieces(self.scanner, frame, levels, margins, threads)),
            key=lambda piece: piece.top,
        )
        # Narrowing the sizes must not change the pyramid, and with it the scores.
        halvings = min(self.halvings(levels), self.halvings(self.levels(self.size_ranges)))
        large = pixels.shape[0] * pixels.shape[1] > _MOST_PIXELS_AT_ONCE or len(work) > len(frames)

        def search_piece(piece: Piece, executor: Executor = SERIAL) -> Boxes:
            if not large:
                pyramid = Pyramid(piece.frame.canvas(np.asarray(pixels)), self.spec, halvings)
                return self._boxes(piece.frame, *self._hits(pyramid, piece.levels, floors, executor))
            window = PyramidWindow(Canvas(pixels, piece.frame), self.spec, halvings, piece.core, margins)
            positions, scores, placed = self._hits(window, piece.levels, floors, executor)
            corners = window.covered(positions[:, LEVEL])[..., 0, :].astype(int)
            positions[:, ROW:] += corners
            placed += 2 * corners[..., None, :]
            owned, at = window.owned(positions[:, LEVEL]), positions[:, ROW:]
            rows = ((owned[..., 0, :] <= at) & (at < owned[..., 1, :])).all(axis=1)
            return self._boxes(piece.frame, positions[rows], scores[rows], placed[rows])

        if large and isinstance(executor, Threads):
            executor = Threads(min(executor.count, tiles_at_once(self.scanner)))
        found = [search_piece(work[0], executor)] if len(work) == 1 else executor.map(search_piece, work)
        yield from zip(found, [*(piece.top for piece in work[1:]), math.inf], strict=False)

    @cached_property
    def _reach(self) -> Array:
        return reach(self.scanner, self.displacement)

    @recycling()
    def _hits(self, pyramid: Pyramid, levels: Array, floors: Array, executor: Executor) -> list[Array]:
        """Positions above their floor, their scores, and where their parts went."""
        scanner = self.scanner

        def search_chain(chain: range) -> list[tuple[Array, Array, Array]]:
            hits = []
            for scanned in scanner.scan(pyramid, chain, levels):
                positions, scores = _best_components(
                    scanned.scores, scanner.labels, floors, scanned.level, scanner.margin
                )
                if len(scores):
                    hits.append((positions, scores, scanner.place(scanned, positions)))
            return hits

        hits = [(np.empty((0, 4), int), np.empty(0), np.empty((0, scanner.has_part.shape[1], 2), int))]
        if self.cascaded:
            hits += self.cascade.hits(pyramid, levels, self._pruning, floors, executor)
        else:
            hits += [
                hit for chain in executor.map(search_chain, scanner.chains(pyramid, levels)) for hit in chain
            ]
        columns = [np.concatenate(column) for column in zip(*hits, strict=True)]
        if self.most_hits is None:
            return columns
        labels = scanner.labels[columns[0][:, COMPONENT]]
        best = [
            best_of(np.flatnonzero(labels == k), columns[1], most) for k, most in enumerate(self.most_hits)
        ]
        return [column[np.sort(np.concatenate(best))] for column in columns]

    def _boxes(self, frame: Frame, positions: Array, scores: Array, placed: Array) -> Boxes:
        scanner, component = self.scanner, positions[:, COMPONENT]
        labels = scanner.labels[component]
        roundness = np.array(self.roundness)[labels, None] if self.roundness else 0.0
        windows = frame.image_boxes(window_boxes(scanner, positions), roundness)
        parts = frame.image_boxes(part_boxes(scanner, positions, placed), 1.0)
        xyxy = inside = clip(windows, frame.width, frame.height)
        if self.box_prediction is not None:
            shifts = np.einsum(
                "ni,nie->ne", layout_features(windows, inside, parts), self.box_prediction[component]
            )
            xyxy = clip(inside + shifts * units(inside), frame.width, frame.height)
        shown, aspect = np.array([(c.shown, c.aspect) for c in self.components])[component].T
        in_frame = area(inside) / area(windows)
        extras = {
            "component": component - np.searchsorted(scanner.labels, labels),
            "aspect": aspect.astype(int),
            "visible": shown * in_frame,
        }
        if self.rotations > 1:
            extras["angle"] = np.full(len(scores), frame.angle)
        found = Boxes(xyxy, np.array(self.classes)[labels], scores, parts=parts, extras=extras)
        # The corners of a turned canvas lie outside the image.
        return found[(in_frame > (0.5 if frame.angle else 0)) & (area(xyxy) > 0)]

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return encode(self.__getstate__())

    @classmethod
    def from_state(cls, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> "StarModel":
        return cls(**decode(values, arrays))


@kernel
def _best_components(
    scores: Array, labels: Array, floors: Array, level: int, margin: Array
) -> tuple[Array, Array]:
    """Each place where a class beats its floor, with that class's best component there."""
    count, height, width = scores.shape
    values, size = scores.reshape(-1), height * width
    above = np.zeros(count, np.int64)
    for k in range(count):
        # Rounding the floor down only makes room for more.
        floor, total = np.float32(floors[labels[k]] - 1e-6 * abs(floors[labels[k]])), np.int32(0)
        for index in range(size):
            total = np.int32(total + (values[np.uint64(k * size + index)] > floor))
        above[k] = total
    room = 0
    for k in range(count):
        room += above[k]
    positions, found = np.empty((room, 4), np.int64), np.empty(room)
    hits = first = 0
    while first < count:
        stop, any_above = first, 0
        while stop < count and labels[stop] == labels[first]:
            stop, any_above = stop + 1, any_above | above[stop]
        for index in range(size if any_above else 0):
            best, winner = floors[labels[first]], -1
            for k in range(first, stop):
                if values[np.uint64(k * size + index)] > best:
                    best, winner = values[np.uint64(k * size + index)], k
            if winner >= 0:
                positions[hits, 0], positions[hits, 1], found[hits] = winner, level, best
                positions[hits, 2], positions[hits, 3] = index // width - margin[0], index % width - margin[1]
                hits += 1
        first = stop
    return positions[:hits], found[:hits]
