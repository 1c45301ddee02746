"""Where each format's files go in a folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from hingebox.data.formats.catalogue import Format, format_named
from hingebox.data.formats.record import Record
from hingebox.data.formats.yolo_config import write_yaml
from hingebox.errors import HingeboxError

# The folders of labels and of images, as each format's own tools expect them.
_FOLDERS = {
    "voc": ("Annotations", "JPEGImages"),
    "yolo": ("labels/{split}", "images/{split}"),
    "darknet": ("obj/{split}", "obj/{split}"),
    "labelme": ("{split}", "{split}"),
}


def link(target: str | os.PathLike[str], folder: Path) -> str:
    try:
        return Path(
            os.path.relpath(os.path.realpath(Path(target).parent), folder.resolve()), Path(target).name
        ).as_posix()
    except ValueError:  # on another Windows drive
        return Path(target).absolute().as_posix()


@dataclass(frozen=True)
class Layout:
    """``out`` is one label file or a folder. A ``flat`` folder holds just the label files."""

    out: Path
    name: str
    flat: bool

    @property
    def format(self) -> Format:
        return format_named(self.name)

    @property
    def is_file(self) -> bool:
        return not self.format.per_image and self.out.suffix.lower() in self.format.suffixes

    def label_file(self, image: str, split: str) -> Path:
        suffix = self.format.suffixes[0]
        if not self.format.per_image:
            return self.out if self.is_file else self.out / f"{split or 'annotations'}{suffix}"
        folder = "" if self.flat else _FOLDERS[self.name][0].format(split=split)
        return self.out / folder / PurePosixPath(image).with_suffix(suffix)

    def image_file(self, image: str, split: str) -> Path:
        return self.out / _FOLDERS.get(self.name, ("", "images"))[1].format(split=split) / image

    def texts(self, records: list[Record], classes: list[str]) -> Iterator[tuple[Path, str]]:
        """Every label file with its content. Each record's ``link`` is where its image is."""
        assert self.format.write
        files: dict[Path, list[Record]] = {}
        for record in records:
            file = self.label_file(record.name, record.split)
            # A file of one split says so by its name.
            linked = replace(record, link=link(record.link, file.parent), split=record.split * self.is_file)
            files.setdefault(file, []).append(linked)
        for file, held in files.items():
            yield file, self.format.write(held[:1] if self.format.per_image else held, classes)
        yield from self.companions(records, classes)

    def companions(self, records: list[Record], classes: list[str]) -> Iterator[tuple[Path, str]]:
        """The class lists and split lists."""
        splits: dict[str, list[str]] = {record.split: [] for record in records if record.split}
        for record in records:
            splits.get(record.split, []).append(record.name)
        if self.name == "voc":
            for split, names in splits.items():
                yield (
                    self.out / "ImageSets/Main" / f"{split}.txt",
                    _lines([PurePosixPath(n).stem for n in names]),
                )
        if self.name == "yolo":
            folders = {split: f"images/{split}" for split in splits} or {"train": "images"}
            yield self.out / "data.yaml", write_yaml(classes, {} if self.flat else folders)
        if self.format.name == "yolo" and self.flat:
            yield self.out / "classes.txt", _lines(classes)
        elif self.name == "darknet":
            splits = splits or {"": [record.name for record in records]}
            yield self.out / "obj.names", _lines(classes)
            settings = [f"classes = {len(classes)}", "names = obj.names", "backup = backup/"]
            for split, names in splits.items():
                listed = f"{split or 'train'}.txt"
                yield (
                    self.out / listed,
                    _lines([link(self.image_file(name, split), self.out) for name in names]),
                )
                settings.append(f"{'valid' if split == 'val' else split or 'train'} = {listed}")
            yield self.out / "obj.data", _lines(settings)


def _lines(lines: list[str]) -> str:
    if broken := [line for line in lines if len(line.splitlines()) > 1]:
        raise HingeboxError(f"{broken[0]!r} holds a line break, which a list of names cannot; rename it")
    return "".join(f"{line}\n" for line in lines)
