"""Label files to entries: each image's record, paired with the image."""

import base64
import os
from dataclasses import dataclass
from functools import cache

from hingebox.boxes import Boxes
from hingebox.data.decoding import EncodedImage
from hingebox.data.discovery import Found, label_stem
from hingebox.data.formats import syntax
from hingebox.data.formats.record import Context, Record
from hingebox.data.formats.yolo_config import Config
from hingebox.data.images import image_size
from hingebox.data.problems import UNREADABLE_IMAGES, UNREADABLE_LABELS, Problem
from hingebox.errors import HingeboxError


@dataclass(slots=True)
class Entry:
    record: Record
    file: str
    image: str | EncodedImage | None
    splits: frozenset[str] = frozenset()

    @property
    def identity(self) -> object:
        return self.image or (self.file.rpartition(os.sep)[0], self.record.name)


class EntryReader:
    """Reads each file once. With ``lenient``, one that cannot be read is a problem, not an error."""

    def __init__(self, found: Found, lenient: bool) -> None:
        self._found, self._tree, self._lenient = found, found.tree, lenient
        self.entries: dict[str, list[Entry]] = {}
        self.classes: list[str] = []  # as the files declare them
        self._config = cache(self._nearest_config)

    def read(self, file: str, splits: frozenset[str]) -> list[Entry]:
        if file not in self.entries:
            try:
                self.entries[file] = self._parse(file, splits)
            except HingeboxError as error:
                if not self._lenient:
                    raise
                self.entries[file] = []
                detail = str(error).removeprefix(f"{file}: ")
                self._found.problems.append(Problem(UNREADABLE_LABELS, self._tree.shown(file), detail))
        return self.entries[file]

    def _parse(self, file: str, splits: frozenset[str]) -> list[Entry]:
        format, split = self._found.format, self._found.file_split(file)
        context = Context(self._tree.shown(file), self.classes, self._found.problems)
        if format.name == "yolo":  # its numbers mean nothing without the class list and the image
            config = self._config(os.path.dirname(file))
            context.classes, context.keypoints = config.classes, config.keypoints
            with syntax.at(file):
                image = self._image(Record("", Boxes()), file, split)
            try:
                context.size = image_size(image) if image else context.size
            except HingeboxError as error:
                self._found.problems.append(Problem(UNREADABLE_IMAGES, context.file, str(error)))
                return []
        with syntax.at(file):
            records = format.read(syntax.read_bytes(file), context)
            return [Entry(record, file, self._image(record, file, split), splits) for record in records]

    def _image(self, record: Record, file: str, split: str) -> str | EncodedImage | None:
        find, embedded, record.embedded = self._tree.find, record.embedded, ""
        options = []
        if self._found.format.per_image:  # the label file's own name outlives the one written in it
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
            both = " or ".join(map(self._tree.shown, options[:2]))
            raise HingeboxError(f"{record.name} could be {both}; move one, or name a folder with --images")
        return None

    def _nearest_config(self, folder: str) -> Config:
        def nearness(config: Config) -> tuple[int, bool]:
            home = os.path.dirname(config.path)
            above = (folder + os.sep).startswith(os.path.join(home, ""))
            return len(home) if above else -len(home), config.ultralytics

        everything = self._found.configs
        configs = sorted((each for each in everything if each.classes), key=nearness, reverse=True)
        classes = configs[0].classes if configs else []
        if not classes:
            self._found.note("No data.yaml or classes.txt names the classes, so they go by number.")
        for other in configs[1:]:
            if nearness(other) == nearness(configs[0]) and other.classes != classes:
                raise HingeboxError(
                    f"{configs[0].path} and {other.path} name different classes; give one as DATA"
                )
        self.classes += classes
        return Config("", classes, keypoints=any(each.keypoints for each in everything))
