"""A trained pooled model: a network, its resolution, and the head."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from hingebox.blas import one_blas_thread
from hingebox.boxes import Array, Boxes
from hingebox.errors import HingeboxError
from hingebox.features.network.cells import NetworkCells
from hingebox.features.network.recall import recall
from hingebox.methods.model import SizeRange
from hingebox.methods.pooled.algebra import NUMPY, Algebra, Values
from hingebox.methods.pooled.head import Head
from hingebox.methods.pooled.scale import MOST_ENLARGEMENT, MOST_IMAGE_CELLS, Scale, Window, octaves, windows
from hingebox.methods.pooled.sheet import CHANNELS, Sheet, detail
from hingebox.parallel import Executor
from hingebox.shelf import Shelf


@dataclass(frozen=True, eq=False)
class PooledModel:
    classes: tuple[str, ...]
    size_ranges: tuple[SizeRange, ...]
    features: NetworkCells
    scale: Scale
    head: Head
    int8: bool = False
    """Whether the network may use 8-bit arithmetic. It is not saved."""
    seen: Shelf | None = None
    """While validating: the cells of pictures that have passed through the network already."""

    def quicker(self, fast: bool, levels_per_octave: int | None) -> Self:
        if levels_per_octave is not None:
            raise HingeboxError("a pooled model has no pyramid of scales to set; leave levels per octave out")
        return replace(self, int8=True) if fast else self

    def sweep(
        self, pixels: Array, floors: Array, sizes: Sequence[SizeRange], executor: Executor
    ) -> list[tuple[Boxes, float]]:
        """`search` as one piece."""
        return [(self.search(pixels, floors, sizes, executor), math.inf)]

    def search(self, pixels: Array, floors: Array, sizes: Sequence[SizeRange], executor: Executor) -> Boxes:
        """Windows go one at a time, with every thread in the network, so memory does not grow with the threads."""
        (height, width), found = pixels.shape[:2], []
        with one_blas_thread():
            for window in self.windows(width, height, sizes):
                picture = window.picture(pixels, self.features.stride)
                cells = self._cells(picture, getattr(executor, "count", 1))
                xyxy, labels, scores = self.boxes(NUMPY, picture, cells, window, (width, height), floors)
                found.append(Boxes(xyxy, np.array(self.classes)[labels], scores))
        return Boxes.concatenate(found)

    def windows(self, width: int, height: int, sizes: Sequence[SizeRange]) -> Iterator[Window]:
        usual, extents = self.scale.cell(width, height), self.head.extents
        cells = {usual * 2.0**octave for octave in octaves(extents * usual, sizes, self.size_ranges)}
        least = min(usual, self.features.stride / MOST_ENLARGEMENT)
        greatest = max(usual, math.sqrt(width * height) / 4)
        for cell in sorted({min(max(cell, least), greatest) for cell in cells}):
            yield from windows(width, height, cell, float(extents.max()))

    def boxes(
        self,
        xp: Algebra,
        picture: Values,
        cells: Values,
        window: Window,
        size: tuple[int, int],
        floors: Array,
    ) -> tuple[Values, Values, Values]:
        """One window's boxes in the pixels of an image of that ``size``, their classes' indices, and their scores."""
        sheet = Sheet(xp, cells, detail(xp, picture, *cells.shape[:2]), self.head.maps)
        xyxy, scores = self.head.detect(sheet)
        xyxy = xyxy + window.corner
        centres, core = (xyxy[:, :2] + xyxy[:, 2:]) / 2, window.core
        owned = ((centres >= core[:2]) & (centres <= core[2:])).astype(np.float32).sum(1)[:, None] > 1
        pairs = xp.nonzero((owned & (scores > np.clip(floors, -2, 1e9))).reshape(-1))
        xyxy = (xyxy.take(pairs // len(self.classes), axis=0) * window.cell_sides(*size)).clip(0, size * 2)
        return xyxy, pairs % len(self.classes), scores.reshape(-1).take(pairs, axis=0)

    def _cells(self, picture: Array, threads: int) -> Array:
        def run() -> Array:
            return self.features.grid(picture, threads, self.int8)

        return run() if self.seen is None else recall(self.seen, picture, run).astype(np.float32)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        network, arrays = self.features.state()
        values = {"classes": self.classes, "size_ranges": self.size_ranges, "scale": asdict(self.scale)}
        return {**values, "network": network}, arrays | vars(self.head)

    @classmethod
    def from_state(cls, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        classes, features = (
            tuple(map(str, values["classes"])),
            NetworkCells.from_state(values["network"], arrays),
        )
        sizes = tuple((float(low), float(high)) for low, high in values["size_ranges"])
        scale = Scale(bool(values["scale"]["relative"]), float(values["scale"]["value"]))
        layout = Head.layout(len(classes))
        head = Head(**{name: arrays[name].astype(np.float32) for name in layout})
        if features.channels != CHANNELS or {name: a.shape for name, a in vars(head).items()} != layout:
            raise ValueError("its weights have the wrong shapes")
        if not 0 < len(set(classes)) == len(classes) == len(sizes):
            raise ValueError("it needs one class or more, each with its own name and sizes")
        if not (
            all(0 < low <= high < math.inf for low, high in (*sizes, *head.extents))
            and (head.shapes[:, 2:] > 0).all()
            and abs(head.shapes).max() < 20
            and features.stride / 8 <= scale.value <= (MOST_IMAGE_CELLS if scale.relative else 1e6)
        ):
            raise ValueError("its sizes are out of range")
        return cls(classes, sizes, features, scale, head)
