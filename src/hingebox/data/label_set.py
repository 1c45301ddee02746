"""One set of label files, divided into splits and read a split at a time."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import filterfalse
from pathlib import Path

from hingebox.boxes import Boxes
from hingebox.data.dataset import Dataset
from hingebox.data.decoding import ImageFile
from hingebox.data.discovery import discover, label_stem
from hingebox.data.entries import Entry, EntryReader
from hingebox.data.formats.record import Record
from hingebox.data.images import StackPage
from hingebox.data.problems import MISSING_IMAGES, Problem
from hingebox.data.repeats import without_repeats
from hingebox.data.splits import ALL, choose_split, in_order, split_in
from hingebox.data.tree import stem_key
from hingebox.errors import HingeboxError

PathLike = str | os.PathLike[str]


@contextmanager
def _without_collection() -> Iterator[None]:
    """Parsing makes millions of objects and no cycles; collecting among them takes a third of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _without_test_images(entries: list[Entry], problems: list[Problem]) -> list[Entry]:
    """Unless the two splits are simply the same, as in a set made for trying things out."""
    kept = [entry for entry in entries if "test" not in entry.splits]
    kind = "training images that the test split lists too" + ", left out" * bool(kept)
    problems += [Problem(kind, entry.record.name) for entry in entries if "test" in entry.splits]
    return kept or entries


