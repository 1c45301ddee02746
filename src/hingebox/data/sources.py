"""The images and videos that a user's files, folders and patterns stand for."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from hingebox.data.decoding import IMAGE_SUFFIXES
from hingebox.data.problems import some_of
from hingebox.data.tree import suffix_of, walk
from hingebox.data.video import is_video
from hingebox.errors import warn


def find_sources(sources: Iterable[str], skipping: str | None = None) -> tuple[list[str], dict[str, str]]:
    """The files, each once and in order, and a message for each source that holds none.

    A folder or pattern stands for its images or, if it has none, its videos. ``skipping`` is a folder of
    outputs, which is passed over where it lies within a source.
    """
    files: dict[str, str] = {}
    failures, passed_over = {}, list[str]()
    for source in sources:
        if os.path.isfile(source):
            found = [source]
        else:
            matches = [source] if os.path.isdir(source) else sorted(glob.glob(source, recursive=True))
            found = [file for match in matches for file in _files(match)]
            if skipping:
                outputs = Path(skipping).resolve()
                found = [file for file in found if outputs not in Path(file).resolve().parents] or found
            passed_over += filter(is_video, found)
            found = [file for file in found if not is_video(file)] or found
            if not found:
                cause = "it holds no images or videos" if matches else "there is no such file or folder"
                failures[source] = f"cannot read {source}: {cause}"
        for file in found:
            files.setdefault(os.path.abspath(file), file)
    if videos := [file for file in dict.fromkeys(passed_over) if os.path.abspath(file) not in files]:
        warn(
            f"Videos among images are searched only if named, as by '*.mp4'. Passed over: {some_of(videos, 3)}"
        )
    return list(files.values()), failures


def _files(path: str) -> list[str]:
    inside = (os.path.join(place, name) for place, names in walk(path) for name in names)
    files = inside if os.path.isdir(path) else [path]
    return [file for file in files if suffix_of(file) in IMAGE_SUFFIXES or is_video(file)]
