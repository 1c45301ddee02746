"""Network cells behind the interface of `Hog`, for pyramids and templates."""

import hashlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hingebox.boxes import Array
from hingebox.features.hog import GREY_CHANNELS, TRUNCATION
from hingebox.features.network.cells import NetworkCells
from hingebox.features.resize import resize
from hingebox.simd import aligned

CHANNELS = 63
"""Principal components. The truncation channel lies among them, where it does in HOG."""
_LENGTH = 1.4
"""That of a typical HOG cell, so that one range of C serves both."""


class _Memory:
    """Grids by a digest of their picture. A pickled copy is empty."""

    def __init__(self) -> None:
        self.room, self.grids, self.lock = 0, dict[bytes, Array](), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Memory, ()


@dataclass(eq=False)
class NetworkFeatures:
    cells: NetworkCells
    colour = False
    origin = 0
    mirror = None
    """No order of the channels stands for a flip: mirrored components must train on flipped images."""

    def __post_init__(self) -> None:
        self._memory = _Memory()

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

    @contextmanager
    def remembering(self, capacity: int) -> Iterator[None]:
        """Within it, a picture passes through the network once, while the grids fit in this many bytes."""
        self._memory.room = capacity
        try:
            yield
        finally:
            self._memory = _Memory()

    def grids(self, picture: Array, cell_sizes: Sequence[int]) -> list[Array]:
        """As `Hog.grids`: cell ``j`` covers the picture's pixels from ``j · cell``. A cell may be of any size."""
        grids = []
        for cell in cell_sizes:
            cells = self._remembered(picture, cell)
            grid = aligned((*cells.shape[:2], self.channels), spare=8 * self.channels)
            grid[..., :TRUNCATION], grid[..., GREY_CHANNELS:] = (
                cells[..., :TRUNCATION],
                cells[..., TRUNCATION:],
            )
            grid[..., TRUNCATION] = 0
            grid *= _LENGTH
            grids.append(grid)
        return grids

    def whole_cells(self, shape: Sequence[int], cell: int) -> tuple[Array, Array]:
        """For a picture of this height and width: that of its cells in its own pixels, and in the network's."""
        counts = (np.array(shape) + cell // 2) // cell
        return counts * cell, counts * self.stride

    def _remembered(self, picture: Array, cell: int) -> Array:
        memory = self._memory
        if not (memory.room or memory.grids):
            return self._cells(picture, cell)
        key = (
            hashlib.sha256(np.ascontiguousarray(picture).data).digest() + repr((picture.shape, cell)).encode()
        )
        if (cells := memory.grids.get(key)) is None:
            # Rounded whether or not it is kept, so that the model does not depend on the room.
            cells = self._cells(picture, cell).astype(np.float16)
            with memory.lock:
                if cells.nbytes < memory.room and key not in memory.grids:
                    memory.room -= cells.nbytes
                    memory.grids[key] = cells
        return cells

    def _cells(self, picture: Array, cell: int) -> Array:
        (height, width), enlarged = self.whole_cells(picture.shape[1:], cell)
        covered = picture[:, :height, :width]
        covered = np.pad(
            covered, [(0, 0), (0, height - covered.shape[1]), (0, width - covered.shape[2])], "edge"
        )
        return self.cells.grid(resize(covered, *enlarged))

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self.cells.state()

    @classmethod
    def from_state(cls, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        features = cls(NetworkCells.from_state(values, arrays))
        if features.channels <= GREY_CHANNELS:
            raise ValueError("its network has too few channels")
        return features
