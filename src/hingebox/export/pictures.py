"""From the file's input to pictures, ``(3, height, width)``, of any size and angle."""

import math

import numpy as np

from hingebox.data.intensity import Intensity
from hingebox.features.rotation import Frame
from hingebox.onnx_graph import Graph, Tensor

_BLOCK = 8


def input_picture(graph: Graph, width: int, height: int, intensity: Intensity) -> Tensor:
    """Bytes, or for a model of deep images the samples as they were stored; see `data.intensity`."""
    image = graph.input("image", np.uint8 if intensity is None else np.float32, (height, width, 3))
    picture = image.astype(np.float32).transpose(2, 0, 1)
    if intensity is None:
        return picture

    def highest_block(values: Tensor) -> Tensor:
        return (-(-values[None]).op("MaxPool", kernel_shape=(2, 2))).op("ReduceMax", keepdims=0)

    ends = -highest_block(-picture), highest_block(picture)
    black, white = (
        ends[0].minimum(ends[1]).minimum(intensity[0]),
        ends[0].maximum(ends[1]).maximum(intensity[1]),
    )
    return ((picture - black) * (255 / (white - black))).clip(0, 255)


def resize(picture: Tensor, height: int, width: int) -> Tensor:
    """Area averaging to shrink and linear interpolation to enlarge, as `features.resize`."""
    if picture.shape[1:] == (height, width):
        return picture
    return _resample_rows(_resample_rows(picture, height).transpose(0, 2, 1), width).transpose(0, 2, 1)


def _resample_rows(picture: Tensor, new_size: int) -> Tensor:
    """One small matrix product for each block of rows.

    Like the kernel's, its sums are fused multiply-adds in order, so the last bits agree. HOG feels them:
    they decide the direction of a level gradient.
    """
    _, size, width = picture.shape
    ratio, blocks = size / new_size, math.ceil(new_size / _BLOCK)
    samples = np.minimum(np.arange(blocks * _BLOCK), new_size - 1).reshape(blocks, _BLOCK, 1)
    starts = samples * ratio if ratio >= 1 else np.clip((samples + 0.5) * ratio - 0.5, 0, size - 1)
    length = max(ratio, 1)
    first = starts[:, :1].astype(int)
    old = first + np.arange(math.ceil((starts + length - first).max()))
    covered = np.minimum(old + 1, starts + length) - np.maximum(old, starts)
    weights = np.where(covered > (1e-3 if ratio > 1 else 0), covered / length, 0)
    rows = weights @ picture.take(np.minimum(old[:, 0], size - 1).astype(np.int32), axis=1)
    rows = rows.reshape(3, -1, width)
    return rows[:, :new_size] if new_size % _BLOCK else rows


def canvas(picture: Tensor, frame: Frame) -> Tensor:
    """`Frame.canvas`. GridSample would round even a right angle's samples, and so turn level gradients."""
    if not frame.angle:
        return picture
    graph, (columns, rows) = picture.graph, frame.canvas_size
    across, down, shift = frame.to_image.T[:, :, None, None]
    last = np.array([frame.width - 1, frame.height - 1])[:, None, None]
    places = graph.constant(across * (np.arange(columns) + 0.5)) + (
        down * (np.arange(rows)[:, None] + 0.5) + shift - 0.5
    )
    places = places.clip(0, last)
    before = places.astype(np.int32)
    after, share = (before + 1).minimum(last), places - before.astype(np.float32)
    pixels = picture.reshape(3, -1).transpose(1, 0)

    def line(y: Tensor) -> Tensor:
        left, right = (pixels.take(y * frame.width + x[0]).transpose(2, 0, 1) for x in (before, after))
        return left + (right - left) * share[0]

    upper, lower = line(before[1]), line(after[1])
    return upper + (lower - upper) * share[1]
