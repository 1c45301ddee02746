"""The two searches of training: each object's best placement, and the wrong windows that score too well."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hingebox.boxes import Array, area, clip
from hingebox.features.rotation import Frame
from hingebox.methods.model import SizeRange
from hingebox.methods.star.geometry import part_boxes, window_boxes
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.overlaps import PLACEMENT, compare
from hingebox.methods.star.scan import COMPONENT, LEVEL, ROW, ScannedLevel
from hingebox.methods.star.template import Template, Vector
from hingebox.methods.star.view_reader import ViewReader
from hingebox.methods.star.views import NO_SIZES, View

_NOTHING = np.empty(0, np.float32)
_SIZE_SLACK = 1.3
"""A window of IoU 0.6 or more with an object is within this factor of its size."""


class Window(NamedTuple):
    """A scored position with its parts placed, and the grids that its ψ is cut from."""

    position: Array
    placed: Array
    frame: Frame
    grids: ScannedLevel


@dataclass(frozen=True)
class Windows:
    """Parallel arrays about one view's candidate windows."""

    positions: Array
    scores: Array
    overlaps: Array
    boxes: Array
    window: Callable[[int], Window]


def with_weights(blank: StarModel, templates: Sequence[Template], weights: Sequence[Array]) -> StarModel:
    pairs = zip(templates, weights, strict=True)
    return replace(blank, components=tuple(c for template, w in pairs for c in template.components(w)))


class Searcher:
    """Searches views with frozen weights."""

    def __init__(
        self, blank: StarModel, templates: Sequence[Template], weights: Sequence[Array], reader: ViewReader
    ) -> None:
        self._blank, self._templates, self.weights, self.reader = blank, templates, weights, reader
        self.model = model = with_weights(blank, templates, weights)
        self._scanner = model.scanner
        self._variants = [variant for template in templates for variant in template.variants]
        self._roundness = np.array(model.roundness or [0.0] * len(templates))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Searcher, (self._blank, self._templates, self.weights, self.reader)

    def _scan(
        self, view: View, frame: Frame, sizes: Sequence[SizeRange], phases: Container[int] | None = None
    ) -> Iterator[ScannedLevel]:
        model, levels = self.model, self.model.levels(sizes)
        if (levels[:, 0] <= levels[:, 1]).any():
            pyramid = self.reader.pyramid(view, frame, model.halvings(model.levels(view.sizes)))
            for chain in self._scanner.chains(pyramid, levels):
                if phases is None or chain.start % chain.step in phases:
                    yield from self._scanner.scan(pyramid, chain, levels)

    def _object_sizes(self, view: View, label: int) -> SizeRange:
        """The sizes of the windows that can fit this class's targets."""
        targets, template = view.targets(label), self._templates[label]
        if not len(targets):
            return NO_SIZES
        frame, sizes = view.frame(), np.sqrt(targets["sides"].prod(axis=1))
        at_edge = (
            np.minimum(targets["box"][:, :2], (frame.width, frame.height) - targets["box"][:, 2:])
            < 0.05 * targets["sides"]
        ).any(axis=1)
        growth = np.where(at_edge, 1 / (1 - template.overhang), 1) * (1.5 if template.occlusion else 1)
        low, high = self.model.size_ranges[label]
        turned = 2 if self.model.rotations > 1 else 1
        return max(min(sizes.min() / _SIZE_SLACK / turned, high), low), max(
            min((sizes * growth).max() * _SIZE_SLACK, high), low
        )

    def placements(self, view: View, enough: Sequence[float]) -> tuple[Array, dict[tuple[int, int], Window]]:
        """``[object, cap]`` `PLACEMENT` records over all angles, and the window of each that has one."""
        objects, caps = view.objects, np.array(enough, float)
        best, windows = np.zeros((len(objects), len(caps)), PLACEMENT), {}
        sizes = [self._object_sizes(view, label) for label in range(len(self._templates))]
        for angle in self.model.angles:
            # An outline gives an axis, not a direction along it; NaN compares false, so allows every angle.
            wanted = objects["target"] & ~(
                abs((objects["angle"] - angle + 90) % 180 - 90) > 270 / self.model.rotations
            )
            frame = view.frame(angle)
            for scanned in self._scan(view, frame, sizes) if wanted.any() else ():
                _, here = compare(self._scanner, scanned, frame, self._roundness, objects, wanted, caps)
                better = (here["fit"] > best["fit"]) | (
                    (here["fit"] == best["fit"]) & (here["score"] > best["score"])
                )
                best[better] = here[better]
                positions, grids = here["position"][better], scanned.grids_only()
                for place, position, placed in zip(
                    np.argwhere(better).tolist(),
                    positions,
                    self._scanner.place(scanned, positions),
                    strict=True,
                ):
                    windows[place[0], place[1]] = Window(position, placed, frame, grids)
        return best, windows

    def candidates(
        self, view: View, angle: float, phases: Container[int], pick: Callable[[Array, Array], Array]
    ) -> Windows:
        """``pick(scores, overlaps)`` gives the flat indices of the windows worth keeping from a level."""
        frame, objects, scanner = view.frame(angle), view.objects, self._scanner
        levels, columns = (
            {},
            [(np.empty((0, 4), int), np.empty((0, scanner.has_part.shape[1], 2), int), _NOTHING, _NOTHING)],
        )
        for scanned in self._scan(view, frame, view.sizes, phases):
            overlaps, _ = compare(
                scanner, scanned, frame, self._roundness, objects, objects["target"].copy(), np.empty(0)
            )
            if len(picked := pick(scanned.scores, overlaps)):
                component, row, column = np.unravel_index(picked, overlaps.shape)
                positions = np.column_stack(
                    [
                        component,
                        np.full(len(picked), scanned.level),
                        row - scanner.margin[0],
                        column - scanner.margin[1],
                    ]
                )
                columns.append(
                    (
                        positions,
                        scanner.place(scanned, positions),
                        scanned.scores.flat[picked],
                        overlaps.flat[picked],
                    )
                )
                levels[scanned.level] = scanned.grids_only()
        positions, placed, scores, overlaps = (
            np.concatenate(column) for column in zip(*columns, strict=True)
        )
        boxes = frame.image_boxes(
            window_boxes(scanner, positions), self._roundness[scanner.labels[positions[:, COMPONENT]], None]
        )
        boxes = clip(boxes, frame.width, frame.height)
        scores[area(boxes) == 0] = -np.inf
        return Windows(
            positions,
            scores,
            overlaps,
            boxes,
            lambda i: Window(positions[i], placed[i], frame, levels[positions[i, LEVEL]]),
        )

    def vector(self, window: Window) -> Vector:
        position, grids = window.position, window.grids
        template = self._templates[self._scanner.labels[position[COMPONENT]]]
        fine = position[LEVEL] < self.model.fine_below
        return template.vector(
            self._variants[position[COMPONENT]],
            grids.cells,
            position[ROW:],
            fine,
            grids.part_cells,
            window.placed,
        )

    def layout(self, windows: Sequence[Window]) -> tuple[Array, Array]:
        """The root boxes and part boxes of some windows."""
        positions = np.array([window.position for window in windows])
        placed = np.array([window.placed for window in windows])
        return window_boxes(self._scanner, positions), part_boxes(self._scanner, positions, placed)
