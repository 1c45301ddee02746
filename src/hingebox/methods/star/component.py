"""One star: a root filter and its parts. Pairs of numbers are (y, x), in cells."""

from dataclasses import dataclass, replace

import numpy as np

from hingebox.boxes import Array
from hingebox.features.hog import Hog


@dataclass(frozen=True)
class Component:
    label: int
    """The index of its class."""
    aspect: int
    """Which of its class's templates it is; mirror images and occluded forms share the number."""
    root: Array
    """``(height, width, channels)``."""
    parts: Array
    """``(count, height, width, channels)``, at twice the root's resolution."""
    anchors: Array
    """``(count, 2)``: each part's top-left cell at rest, from the root's."""
    deformation: Array
    """``(count, 4)``: the cost of dx, dy, dx², dy²."""
    bias: float
    fine_bias: float
    """Added below the model's ``fine_below`` level, where cells hold fewer pixels."""
    window: Array
    """The reported box, as x0, y0, x1, y1 in cells from the root's corner. The rest of the root is context."""
    overhang: Array
    """How far the root may leave the grid."""
    part_overhang: Array
    """How far a part at rest may leave its grid."""
    shown: float = 1.0
    """The share of the object that the window holds; less than 1 for an occluded form."""

    @property
    def size(self) -> float:
        """The square root of the window's area."""
        return float(np.sqrt(np.prod(self.window[2:] - self.window[:2])))

    def mirrored(self, features: Hog) -> "Component":
        width = self.root.shape[1]
        x0, y0, x1, y1 = self.window
        return replace(
            self,
            root=features.mirrored(self.root),
            parts=features.mirrored(self.parts),
            anchors=self.anchors * (1, -1) + (0, 2 * width - self.parts.shape[2]),
            deformation=self.deformation * (-1, 1, 1, 1),
            window=np.array([width - x1, y0, width - x0, y1]),
        )
