"""One class's weights: their layout, the components they define, and the feature map ψ that matches."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.features.hog import GREY_CHANNELS, TRUNCATION, Hog
from hingebox.features.pyramid import Features
from hingebox.jit import kernel
from hingebox.methods.star.component import Component
from hingebox.search.filter_bank import SUPPORT
from hingebox.svm.blocks import Block, Layout

_BIAS_REGULARISATION = 0.01
"""The bias is almost free, and needs no special case in the solver."""
MOVE_FEATURE = 1 / 16
"""What a part's move of one cell adds to ψ. No entry then passes 1, so that 8 bits hold them all."""
_DEFORMATION_REGULARISATION = 10.0
COLOUR_WEIGHT = 4
_COUNT_FEATURE = 0.2
"""What each hidden cell adds to its count: about the size of a HOG feature."""
_MASKS = ("left", "right", "bottom")


@dataclass(frozen=True)
class Aspect:
    box: tuple[int, int]
    """The object's height and width in cells."""
    context: int = 0
    """Rings of cells around the object that the root sees too."""
    anchors: Array = field(default_factory=lambda: np.empty((0, 2), int))

    @property
    def shape(self) -> tuple[int, int]:
        return self.box[0] + 2 * self.context, self.box[1] + 2 * self.context


class Variant(NamedTuple):
    aspect: int
    flipped: bool
    hidden: str | None


class Vector(NamedTuple):
    """A ψ that is zero outside one aspect's span of ``w``."""

    offset: int
    values: Array

    def dot(self, weights: Array) -> float:
        return float(weights[self.offset : self.offset + len(self.values)] @ self.values)


