"""A pool of vectors in a temporary file, for when the support vectors alone outgrow the memory allowed."""

import mmap
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.svm.blocks import Array

_BLOCK = 1 << 20


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HingeboxError(
            f"the training examples fit neither the memory allowed nor the temporary folder ({error}); "
            "allow more memory, or point TMPDIR at a larger disk"
        ) from error


class Bulky:
    """What may spill. A checkpoint writes and reads these one at a time, so that they are never all in memory.

    Each is pickled alone, so what it shares with other objects comes back as a copy, and must not change.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class Spill:
    def __init__(self, entries: Array) -> None:
        self._dtype, self._size = entries.dtype, 0
        with _writing():
            self._file = tempfile.TemporaryFile(prefix="hingebox-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._append(entries.view(np.uint8))

    def grow(self, size: int) -> None:
        # Real zeros, since a full disk under a sparse file would kill the process instead of raising.
        while self._size < size:
            self._append(np.zeros(_BLOCK, np.uint8))

    def pool(self) -> Array:
        """A new mapping, which takes no memory until it is read."""
        return np.frombuffer(mmap.mmap(self._file.fileno(), self._size), self._dtype)

    def _append(self, content: Array) -> None:
        with _writing():
            self._file.seek(self._size)  # on Windows, mapping a file rewinds it
            self._size += self._file.write(content.data)
            self._file.flush()
