"""One set of label files, paired with its images and read a split at a time."""

import base64
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from hingebox.boxes import Boxes
from hingebox.data.dataset import Dataset
from hingebox.data.decoding import EncodedImage, ImageFile
from hingebox.data.discovery import discover, label_stem
from hingebox.data.formats import syntax
from hingebox.data.formats.record import Context, Record
from hingebox.data.formats.yolo_config import Config
from hingebox.data.images import StackPage, image_size
from hingebox.data.problems import MISSING_IMAGES, UNREADABLE_IMAGES, UNREADABLE_LABELS, Problem
from hingebox.data.splits import ALL, ORDER, choose_split, is_split_word, split_in
from hingebox.data.tree import stem_key
from hingebox.errors import HingeboxError

PathLike = str | os.PathLike[str]


@dataclass(slots=True)
class _Entry:
    record: Record
    file: str
    image: str | EncodedImage | None
    splits: frozenset[str] = frozenset()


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


class LabelSet:
    """``splits`` names those it has, and ``notes`` what was chosen on the user's behalf.

    With ``lenient``, a label file that cannot be read is a problem of the dataset, not an error.
    """

    def __init__(
        self,
        path: PathLike,
        images: PathLike | None = None,
        format: str | None = None,
        page: int | None = None,
        lenient: bool = False,
    ) -> None:
        self.path, self._page, self._lenient = os.fspath(path), page, lenient
        with _without_collection():
            self._found = found = discover(self.path, None if images is None else os.fspath(images), format)
            self._tree, self.format, self.notes, self.files = (
                found.tree,
                found.format,
                found.notes,
                found.files,
            )
            self._config = cache(self._nearest_config)
            self._classes: list[str] = []
            self._problems = found.problems
            self._entries: dict[str, list[_Entry]] = {}
            self._listed: dict[str, set[str]] = {}
            for split, names in found.lists.items():
                for name, file in names:
                    self._listed.setdefault(self._key(name, file), set()).add(split)
            self._file_splits = {file: self._splits_of(file) for file in self.files}
            present = set().union(*self._file_splits.values())
            if not present and not self.format.per_image:
                present = self._split_by_image([entry for file in self.files for entry in self._read(file)])
        self.given_split = next(iter(found.lists), None) if found.named else None  # DATA was its list
        self.splits = [name for name in ORDER if name in present] + sorted(present.difference(ORDER))

    @property
    def inputs(self) -> list[str]:
        """Every file that the labels come from."""
        lists = {file for names in self._found.lists.values() for _, file in names}
        return [*self.files, *lists, *(config.path for config in self._found.configs)]

    def read(self, split: str) -> Dataset:
        return self.read_with_splits(split)[0]

    def read_with_splits(self, split: str | None = None) -> tuple[Dataset, list[frozenset[str]]]:
        """The images of ``split``, or all, and the splits that each is in."""
        split = choose_split(split or self.given_split or ALL, self.splits, False, self.path)
        wanted = {"train", "val"} if split == "trainval" and split not in self.splits else {split}
        with _without_collection():
            files = [
                file
                for file, splits in self._file_splits.items()
                if split == ALL or splits & wanted or (not splits and not self.format.per_image)
            ]
            entries = [entry for file in files for entry in self._read(file)]
            problems: list[Problem] = []
            if self.splits:
                entries = self._without_covered(entries)
                problems += self._unlisted(entries, "kept" if split == ALL else "left out")
            entries = [entry for entry in entries if split == ALL or entry.splits & wanted]
            entries = self._with_images(self._without_repeats(entries), problems)
            entries += self._unlabelled(entries, None if split == ALL else wanted, problems)
            if not entries:
                causes = [f" {problem}" for problem in (self._problems + problems)[:1]]
                raise HingeboxError(
                    f"{self.path} has no labelled images in split {split!r}.{''.join(causes)}"
                )
            return self._dataset(entries, self._problems + problems), [entry.splits for entry in entries]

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
            if own in self._found.lists:  # the list has the last word
                own = ""
        return frozenset([own] if own else [])

    def _split_by_image(self, entries: list[_Entry]) -> set[str]:
        """Splits within one file: from lists, from the file's own word, or from the images' folders."""
        if self._listed:
            for entry in entries:
                entry.splits = frozenset(self._listed.get(self._key(entry.record.name, entry.file), ()))
            return set().union(*(entry.splits for entry in entries))
        names = [split_in(entry.record.split) for entry in entries]
        if not any(names) and not self._found.named:
            folders = (
                os.path.dirname(entry.image) if isinstance(entry.image, str) else "" for entry in entries
            )
            names = [self._tree.folder_split(folder) for folder in folders]
        if len(set(names)) == 1:  # one split is no division
            return set()
        for entry, name in zip(entries, names, strict=True):
            entry.splits = frozenset([name] if name else [])
        return set(names) - {""}

    def _nearest_config(self, folder: str) -> Config:
        def nearness(config: Config) -> tuple[int, bool]:
            home = os.path.dirname(config.path)
            above = (folder + os.sep).startswith(os.path.join(home, ""))
            return len(home) if above else -len(home), config.ultralytics

        configs = sorted((each for each in self._found.configs if each.classes), key=nearness, reverse=True)
        if not configs:
            self.notes[:] = dict.fromkeys([*self.notes, "No data.yaml or classes.txt names the classes."])
            return next(iter(self._found.configs), Config("", []))
        for other in configs[1:]:
            if nearness(other) == nearness(configs[0]) and other.classes != configs[0].classes:
                raise HingeboxError(
                    f"{configs[0].path} and {other.path} name different classes; give one as DATA"
                )
        self._classes += configs[0].classes
        ultralytics = any(each.ultralytics for each in configs)
        return Config(
            configs[0].path, configs[0].classes, ultralytics, any(each.keypoints for each in configs)
        )

    def _read(self, file: str) -> list[_Entry]:
        if file not in self._entries:
            try:
                self._entries[file] = self._parse(file)
            except HingeboxError as error:
                if not self._lenient:
                    raise
                self._entries[file] = []
                detail = str(error).removeprefix(f"{file}: ")
                self._problems.append(Problem(UNREADABLE_LABELS, self._tree.shown(file), detail))
        return self._entries[file]

    def _parse(self, file: str) -> list[_Entry]:
        context = Context(self._tree.shown(file), problems=self._problems)
        split, splits = self._found.file_split(file), self._file_splits[file]
        if self.format.name == "yolo":
            config = self._config(os.path.dirname(file))
            context.classes, context.keypoints = config.classes, config.keypoints
            # Its fractions mean nothing without the image.
            image = self._image(Record("", Boxes()), file, split)
            try:
                context.size = image_size(image) if image else context.size
            except HingeboxError as error:
                self._problems.append(Problem(UNREADABLE_IMAGES, context.file, str(error)))
                return []
        with syntax.at(file):
            records = self.format.read(syntax.read_bytes(file), context)
            entries = [_Entry(record, file, self._image(record, file, split), splits) for record in records]
        if self.format.name != "yolo":
            self._classes += context.classes
        return entries

    def _image(self, record: Record, file: str, split: str) -> str | EncodedImage | None:
        find, embedded, record.embedded = self._tree.find, record.embedded, ""
        options = []
        if self.format.per_image:  # the label file's own name outlives the one written in it
            options = find(label_stem(file), file, split, record.link or record.name)
            record.name = record.name or label_stem(file)
        elif not record.name:
            raise HingeboxError("an image has no name")
        if not options and not embedded:
            options = find(record.name, file, split, record.link)
        if len(options) == 1:
            return options[0]
        if embedded:
            try:
                return EncodedImage(file, base64.b64decode(embedded))
            except ValueError as error:
                raise HingeboxError(f"its image is missing, and 'imageData' is damaged ({error})") from error
        if options:
            both = " and ".join(map(self._tree.shown, options[:2]))
            raise HingeboxError(f"{record.name} could be {both}; name the right folder with --images")
        return None

    def _without_covered(self, entries: list[_Entry]) -> list[_Entry]:
        """Drop what a file of all the labels repeats from the files of the splits."""
        if self.format.per_image or all(entry.splits for entry in entries):
            return entries
        covered = {_identity(entry) for file in self.files for entry in self._read(file) if entry.splits}
        return [entry for entry in entries if entry.splits or _identity(entry) not in covered]

    def _unlisted(self, entries: list[_Entry], fate: str) -> list[Problem]:
        if self._found.named and self._listed:
            return []
        if self.format.per_image:
            names = [self._tree.shown(file) for file, splits in self._file_splits.items() if not splits]
        else:
            names = [entry.record.name for entry in entries if not entry.splits]
        return [Problem(f"images that no split lists, {fate}", name) for name in names]

    def _without_repeats(self, entries: list[_Entry]) -> list[_Entry]:
        """Settle which labels count where two describe one image in one split."""
        kept: dict[object, _Entry] = {}
        for entry in entries:
            key = _identity(entry), entry.splits
            other = kept.setdefault(key, entry)
            if other is entry:
                continue
            first, second = sorted((other, entry), key=self._claim, reverse=True)
            kept[key] = first
            if self._claim(first)[0] > self._claim(second)[0]:  # it only fell back on this image
                second.image = None
                kept[id(second)] = second
            elif first.file == second.file:
                first.record.boxes = Boxes.concatenate([other.record.boxes, entry.record.boxes])
                self._problems.append(Problem("images listed twice, boxes joined", first.record.name))
            elif self._claim(first) > self._claim(second):
                one, two = self._tree.shown(first.file), self._tree.shown(second.file)
                self.notes[:] = dict.fromkeys(
                    [*self.notes, f"Using {one}, not {two}, for the images in both."]
                )
            elif not _same(first.record.boxes, second.record.boxes):
                raise HingeboxError(
                    f"{first.file} and {second.file} label {first.record.name} differently; "
                    "give the file or folder that you mean as DATA"
                )
        return list(kept.values())

    def _claim(self, entry: _Entry) -> tuple[int, bool]:
        """How well an entry's name fits its image, and whether its file has the format's usual name."""
        stem, parts = label_stem(entry.file), str(entry.image).lower().split(os.sep)[::-1]
        if self.format.per_image:
            return stem_key(stem) == stem_key(parts[0]), False
        written = entry.record.name.lower().replace("\\", "/").split("/")[::-1]
        fit = len(os.path.commonprefix([parts, written]))
        whole = fit == len(written) or written[fit] in (".", "..")
        return 2 * whole + bool(fit), is_split_word(stem) or stem.startswith("instances_")

    def _with_images(self, entries: list[_Entry], problems: list[Problem]) -> list[_Entry]:
        lost = [entry for entry in entries if entry.image is None]
        if self._tree.borrowed and len(lost) < len(entries):
            self.notes[:] = dict.fromkeys(
                [*self.notes, f"Taking images from {', '.join(self._tree.borrowed)}."]
            )
        if lost and len(lost) == len(entries):
            advice = "name their folder with --images"
            if self.format.name == "yolo":
                raise HingeboxError(
                    f"found no images for the labels in {self.path}, such as {lost[0].file}; {advice}"
                )
            # The labels alone can still be counted and converted.
            problems.append(Problem("no images found", self.path, f"{lost[0].record.name} is one; {advice}"))
            return entries
        problems += [
            Problem(MISSING_IMAGES, self._tree.shown(entry.file), entry.record.name) for entry in lost
        ]
        return [entry for entry in entries if entry.image is not None]

    def _unlabelled(
        self, entries: list[_Entry], wanted: set[str] | None, problems: list[Problem]
    ) -> list[_Entry]:
        """Report the images that lie among labelled ones without labels; return those that are background."""
        if (self._found.named and not self._listed) or (wanted and not self.format.per_image):
            return []
        taken = {entry.image: entry for entry in entries if isinstance(entry.image, str)}
        folders = {image.rpartition(os.sep)[0]: entry for image, entry in taken.items()}
        stems = {stem_key(label_stem(file)) for file in self.files} if self.format.per_image else set()
        seen = {entry.image for read in self._entries.values() for entry in read}
        backgrounds = []
        for key, images in self._tree.images.items():
            for image in images:
                folder = image.rpartition(os.sep)[0]
                if image in seen or (key in stems and len(images) == 1) or folder not in folders:
                    continue
                if key in stems and any(
                    self._key(label_stem(file), file) == image for file in self._labels_named(key)
                ):
                    continue
                splits = frozenset(self._listed.get(self._key(image, image), ()))
                splits = splits or frozenset([self._tree.folder_split(folder)]).intersection(self.splits)
                if wanted and splits and not splits & wanted:
                    continue
                # Ultralytics' documentation says that an image with no objects needs no label file.
                config = self._config(os.path.dirname(folders[folder].file)) if self._found.configs else None
                if config and config.ultralytics and (splits or not self.splits):
                    backgrounds.append(_Entry(Record(image, Boxes()), image, image, splits))
                    problems.append(
                        Problem("images with no label file, taken as background", self._tree.shown(image))
                    )
                else:
                    problems.append(Problem("images with no labels, left out", self._tree.shown(image)))
        if self.format.per_image:
            problems += [
                Problem("listed images with no labels and no file, left out", self._tree.shown(file), name)
                for split, names in self._found.lists.items()
                if not wanted or split in wanted
                for name, file in names
                if (key := stem_key(name)) not in stems and key not in self._tree.images
            ]
        return backgrounds

    def _labels_named(self, key: str) -> list[str]:
        if not hasattr(self, "_by_stem"):
            self._by_stem: dict[str, list[str]] = {}
            for file in self.files:
                self._by_stem.setdefault(stem_key(label_stem(file)), []).append(file)
        return self._by_stem[key]

    def _dataset(self, entries: list[_Entry], problems: list[Problem]) -> Dataset:
        folder = cache(Path)
        images: list[ImageFile] = []
        names = []
        for entry in entries:
            if isinstance(entry.image, str):
                place, _, name = entry.image.rpartition(os.sep)
                images.append(folder(place + os.sep) / name)
            else:
                written = entry.record.name.replace("\\", "/")
                name = written.rpartition("/")[2]
                images.append(
                    entry.image or folder(self._tree.image_root or os.path.dirname(entry.file)) / written
                )
            names.append(name)
        boxes = [entry.record.boxes for entry in entries]
        used = {label for each in boxes for label in each.label.tolist()}
        return Dataset(
            images if self._page is None else [StackPage(image, self._page) for image in images],
            boxes,
            [*self._classes, *sorted(used)],
            names=names,
            stated_sizes=[entry.record.size for entry in entries],
            problems=problems,
        )


def _identity(entry: _Entry) -> object:
    return entry.image or (os.path.dirname(entry.file), entry.record.name)


def _same(first: Boxes, second: Boxes) -> bool:
    return np.array_equal(first.xyxy, second.xyxy) and np.array_equal(first.label, second.label)