@dataclass(frozen=True)
class Template:
    label: int
    features: Features
    aspects: tuple[Aspect, ...]
    mirror: bool = True
    overhang: float = 0.0
    """The share of the object's box that may lie outside the image, along each axis."""
    counts_hidden: bool = False
    """One weight on the number of cells outside the image, instead of a weight for each cell."""
    occlusion: bool = False
    least_stiffness: float = 0.02
    """The floor of the quadratic deformation costs."""

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def variants(self) -> list[Variant]:
        """One for each component."""
        flips, masks = (False, True)[: 1 + self.mirror], (None, *_MASKS * self.occlusion)
        return [Variant(*choice) for choice in product(range(len(self.aspects)), flips, masks)]

    @cached_property
    def layout(self) -> Layout:
        return self.weighted_layout(COLOUR_WEIGHT)

    def weighted_layout(self, colour_weight: float, restraints: Array | None = None) -> Layout:
        """Colour channels are regularised ``colour_weight`` times less than HOG's; 0 switches them off.

        ``restraints`` multiplies the regularisation of each aspect's filters.
        """
        blocks, channels = [], self.features.channels
        coloured = (np.arange(channels) >= GREY_CHANNELS) & self.features.colour
        factors = np.where(coloured, 1 / colour_weight if colour_weight else np.inf, 1)
        for index, aspect in enumerate(self.aspects):
            count, own = len(aspect.anchors), factors * (1 if restraints is None else restraints[index])
            stiffness = (
                np.array([-np.inf, -np.inf, self.least_stiffness, self.least_stiffness]) / MOVE_FEATURE
            )
            blocks += [
                Block(f"root{index}", (*aspect.shape, channels), own),
                Block(f"parts{index}", (count, SUPPORT, SUPPORT, channels), own),
                Block(
                    f"deformation{index}",
                    (count, 4),
                    _DEFORMATION_REGULARISATION * MOVE_FEATURE**2,
                    stiffness,
                ),
                # The bias, the bias on fine levels, and the counts of outside and of occluded cells.
                Block(f"offsets{index}", (4,), (_BIAS_REGULARISATION, 1, 1, 1)),
            ]
        return Layout(blocks)

    def strengths(self, weights: Array) -> Array:
        """The squared norm of each aspect's filters, as the plain layout regularises them."""
        squares = weights**2 * self.layout.spread("regularisation")
        return np.array(
            [squares[self.layout.span(f"root{k}", f"parts{k}")].sum() for k in range(len(self.aspects))]
        )

    def _shown(self, variant: Variant) -> tuple[Array, Array]:
        """Which cells of the unflipped root are seen, and the object's visible box within it."""
        aspect = self.aspects[variant.aspect]
        (height, width), ring = aspect.shape, aspect.context
        x0, x1 = {"left": (width // 2, width), "right": (0, width // 2)}.get(variant.hidden or "", (0, width))
        y1 = height // 2 if variant.hidden == "bottom" else height
        seen = np.zeros((height, width, 1), np.float32)
        seen[:y1, x0:x1] = 1
        return seen, np.array([max(x0, ring), ring, min(x1, width - ring), min(y1, height - ring)])

    def components(self, weights: Array) -> list[Component]:
        blocks, components = self.layout.views(weights.astype(np.float32)), []
        for variant in self.variants:
            index, aspect = variant.aspect, self.aspects[variant.aspect]
            bias, fine_bias, outside, occluded = blocks[f"offsets{index}"].tolist()
            seen, window = self._shown(variant)
            root = blocks[f"root{index}"].copy()
            if self.counts_hidden:
                root[..., TRUNCATION] = outside * _COUNT_FEATURE
            overhang = (np.multiply(aspect.box, self.overhang) + aspect.context).astype(int)
            component = Component(
                label=self.label,
                aspect=index,
                root=root * seen,
                parts=blocks[f"parts{index}"],
                anchors=aspect.anchors,
                deformation=blocks[f"deformation{index}"] * MOVE_FEATURE,
                bias=bias + occluded * _COUNT_FEATURE * float((1 - seen).sum()),
                fine_bias=fine_bias,
                window=window,
                overhang=overhang,
                part_overhang=2 * overhang + 1,
                shown=float(np.prod(window[2:] - window[:2]) / np.prod(aspect.box)),
            )
            if variant.flipped and isinstance(self.features, Hog):
                component = component.mirrored(self.features)
            components.append(component)
        return components

    def vector(
        self, variant: Variant, cells: Array, corner: Array, fine: bool, part_cells: Array, placed: Array
    ) -> Vector:
        """ψ of a root whose top-left cell is ``corner``, with parts at ``placed``; mirroring is folded in."""
        index, aspect, layout = variant.aspect, self.aspects[variant.aspect], self.layout
        span = layout.span(f"root{index}", f"offsets{index}")
        values = np.zeros(span.stop - span.start, np.float32)
        root, parts, deformation, offsets = (
            layout.view(values, f"{name}{index}", span.start)
            for name in ("root", "parts", "deformation", "offsets")
        )
        order, outside = self._channels[variant.flipped], self._outside
        _cut(cells, np.array([corner], np.int64), variant.flipped, order, outside, root[None])
        offsets[:2] = 1, fine
        if variant.hidden:
            seen, _ = self._shown(variant)
            root *= seen
            offsets[3] = (1 - seen).sum() * _COUNT_FEATURE
        if self.counts_hidden:
            offsets[2] = root[..., TRUNCATION].sum() * _COUNT_FEATURE
            root[..., TRUNCATION] = 0
        if len(parts):
            placed = placed[: len(parts)]
            _cut(part_cells, placed, variant.flipped, order, outside, parts)
            moves = placed - 2 * corner - self.features.origin
            if variant.flipped:
                moves[:, 1] = 2 * aspect.shape[1] - SUPPORT - moves[:, 1]
            moves = (moves - aspect.anchors)[:, ::-1]
            deformation[:, :2], deformation[:, 2:] = -moves * MOVE_FEATURE, -(moves**2) * MOVE_FEATURE
        return Vector(span.start, values)

    @cached_property
    def _channels(self) -> tuple[Array, Any]:
        return np.arange(self.features.channels), self.features.mirror

    @cached_property
    def _outside(self) -> Array:
        return self.features.outside


@kernel
def _cut(cells: Array, corners: Array, flipped: bool, order: Array, outside: Array, patches: Array) -> None:
    rows, columns, channels = cells.shape
    count, height, width, _ = patches.shape
    for index in range(count):
        for dy in range(height):
            for dx in range(width):
                y, x = corners[index, 0] + dy, corners[index, 1] + (width - 1 - dx if flipped else dx)
                source = cells[y, x] if 0 <= y < rows and 0 <= x < columns else outside
                for channel in range(channels):
                    patches[index, dy, dx, channel] = source[np.uint64(order[channel])]
