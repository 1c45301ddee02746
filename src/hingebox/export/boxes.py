"""Boxes in a graph, and what a method's graph is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hingebox.boxes import Array
from hingebox.methods.model import SizeRange
from hingebox.onnx_graph import Tensor


@dataclass(frozen=True)
class Request:
    """The arguments of `Model.search`."""

    picture: Tensor
    """``(3, height, width)`` RGB, float32 from 0 to 255."""
    floors: Array
    sizes: Sequence[SizeRange]


@dataclass(frozen=True)
class GraphBoxes:
    """Parallel tensors. Each extra becomes an output of the file."""

    xyxy: Tensor
    label: Tensor
    """The class's index."""
    score: Tensor
    extras: Mapping[str, Tensor] = field(default_factory=dict)

    def take(self, rows: Tensor) -> "GraphBoxes":
        extras = {name: values.take(rows) for name, values in self.extras.items()}
        return GraphBoxes(self.xyxy.take(rows), self.label.take(rows), self.score.take(rows), extras)

    def where(self, kept: Tensor) -> "GraphBoxes":
        return self.take(kept.flatnonzero())

    def above(self, thresholds: Array) -> "GraphBoxes":
        return self.where(self.score > self.score.graph.constant(thresholds).take(self.label))


def sides(xyxy: Tensor) -> Tensor:
    return (xyxy[:, 2:] - xyxy[:, :2]).maximum(0)


def area(xyxy: Tensor) -> Tensor:
    extent = sides(xyxy)
    return extent[:, 0] * extent[:, 1]


def clip(xyxy: Tensor, width: float, height: float) -> Tensor:
    return xyxy.clip(0, (width, height, width, height))
