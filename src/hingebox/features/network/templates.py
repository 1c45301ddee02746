"""Network cells behind the interface of `Hog`, for pyramids and templates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from hingebox.boxes import Array
from hingebox.features.hog import GREY_CHANNELS, TRUNCATION
from hingebox.features.network.cells import NetworkCells
from hingebox.features.network.recall import recall
from hingebox.features.resize import resize
from hingebox.memory import aligned
from hingebox.shelf import Shelf

CHANNELS = 63
"""Principal components. The truncation channel lies among them, where it does in HOG."""
CELL_LENGTH = 1.4
"""That of a typical HOG cell, so that one range of C serves both."""


@dataclass(eq=False)
class NetworkFeatures:
    cells: NetworkCells
    colour = False
    origin = 0
    mirror = None
    """No order of the channels stands for a flip: mirrored components must train on flipped images."""

    def __post_init__(self) -> None:
        self._shelf: Shelf | None = None

    @property
    def stride(self) -> int:
        """Pixels of the network's input to a cell. `grids` resizes its picture to that."""
        return self.cells.stride

    @property
    def channels(self) -> int:
        return self.cells.channels + 1

    @property
    def outside(self) -> Array:
        return (np.arange(self.channels) == TRUNCATION).astype(np.float32)

    def remember(self, capacity: int | None) -> None:
        """From now on a picture passes through the network once, while the grids fit in this many bytes.

        ``None`` ends that, as training must before it hands over a model.
        """
        self._shelf = None if capacity is None else Shelf(capacity)

    def grids(self, picture: Array, cell_sizes: Sequence[int]) -> list[Array]:
        """As `Hog.grids`: cell ``j`` covers the picture's pixels from ``j · cell``. A cell may be of any size."""
        grids = []
        for cell in cell_sizes:
            cells = self._cells(picture, cell)
            grid = aligned((*cells.shape[:2], self.channels), spare=8 * self.channels)
            grid[..., :TRUNCATION] = cells[..., :TRUNCATION]
            grid[..., TRUNCATION + 1 :] = cells[..., TRUNCATION:]
            grid[..., TRUNCATION] = 0
            grid *= CELL_LENGTH
            grids.append(grid)
        return grids

    def whole_cells(self, shape: Sequence[int], cell: int) -> tuple[Array, Array]:
        """For a picture of this height and width: that of its cells in its own pixels, and in the network's."""
        counts = (np.array(shape) + cell // 2) // cell
        return counts * cell, counts * self.stride

    def _cells(self, picture: Array, cell: int) -> Array:
        (height, width), enlarged = self.whole_cells(picture.shape[1:], cell)
        covered = picture[:, :height, :width]
        covered = np.pad(
            covered, [(0, 0), (0, height - covered.shape[1]), (0, width - covered.shape[2])], "edge"
        )
        seen = resize(covered, *enlarged)
        run = partial(self.cells.grid, seen)
        return run() if self._shelf is None else recall(self._shelf, seen, run)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self.cells.state()

    @classmethod
    def from_state(cls, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        features = cls(NetworkCells.from_state(values, arrays))
        if features.channels <= GREY_CHANNELS:
            raise ValueError("its network has too few channels")
        return features
