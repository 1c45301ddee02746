"""Arrays for kernels. Fresh pages must be cleared by the system, which can take a fifth of a scan."""

import ctypes
import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any

import numpy as np

_LINE = 64
_LARGE = 4 << 20
_MOST_OVERSIZE = 4
_taking = Lock()
_free: ContextVar[list[np.ndarray] | None] = ContextVar("free", default=None)

# Once it has freed a block this large, glibc reuses smaller ones instead of returning them to the system.
np.empty(31 << 20, np.uint8)


def aligned(shape: tuple[int, ...], kind: Any = np.float32, spare: int = 64) -> np.ndarray:
    """An empty array that starts on a cache line, with ``spare`` elements after it for vectors to overrun."""
    size = (math.prod(shape) + spare) * np.dtype(kind).itemsize + _LINE
    block = np.empty(size, np.uint8) if size < _LARGE or (free := _free.get()) is None else _lend(free, size)
    return np.ndarray(shape, kind, block, -ctypes.addressof(ctypes.c_char.from_buffer(block.data)) % _LINE)


@contextmanager
def recycling() -> Iterator[None]:
    """Until the end, large `aligned` arrays, here and in maps begun here, take the memory of those gone."""
    token = _free.set([])
    try:
        yield
    finally:
        _free.reset(token)


def _lend(free: list[np.ndarray], size: int) -> np.ndarray:
    with _taking:
        fits = [
            (len(block), at) for at, block in enumerate(free) if size <= len(block) <= _MOST_OVERSIZE * size
        ]
        block = free.pop(min(fits)[1]) if fits else np.empty(size, np.uint8)
    # Views of views lead back only as far as this loan, since its own base is no array.
    loan = np.frombuffer(block.data, np.uint8)
    weakref.finalize(loan, free.append, block)
    return loan
