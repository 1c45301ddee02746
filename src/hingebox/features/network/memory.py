"""Remembering a network's cells by their picture, so that training runs it once on each."""

import hashlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from hingebox.boxes import Array


def digest(picture: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(picture).data).digest() + repr(picture.shape).encode()


class Memory:
    """It takes grids until ``room`` bytes are used. A pickled copy starts empty, with no room."""

    def __init__(self, room: int = 0, known: dict[bytes, Array] | None = None) -> None:
        self._room, self._grids, self._lock = room, known or {}, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memory, ()

    def recall(self, picture: Array, run: Callable[[], Array]) -> Array:
        """In float16 whether or not it is kept, so that no result depends on the room."""
        key = digest(picture)
        if (cells := self._grids.get(key)) is None:
            cells = run().astype(np.float16)
            with self._lock:
                if cells.nbytes <= self._room and key not in self._grids:
                    self._room -= cells.nbytes
                    self._grids[key] = cells
        return cells
