"""From positions in a pyramid to boxes in the image, and box prediction from the parts."""

import numpy as np

from hingebox.boxes import Array, sides
from hingebox.methods.star.scan import COLUMN, COMPONENT, LEVEL, ROW, Scanner


def window_boxes(scanner: Scanner, positions: Array) -> Array:
    """The reported box at each position, unclipped."""
    corners = positions[:, [COLUMN, ROW, COLUMN, ROW]] + scanner.spec.features.origin
    return (corners + scanner.windows[positions[:, COMPONENT]]) * scanner.spec.cell_size(
        positions[:, [LEVEL]]
    )


def part_boxes(scanner: Scanner, positions: Array, placed: Array) -> Array:
    """``(n, P, 4)``, NaN past a component's own parts."""
    corners = placed[..., ::-1] + scanner.spec.features.origin
    cells = np.concatenate(
        [corners, corners + scanner.part_sizes[positions[:, COMPONENT], None, ::-1]], axis=2
    )
    boxes = cells * scanner.spec.cell_size(positions[:, LEVEL, None, None]) / 2
    boxes[~scanner.has_part[positions[:, COMPONENT]]] = np.nan
    return boxes


def layout_features(windows: Array, visible: Array, parts: Array) -> Array:
    """The input of box prediction: the root's and parts' centres in units of the clipped window, and 1."""
    boxes = np.concatenate([windows[:, None], parts], axis=1)
    offsets = (boxes[..., :2] + boxes[..., 2:] - (visible[:, None, :2] + visible[:, None, 2:])) / 2
    relative = np.nan_to_num(offsets / units(visible)[:, None, :2])
    return np.column_stack([np.ones(len(boxes)), relative.reshape(len(boxes), 2 * boxes.shape[1])])


def units(visible: Array) -> Array:
    """The length in which each edge's shift is measured: from the first pixel to the last."""
    return np.tile(np.maximum(sides(visible) - 1, 1), 2)
