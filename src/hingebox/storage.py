"""Writing files whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hingebox.errors import HingeboxError


@contextmanager
def _scratch_beside(path: Path, name: str | None = None) -> Iterator[Path]:
    if path.is_dir():
        raise HingeboxError(f"cannot write {path}: it is a folder; give a file name")
    scratch = path.with_name(f".{name or secrets.token_hex(6)}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise HingeboxError(
            f"cannot write {path}: {error.strerror or error}; choose another place"
        ) from error


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now, not after a long job, if ``path`` cannot be written."""
    with _scratch_beside(Path(path)):
        pass


@contextmanager
def replacing(path: str | os.PathLike[str], name: str | None = None) -> Iterator[Path]:
    """Yield a scratch file that takes the place of ``path`` only if the block succeeds.

    Under a fixed ``name``, a scratch file that a kill left behind goes with the next write.
    """
    with _scratch_beside(Path(path), name) as scratch:
        yield scratch
        scratch.replace(path)