class LabelSet:
    """``splits`` names those it has, and ``notes`` what was chosen on the user's behalf.

    With ``lenient``, a label file that cannot be read is a problem of the dataset, not an error.
    """

    @_without_collection()
    def __init__(
        self,
        path: PathLike,
        images: PathLike | None = None,
        format: str | None = None,
        page: int | None = None,
        lenient: bool = False,
    ) -> None:
        self.path, self._page = os.fspath(path), page
        self._found = found = discover(self.path, None if images is None else os.fspath(images), format)
        self._tree, self.format, self.notes = found.tree, found.format, found.notes
        self._reader = EntryReader(found, lenient)
        self._listed: dict[str, set[str]] = {}
        for split, names in found.lists.items():
            for name, file in names:
                self._listed.setdefault(self._key(name, file), set()).add(split)
        self._files = {file: self._splits_of(file) for file in found.files}
        present = set().union(*self._files.values())
        if not present and self.format.per_image:
            present = self._split_by_file_name()
        elif not present:
            present = self._split_by_image(self._entries(found.files))
        self.splits = in_order(present)
        self.given_split = next(iter(found.lists), None) if found.named else None  # DATA was its list

    @property
    def inputs(self) -> list[str]:
        """Every file that the labels come from."""
        lists = {file for names in self._found.lists.values() for _, file in names}
        return [*self._files, *lists, *(config.path for config in self._found.configs)]

    @_without_collection()
    def read(self, split: str | None = None) -> tuple[Dataset, list[frozenset[str]]]:
        """The images of ``split``, or all, and the splits that each is in."""
        split = choose_split(split or self.given_split or ALL, self.splits, False, self.path)
        wanted = None if split == ALL else {split} if split in self.splits else {"train", "val"}
        entries = self._entries(
            [
                file
                for file, splits in self._files.items()
                if not wanted or splits & wanted or not (splits or self.format.per_image)
            ]
        )
        problems: list[Problem] = []
        if self.splits:
            entries = self._without_covered(entries)
            problems += self._unlisted(entries, "left out" if wanted else "kept")
        entries = [entry for entry in entries if not wanted or entry.splits & wanted]
        if wanted and wanted <= {"train", "trainval"}:
            entries = _without_test_images(entries, problems)
        entries = self._with_images(without_repeats(entries, self._found), problems)
        entries += self._unlabelled(entries, wanted, problems)
        problems = self._found.problems + problems + self._only_listed(wanted)
        if not entries:
            cause = f" ({problems[0].kind}: {problems[0]})" if problems else ""
            raise HingeboxError(f"{self.path} has no labelled images{f' in {split}' * bool(wanted)}{cause}")
        return self._dataset(entries, problems), [entry.splits for entry in entries]

    def _entries(self, files: list[str]) -> list[Entry]:
        return [entry for file in files for entry in self._reader.read(file, self._files[file])]

    def _key(self, name: str, near: str) -> str:
        """One value for every way of naming an image: its stem, or its path where stems recur."""
        key = stem_key(name)
        if len(self._tree.images.get(key, ())) < 2:
            return key
        return [*self._tree.find(name, near, self._tree.folder_split(os.path.dirname(near))), key][0]

    def _splits_of(self, file: str) -> frozenset[str]:
        own = self._found.file_split(file)
        if self.format.per_image:
            stem = label_stem(file)
            if self._listed and (listed := self._listed.get(self._key(stem, file))):
                return frozenset(listed)
            if not own and not self._found.named and (images := self._tree.find(stem, file)):
                own = self._tree.folder_split(os.path.dirname(images[0]))
            if own in self._found.lists and stem_key(stem) in self._tree.images:  # the list has the last word
                own = ""
        return frozenset([own] if own else [])

    def _split_by_file_name(self) -> set[str]:
        """``train_001.xml`` and ``test_001.xml``, but only if all are so named: `train` is a class too."""
        names: dict[str, str] = {}
        for file in self._files:
            if not names.setdefault(file, split_in(label_stem(file))):
                return set()
        if len(set(names.values())) == 1:
            return set()
        self._files = {file: frozenset([name]) for file, name in names.items()}
        return set(names.values())

    def _split_by_image(self, entries: list[Entry]) -> set[str]:
        """Splits within one file: from lists, from the file's own word, or from the images' folders."""
        if self._listed:
            for entry in entries:
                entry.splits = frozenset(self._listed.get(self._key(entry.record.name, entry.file), ()))
            return set().union(*(entry.splits for entry in entries))
        names = [split_in(entry.record.split) for entry in entries]
        if not any(names):
            names = [self._tree.folder_split(str(entry.image).rpartition(os.sep)[0]) for entry in entries]
        if len(set(names)) == 1:  # one split is no division
            return set()
        for entry, name in zip(entries, names, strict=True):
            entry.splits = frozenset([name] if name else [])
        return set(names) - {""}

    def _without_covered(self, entries: list[Entry]) -> list[Entry]:
        """Drop what a file of all the labels repeats from the files of the splits."""
        if self.format.per_image or all(entry.splits for entry in entries):
            return entries
        covered = {entry.identity for entry in self._entries(self._found.files) if entry.splits}
        return [entry for entry in entries if entry.splits or entry.identity not in covered]

    def _unlisted(self, entries: list[Entry], fate: str) -> list[Problem]:
        if self._found.named and self._listed:
            return []
        if self.format.per_image:
            names = [self._tree.shown(file) for file, splits in self._files.items() if not splits]
        else:
            names = [entry.record.name for entry in entries if not entry.splits]
        return [Problem(f"images that no split lists, {fate}", name) for name in names]

    def _with_images(self, entries: list[Entry], problems: list[Problem]) -> list[Entry]:
        lost = [entry for entry in entries if entry.image is None]
        if lost and len(lost) == len(entries):
            advice = f"none is there for {lost[0].record.name}; name their folder with --images"
            if self.format.name == "yolo":
                raise HingeboxError(f"found no images for the labels in {self.path}: {advice}")
            # The labels alone can still be counted and converted.
            problems.append(Problem("no images found", self.path, advice))
            return entries
        if self._tree.borrowed:
            self._found.note(f"Taking images from {', '.join(self._tree.borrowed)}.")
        problems += [Problem(MISSING_IMAGES, self._tree.shown(each.file), each.record.name) for each in lost]
        return [entry for entry in entries if entry.image is not None]

    def _unlabelled(
        self, entries: list[Entry], wanted: set[str] | None, problems: list[Problem]
    ) -> list[Entry]:
        """Report the images that lie among labelled ones without labels; return those that are background."""
        if (self._found.named and not self._listed) or (wanted and not self.format.per_image):
            return []
        folders = {str(each.image).rpartition(os.sep)[0] for each in entries}
        seen = {entry.image for read in self._reader.entries.values() for entry in read}
        if self.format.per_image:  # the files of other splits have not been read
            seen |= {self._key(label_stem(file), file) for file in self._files}
        # Ultralytics' documentation says that an image with no objects needs no label file.
        allowed = any(config.ultralytics for config in self._found.configs)
        by_folder = set(self.splits).difference(self._found.lists)
        backgrounds = []
        for key, images in self._tree.images.items():
            for image in () if key in seen else filterfalse(seen.__contains__, images):
                folder = image.rpartition(os.sep)[0]
                splits = self._listed.get(self._key(image, image), set()).intersection(self.splits)
                if not splits and folder not in folders:
                    continue
                splits = splits or by_folder & {self._tree.folder_split(folder)}
                if wanted and splits and not splits & wanted:
                    continue
                if allowed and (splits or not self.splits):
                    backgrounds.append(Entry(Record(image, Boxes()), image, image, frozenset(splits)))
                    kind = "images with no label file, taken as background"
                else:
                    kind = "images with no labels, left out"
                problems.append(Problem(kind, self._tree.shown(image)))
        return backgrounds

    def _only_listed(self, wanted: set[str] | None) -> list[Problem]:
        if not (self.format.per_image and self._listed):
            return []
        known = {stem_key(label_stem(file)) for file in self._files}.union(self._tree.images)
        return [
            Problem(MISSING_IMAGES, self._tree.shown(file), name)
            for split, names in self._found.lists.items()
            if not wanted or split in wanted
            for name, file in names
            if stem_key(name) not in known
        ]

    def _dataset(self, entries: list[Entry], problems: list[Problem]) -> Dataset:
        folder = cache(Path)
        images: list[ImageFile] = []
        names = []
        for entry in entries:
            if isinstance(entry.image, str):
                place, _, name = entry.image.rpartition(os.sep)
                images.append(folder(place + os.sep) / name)
            else:
                written = entry.record.name.replace("\\", "/")
                name, place = written.rpartition("/")[2], entry.file.rpartition(os.sep)[0] + os.sep
                images.append(entry.image or folder(self._tree.image_root or place) / written)
            names.append(name)
        data = Dataset(
            images if self._page is None else [StackPage(image, self._page) for image in images],
            [entry.record.boxes for entry in entries],
            names=names,
            stated_sizes=[entry.record.size for entry in entries],
            problems=problems,
        )
        data.classes = list(dict.fromkeys([*self._reader.classes, *data.classes]))
        return data
