"""`StarModel.search` in a graph: every level at every angle, then the boxes."""

from collections.abc import Iterator

import numpy as np

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.export.boxes import GraphBoxes, Request, area, clip, sides
from hingebox.export.pictures import canvas
from hingebox.export.pyramid import GraphPyramid
from hingebox.export.star_scan import GraphScanner, Hits
from hingebox.features.rotation import Frame
from hingebox.methods.star.model import StarModel
from hingebox.onnx_graph import Tensor

_MOST_BYTES = 8 << 30
"""At run time. The graph does not tile."""


def search(model: StarModel, request: Request) -> GraphBoxes:
    graph, (_, height, width) = request.picture.graph, request.picture.shape
    scanner, levels = GraphScanner(graph, model, request.floors), model.levels(request.sizes)
    finest = model.spec.cell_size(levels[:, 0].min()) / (2 if scanner.has_part.any() else 1)
    if width * height > (most := _MOST_BYTES / scanner.bytes_per_cell * finest**2):
        raise HingeboxError(
            f"{width}x{height} is too large for one graph, which holds up to {most / 1e6:.1f} "
            "million pixels with this model; export for a smaller size and tile the image, or raise min_size"
        )
    halvings = min(model.halvings(levels), model.halvings(model.levels(model.size_ranges)))
    frames = [Frame(width, height, angle) for angle in model.angles]
    scanned = [
        (frame, level, hits)
        for frame in frames
        for level, hits in _scan(
            model, scanner, GraphPyramid(canvas(request.picture, frame), model.spec, halvings), levels
        )
    ]
    if not scanned:
        raise HingeboxError(
            f"this model can find nothing in {width}x{height} pixels; export for a larger size"
        )
    hits = Hits(
        *(graph.concatenate(column) for column in zip(*(each for _, _, each in scanned), strict=True))
    )
    sources = graph.concatenate([each.component * 0 + index for index, (_, _, each) in enumerate(scanned)])
    cell_sizes = np.array([model.spec.cell_size(level) for _, level, _ in scanned])
    turns = graph.constant([frames.index(frame) for frame, _, _ in scanned]).take(sources)
    return _boxes(model, scanner, hits, graph.constant(cell_sizes).take(sources), frames, turns)


def _scan(
    model: StarModel, scanner: GraphScanner, pyramid: GraphPyramid, levels: Array
) -> Iterator[tuple[int, Hits]]:
    for level in range(levels[:, 0].min(), min(levels[:, 1].max(), pyramid.last_level) + 1):
        active = np.flatnonzero((levels[:, 0] <= level) & (level <= levels[:, 1]))
        if len(active) and (cells := pyramid.grid(level)) is not None:
            finer = level - model.spec.levels_per_octave
            part_cells = pyramid.grid(finer) if scanner.has_part[active].any() else None
            if (hits := scanner.hits(level, active, cells, part_cells)) is not None:
                yield level, hits


def _boxes(
    model: StarModel, scanner: GraphScanner, hits: Hits, cell_size: Tensor, frames: list[Frame], turns: Tensor
) -> GraphBoxes:
    """`methods.star.geometry`. ``turns`` holds the index of each hit's frame."""
    graph, components, width, height = cell_size.graph, model.components, frames[0].width, frames[0].height

    def own(values: Array) -> Tensor:
        return graph.constant(values).take(hits.component)

    # The root and then each part, in its own cells: the centre from the top-left cell, and the cell's size.
    slots = scanner.has_part.shape[1] * scanner.places_parts
    windows = np.array([c.window for c in components], float)
    middles = np.array([[(0, 0), *[c.parts.shape[2:0:-1]] * slots] for c in components]) / 2
    middles[:, 0] = (windows[:, :2] + windows[:, 2:]) / 2
    scales = cell_size[:, None, None] * np.array([1, *[0.5] * slots])[:, None]
    corners = hits.corners.take([1, 0], axis=2).astype(np.float32)
    centres = (corners + own(middles + model.spec.features.origin)) * scales
    extents = windows[:, 2:] - windows[:, :2]
    if len(frames) == 1:
        halves, least_inside, extras = own(extents / 2), graph.constant(0.0), {}
    else:
        to_image = graph.constant([frame.to_image.T for frame in frames]).take(turns)
        centres = centres[:, :, :1] * to_image[:, :1] + centres[:, :, 1:] * to_image[:, 1:2] + to_image[:, 2:]
        roundness = np.array(model.roundness)[scanner.labels, None]
        turned = np.concatenate([frame.extents(extents, roundness) for frame in frames])
        halves = graph.constant(turned / 2).take(turns * len(components) + hits.component)
        # The corners of a turned canvas lie outside the image.
        least_inside = graph.constant([0.5 * bool(frame.angle) for frame in frames]).take(turns)
        extras = {"angles": graph.constant(model.angles).take(turns)}
    halves *= cell_size[:, None]
    window = graph.concatenate([centres[:, 0] - halves, centres[:, 0] + halves], axis=1)
    xyxy = inside = clip(window, width, height)
    if model.box_prediction is not None:
        units = (sides(inside) - 1).maximum(1)
        offsets = (centres - (inside[:, None, :2] + inside[:, None, 2:]) / 2) / units[:, None]
        weights = model.box_prediction[:, 1:].reshape(len(components), 1 + slots, 2, 4).copy()
        weights[:, 1:][~scanner.has_part] = 0
        shifts = (offsets[:, :, :, None] * own(weights)).sum(2).sum(1) + own(model.box_prediction[:, 0])
        xyxy = clip(inside + shifts * units.take([0, 1, 0, 1], axis=1), width, height)
    found = GraphBoxes(xyxy, own(scanner.labels), hits.score, extras)
    return found.where((area(inside) > least_inside * area(window)) & (area(xyxy) > 0))
