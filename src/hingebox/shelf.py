"""A cache of arrays with a cap in bytes."""

from collections.abc import Hashable
from threading import Lock
from typing import Any

from hingebox.boxes import Array


class Shelf:
    """Keeps what it is offered until it is full: training cycles through its images, so evicting would gain nothing.

    A copy sent to another process is empty, and keeps nothing.
    """

    def __init__(self, capacity: int = 0, known: dict[Any, Array] | None = None) -> None:
        self._free, self._kept, self._lock = capacity, known or {}, Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def get(self, key: Hashable) -> Array | None:
        return self._kept.get(key)

    def offer(self, key: Hashable, array: Array) -> bool:
        """Whether it is kept."""
        with self._lock:
            if array.nbytes <= self._free and key not in self._kept:
                self._kept[key] = array
                self._free -= array.nbytes
            return key in self._kept
