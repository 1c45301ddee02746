"""Finding a network's cells again by their picture, so that training runs it once on each."""

import hashlib
from collections.abc import Callable

import numpy as np

from hingebox.boxes import Array
from hingebox.shelf import Shelf


def digest(picture: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(picture).data).digest() + repr(picture.shape).encode()


def recall(shelf: Shelf, picture: Array, run: Callable[[], Array]) -> Array:
    """In float16 whether or not the shelf has room, so that no result depends on that."""
    key = digest(picture)
    if (cells := shelf.get(key)) is None:
        cells = run().astype(np.float16)
        shelf.offer(key, cells)
    return cells
