"""The files under a dataset's folder, and which image a label means.

Paths here are absolute strings: ``Path`` objects would double the time to open a large set.
"""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

from hingebox.data.decoding import IMAGE_SUFFIXES
from hingebox.data.splits import split_in
from hingebox.errors import HingeboxError

_SKIPPED_FOLDERS = {"__MACOSX", "__pycache__", "node_modules", "site-packages", "$RECYCLE.BIN"}
_FEW = 8
_IMAGE_FOLDER = re.compile(r"(jpeg|png)?(images?|imgs?|photos)", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"segmentation|mask|visuali[sz]", re.IGNORECASE)


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def stem_key(name: str) -> str:
    """What the names of an image and of its label file have in common, on any file system."""
    if "/" in name or "\\" in name:
        name = name.rpartition("/")[2].rpartition("\\")[2]
    name = name.strip().lower()
    stem, dot, suffix = name.rpartition(".")
    name = stem if dot + suffix in IMAGE_SUFFIXES else name
    return name if name.isascii() else unicodedata.normalize("NFKC", name)


def walk(folder: str, depth: int = 64, seen: set[str] | None = None) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its visible files, sorted. Links are followed, though not in circles."""
    above = seen or set()
    if (real := os.path.realpath(folder)) in above:
        return
    try:
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if entry.name[0] != "." and entry.name[:2] != "~$"]
    except OSError as error:
        if seen is None:
            raise HingeboxError(f"cannot read {folder}: {error.strerror}") from error
        return
    yield folder, sorted(entry.name for entry in entries if entry.is_file())
    for name in sorted(entry.name for entry in entries if entry.is_dir()):
        if depth and name not in _SKIPPED_FOLDERS:
            yield from walk(os.path.join(folder, name), depth - 1, above | {real})


def images_in(folder: str | os.PathLike[str]) -> list[str]:
    return [
        os.path.join(place, name)
        for place, names in walk(os.fspath(folder))
        for name in names
        if suffix_of(name) in IMAGE_SUFFIXES
    ]


class Tree:
    """The ``images`` by stem, from ``image_root`` if there is one, and the ``others`` under ``root``."""

    def __init__(self, root: str, depth: int, image_root: str | None = None) -> None:
        self.root, self.image_root = root, image_root
        self.images: dict[str, list[str]] = {}
        self.others: list[str] = []
        self.borrowed: list[str] = []  # image folders outside the root that had to be searched
        self._by_folder_name: dict[str, dict[str, list[str]]] = {}
        self._walked: set[str] = set()
        self._image_splits: set[str] = set()
        self._looked_around = self._found_any = False
        self.folder_split = cache(self._folder_split)
        if image_root:
            self._add_images(list(walk(image_root)))
        self.add(root, depth)

    def add(self, folder: str, depth: int = 64) -> None:
        folders = [(place, names) for place, names in walk(folder, depth) if place not in self._walked]
        self._walked.update(place for place, _ in folders)
        for place, names in folders:
            prefix = os.path.join(place, "")
            self.others += [prefix + name for name in names if suffix_of(name) not in IMAGE_SUFFIXES]
        if not self.image_root:
            self._add_images(folders)

    def _add_images(self, folders: list[tuple[str, list[str]]]) -> None:
        for place, names in folders:
            prefix, names = (
                os.path.join(place, ""),
                [name for name in names if suffix_of(name) in IMAGE_SUFFIXES],
            )
            for name in names:
                self.images.setdefault(stem_key(name), []).append(prefix + name)
            if names:
                self._image_splits.add(self.folder_split(place))

    def _folder_split(self, folder: str) -> str:
        """By the nearest folder name that tells. What the user pointed at does not count."""
        parent, name = os.path.split(folder)
        if not name or any(
            top and (top + os.sep).startswith(folder + os.sep)
            for top in (self.root, self.image_root, *self.borrowed)
        ):
            return ""
        return split_in(name) or self.folder_split(parent)

    def shown(self, path: str) -> str:
        return path.removeprefix(os.path.join(self.root, ""))

    def find(self, name: str, label_file: str, split: str = "", link: str = "") -> list[str]:
        """The images that ``name`` most likely means: one, none, or several that cannot be told apart.

        ``link`` is a path to it from the label file's folder, which may be stale.
        """
        key = stem_key(name)
        options = self.images.get(key) or self.images.get(
            key.rpartition(".")[0] if "." in key[-5:] else "", []
        )
        if not (options or self._found_any or self._looked_around or self.image_root):
            self._look_around(label_file)
            return self.find(name, label_file, split, link)
        link = (link or name).replace("\\", "/")
        if not self.image_root and (not options or "/" in link or len(options) > 1):
            linked = os.path.normpath(os.path.join(os.path.dirname(label_file), link))
            # An absolute path may lead to the original of a set that was since copied and changed.
            trusted = stem_key(link) == key and not (options and os.path.isabs(link))
            if linked in options[:_FEW] or (trusted and linked != label_file and os.path.isfile(linked)):
                self._found_any = True
                return [linked]
        if len(options) > _FEW:
            options = self._narrowed(key, options, link, label_file)
        if split and split != "trainval" and split in self._image_splits:
            options = [path for path in options if self.folder_split(os.path.dirname(path)) in (split, "")]
        self._found_any |= bool(options)
        if len(options) < 2:
            return options
        ranks = [self._rank(path, link, label_file, split) for path in options]
        best = max(ranks)
        return [path for path, rank in zip(options, ranks, strict=True) if rank == best]

    def _narrowed(self, key: str, options: list[str], link: str, label_file: str) -> list[str]:
        """Every clip of a video set has a 000001.jpg: keep those under the rarest folder name mentioned."""
        if key not in self._by_folder_name:
            self._by_folder_name[key] = {}
            for path in options:
                for name in set(path.split(os.sep)[:-1]):
                    self._by_folder_name[key].setdefault(name, []).append(path)
        index = self._by_folder_name[key]
        mentioned = link.split("/")[:-1] + label_file.split(os.sep)[:-1]
        return min((index[name] for name in mentioned if name in index), key=len, default=options)

    def _rank(self, path: str, link: str, label_file: str, split: str) -> tuple[int, ...]:
        folder = os.path.dirname(path)
        parts, label_parts = path.lower().split(os.sep), label_file.lower().split(os.sep)
        return (
            bool(split) and self.folder_split(folder) == split,
            shared_parts(parts[::-1], link.lower().split("/")[::-1]),
            not _MASK_FOLDER.search(self.shown(folder)),
            shared_parts(parts[:-1], label_parts[:-1]),
            shared_parts(parts[-2::-1], label_parts[-2::-1]),
            any(map(_IMAGE_FOLDER.fullmatch, parts[-3:-1])),
            -len(parts),
            os.path.basename(path) == link.rpartition("/")[2],
        )

    def _look_around(self, label_file: str) -> None:
        """The user may have pointed at the labels alone, with an images folder a step or two away."""
        self._looked_around = True
        split, above = split_in(os.path.basename(label_file)), self.root
        for _ in range(3):
            below, above = above, os.path.dirname(above)
            for name in os.listdir(above) if os.access(above, os.R_OK) else ():
                folder = os.path.join(above, name)
                named = _IMAGE_FOLDER.fullmatch(name) or (
                    below == self.root and split and name.rstrip("0123456789").lower() == split
                )
                if named and folder != below and os.path.isdir(folder) and os.access(folder, os.R_OK):
                    twin = os.path.join(folder, os.path.basename(self.root))
                    self.borrowed.append(twin if os.path.isdir(twin) else folder)
                    self._add_images(list(walk(self.borrowed[-1], 2)))
            if self.borrowed:
                return


def shared_parts(*paths: Sequence[str]) -> int:
    """How many leading parts are the same in all."""
    differing = (count for count, parts in enumerate(zip(*paths, strict=False)) if len(set(parts)) > 1)
    return next(differing, min(map(len, paths), default=0))
