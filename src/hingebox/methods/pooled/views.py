"""Views of the training images. Each passes through the network once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hingebox.boxes import Array, area, clip
from hingebox.data.crops import as_trained
from hingebox.data.dataset import Dataset
from hingebox.features.network.backbone import Backbone
from hingebox.features.network.cells import NetworkCells, cell_layer, layer_cells, sample_cells, tiles
from hingebox.features.network.recall import digest
from hingebox.methods.pooled.algebra import NUMPY
from hingebox.methods.pooled.plan import Look
from hingebox.methods.pooled.scale import Scale, windows
from hingebox.methods.pooled.sheet import Sheet, detail

_MOSTLY_SHOWN = 0.7
_NOT_YET = np.empty(0, np.float16)


@dataclass(frozen=True, eq=False)
class View:
    image: int
    cells: Array
    detail: Array
    xyxy: Array
    labels: Array
    ignored: Array
    """The boxes that are difficult, or that the view cuts."""
    key: bytes
    """The `digest` of its picture."""
    paired: bool = False
    """Spliced by `paired_views`."""

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + self.detail.nbytes

    def sheet(self, maps: Array) -> Sheet:
        return Sheet(NUMPY, self.cells.astype(np.float32), self.detail.astype(np.float32), maps)


@dataclass(frozen=True)
class Request:
    image: int
    data: Dataset
    """That image alone."""
    look: Look


@dataclass(frozen=True, eq=False)
class Camera:
    backbone: Backbone
    scale: Scale
    largest: float

    def pictures(self, request: Request) -> Iterator[tuple[Array, View]]:
        """A picture for each window of the image, with a view that lacks only its cells."""
        (pixels, border), boxes, look = as_trained(request.data, 0), request.data.boxes[0], request.look
        height, width = pixels.shape[:2]
        labels = np.array([request.data.classes.index(name) for name in boxes.label], int)
        stride = cell_layer(self.backbone).stride
        for window in windows(width, height, self.scale.cell(width, height) / look.zoom, self.largest):
            picture = window.picture(pixels, stride)
            rows, columns = len(window.down.whole), len(window.across.whole)
            whole = (boxes.xyxy + border) / window.cell_sides(width, height) - window.corner
            xyxy = clip(whole, columns, rows).astype(np.float32)
            shown = area(xyxy) / area(whole)
            if look.mirrored:
                picture = np.ascontiguousarray(picture[:, :, ::-1])
                xyxy[:, ::2] = columns - xyxy[:, 2::-2]
            if look.gamma != 1:
                gains = np.array(look.gains, np.float32)[:, None, None]
                picture = 255 * np.minimum((picture.clip(0) / 255) ** look.gamma * gains, 1)
            fine, kept = detail(NUMPY, picture, rows, columns).astype(np.float16, order="C"), shown > 0.05
            ignored = boxes.difficult | (shown < _MOSTLY_SHOWN)
            view = View(
                request.image, _NOT_YET, fine, xyxy[kept], labels[kept], ignored[kept], digest(picture)
            )
            yield picture, view

    def views(self, features: NetworkCells, request: Request) -> list[View]:
        return [
            replace(view, cells=features.grid(picture, fast=True).astype(np.float16))
            for picture, view in self.pictures(request)
        ]

    def sample(
        self, count: int, seed: int, item: tuple[int, Request]
    ) -> tuple[Array, list[Array] | None, View]:
        """Cells to learn the projection from and, if the view is one tile, its layers, to project them later."""
        pictures = self.pictures(item[1])
        (picture, view), alone = next(pictures), True
        for other in pictures:
            (picture, view), alone = max((picture, view), other, key=lambda each: len(each[1].xyxy)), False
        pieces = [piece for band in tiles(self.backbone, picture) for piece in band]
        down, across, piece = pieces[len(pieces) // 2]
        layers, boxes = layer_cells(self.backbone, piece, fast=True), view.xyxy
        boxes = boxes - [across.whole.start, down.whole.start] * 2
        cells = sample_cells(
            self.backbone, layers, (len(down.whole), len(across.whole)), boxes, count, [seed, item[0]]
        )
        return cells, layers if alone and len(pieces) == 1 else None, view
