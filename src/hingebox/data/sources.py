"""The image files that a user's files, folders and patterns stand for."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from hingebox.data.decoding import IMAGE_SUFFIXES
from hingebox.data.tree import images_in, suffix_of


def find_images(sources: Iterable[str], skipping: str | None = None) -> tuple[list[str], list[str]]:
    """The files, each once and in order, and a message for each source that holds none.

    ``skipping`` is a folder of outputs, which is passed over where it lies within a source.
    """
    files: dict[str, str] = {}
    failures = []
    for source in sources:
        if os.path.isfile(source):
            found = [source]
        else:
            matches = [source] if os.path.isdir(source) else sorted(glob.glob(source, recursive=True))
            found = [file for match in matches for file in _images(match)]
            if skipping:
                outputs = Path(skipping).resolve()
                found = [file for file in found if outputs not in Path(file).resolve().parents] or found
            if not found:
                cause = "it holds no images" if matches else "there is no such file or folder"
                failures.append(f"cannot read {source}: {cause}")
        for file in found:
            files.setdefault(os.path.abspath(file), file)
    return list(files.values()), failures


def _images(path: str) -> list[str]:
    if os.path.isdir(path):
        return images_in(path)
    return [path] if suffix_of(path) in IMAGE_SUFFIXES else []
