"""Datasets to label files: all of them or none, and never over something unasked."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import numpy as np

from hingebox.boxes import Boxes, clip
from hingebox.data.dataset import Dataset, Size
from hingebox.data.decoding import EncodedImage
from hingebox.data.formats.catalogue import Format
from hingebox.data.formats.record import Record
from hingebox.data.images import StackPage, image_size
from hingebox.data.layouts import Layout
from hingebox.data.problems import some_of
from hingebox.data.tree import shared_parts
from hingebox.errors import HingeboxError
from hingebox.storage import check_writable

PathLike = str | os.PathLike[str]
_VALUES = {
    "difficult": "which boxes are difficult; they become ordinary objects",
    "crowd": "which boxes are crowds",
    "truncated": "which boxes are truncated",
    "score": "scores",
    "confidence": "confidences",
    "angle": "angles; upright boxes are written",
    "visible": "visible shares",
}


def write_dataset(
    data: Dataset,
    out: PathLike,
    format: str,
    splits: Sequence[frozenset[str]] | None = None,
    *,
    copy_images: bool = True,
    flat: bool = False,
    overwrite: bool = False,
    inputs: Iterable[PathLike] = (),
) -> list[str]:
    """Write ``data`` to a folder, or to one file if ``out`` has the suffix of a one-file format.

    Returns what the format could not hold. ``splits`` gives each image's. Images are copied only into a
    folder that is not ``flat``; otherwise the labels point at them. ``inputs`` are never overwritten.
    """
    layout = layout_for(out, format, flat)
    copying = copy_images and not (flat or layout.is_file)
    files = [image.file if isinstance(image, StackPage) else image for image in data.images]
    if not all(isinstance(file, str | os.PathLike | EncodedImage) for file in files):
        raise HingeboxError("labels can be written only for images that are files; save the arrays first")
    names = _distinct(data.names) if copying else _tell_apart(data.names, files, layout)
    records, copies = [], {}
    for index, (name, boxes, file) in enumerate(zip(names, data.boxes, files, strict=True)):
        size = _size(data, index)
        if layout.format.inside_only and size:
            boxes = boxes.replace(xyxy=clip(boxes.xyxy, *size))
        for split in _main_splits(splits[index] if splits else frozenset()):
            place = Path(str(file))
            if copying and (isinstance(file, EncodedImage) or place.is_file()):
                place = layout.image_file(name, split)
                copies[place] = file
            elif isinstance(file, EncodedImage):
                place = place.with_name(data.names[index])
            records.append(Record(name, boxes, size, str(place), split))
    texts = {path: _encoded(text, path) for path, text in layout.texts(records, data.classes)}
    changed = [path for path, text in texts.items() if not (path.is_file() and path.read_bytes() == text)]
    refuse_inputs([*texts, *copies], [*inputs, *map(str, files)])
    refuse_existing([*changed, *copies], overwrite)
    with _staged(layout.out.parent if layout.is_file else layout.out) as stage:
        for path, text in texts.items():
            stage(path).write_bytes(text)
        for path, file in copies.items():
            if isinstance(file, EncodedImage):
                stage(path).write_bytes(file.content)
            else:
                shutil.copyfile(str(file), stage(path))
    losses = _losses(data, records, layout.format)
    if not copying and any(isinstance(file, EncodedImage) for file in files):
        losses.append("The embedded images are not written; convert to a folder to get them as files.")
    return losses


def layout_for(out: PathLike, format: str, flat: bool) -> Layout:
    layout = Layout(Path(out), format.lower(), flat)
    if layout.format.write is None:
        raise HingeboxError(f"{layout.format.title} can be read but not written; choose voc")
    if not layout.is_file and (
        layout.out.is_file() or layout.out.suffix.lower() in (".xml", ".json", ".csv", ".txt")
    ):
        choice = "" if layout.format.per_image else f" or a {layout.format.suffixes[0]} file"
        raise HingeboxError(f"cannot write {layout.format.title} to {out}; give a folder{choice}")
    return layout


def check_targets(layout: Layout, names: list[str], classes: list[str], overwrite: bool) -> list[Path]:
    """The label files that these images would get, after making sure that they may be written."""
    _refuse_shared_labels(names, layout)
    targets = list(dict.fromkeys(layout.label_file(name, "") for name in names))
    lists = layout.companions([], classes)
    refuse_existing(
        targets + [path for path, text in lists if path.is_file() and path.read_bytes() != text.encode()],
        overwrite,
    )
    check_writable(targets[0])
    return targets


def refuse_inputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """By identity on disk, so that neither a link nor letter case hides an input."""
    if existing := {_identity(path): path for path in outputs if os.path.isfile(path)}:
        for path in filter(os.path.isfile, inputs):
            if _identity(path) in existing:
                raise HingeboxError(
                    f"{existing[_identity(path)]} is one of the inputs; write to another place"
                )


def refuse_existing(outputs: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (taken := [path for path in outputs if path.is_file() and path.stat().st_size]):
        raise HingeboxError(f"already there: {some_of(taken, 3)}; write to another place, or add --overwrite")


def _identity(path: PathLike) -> object:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _encoded(text: str, path: Path) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        shown = ascii(text[max(error.start - 20, 0) : error.end + 10])
        raise HingeboxError(
            f"cannot write {path}: the name in {shown} is not valid text; rename it"
        ) from error


def _size(data: Dataset, index: int) -> Size | None:
    with suppress(HingeboxError):
        return image_size(data.images[index])
    return data.stated_sizes[index]


def _main_splits(splits: frozenset[str]) -> list[str]:
    return sorted(splits - {"trainval"} or splits) or [""]


def _stem(name: str) -> str:
    return os.path.splitext(name)[0].casefold()


def _distinct(names: list[str]) -> list[str]:
    """Names for copies in one folder, whose stems differ from each other and from the class lists'."""
    taken = dict.fromkeys(("classes", "labels", "names"), 1)
    result = []
    for name in names:
        stem, suffix = os.path.splitext(PurePosixPath(name).name)
        fresh = stem = stem.lstrip(".") or "image"
        while fresh.casefold() in taken:
            taken[stem.casefold()] += 1
            fresh = f"{stem}-{taken[stem.casefold()]}"
        taken[fresh.casefold()] = 1
        result.append(fresh + suffix)
    return result


def relative_names(files: Sequence[object]) -> list[str]:
    """Each file's path from the folder that holds them all."""
    paths = [Path(os.path.abspath(str(file))) for file in files]
    shared = shared_parts(*(path.parent.parts for path in paths))
    return ["/".join(path.parts[max(shared, 1) :]) for path in paths]


def _tell_apart(names: list[str], files: Sequence[object], layout: Layout) -> list[str]:
    if len(set(map(_stem, names))) < len(set(map(str, files))):
        names = relative_names(files)
    _refuse_shared_labels(names, layout)
    return names


def _refuse_shared_labels(names: list[str], layout: Layout) -> None:
    owners = {"classes": "the list of classes"} if layout.format.name == "yolo" else {}
    for name in names if layout.format.per_image else ():
        if owners.setdefault(_stem(name), name) != name:
            raise HingeboxError(f"{owners[_stem(name)]} and {name} would share one label file; rename one")


class _Stage:
    def __init__(self, folder: str) -> None:
        self.folder, self.files = folder, dict[Path, Path]()

    def __call__(self, target: Path) -> Path:
        if target.is_dir():
            raise HingeboxError(f"cannot write {target}: it is a folder")
        return self.files.setdefault(target, Path(self.folder, str(len(self.files))))


@contextmanager
def _staged(folder: Path) -> Iterator[_Stage]:
    """Files are written aside, and moved into place only when all are whole."""
    made = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", folder) as scratch:
            stage = _Stage(scratch)
            yield stage
            for parent in {target.parent for target in stage.files}:
                parent.mkdir(parents=True, exist_ok=True)
            for target, written in stage.files.items():
                written.replace(target)
            made = False
    except OSError as error:
        raise HingeboxError(f"cannot write {folder}: {error.strerror or error} ({error.filename})") from error
    finally:
        if made:
            with suppress(OSError):
                folder.rmdir()


def _losses(data: Dataset, records: list[Record], format: Format) -> list[str]:
    boxes = Boxes.concatenate(data.boxes)
    columns = {"score": boxes.score, "confidence": boxes.confidence} | boxes.extras
    lost = []
    for name, meaning in _VALUES.items():
        if name in columns and name not in format.holds:
            values = columns[name]
            if count := int((values if values.dtype == bool else ~np.isnan(values)).sum()):
                lost.append(f"{meaning} ({count} boxes)")
    if format.whole_pixels and (np.abs(boxes.xyxy - boxes.xyxy.round()) > 0.01).any():
        lost.append("fractions of a pixel; corners are rounded")
    if format.inside_only:
        written = {row.tobytes() for record in records for row in record.boxes.xyxy + 0.0}
        if count := sum(row.tobytes() not in written for row in boxes.xyxy + 0.0):
            lost.append(f"corners outside the image; they are clipped ({count} boxes)")
    if not format.lists_classes and (unused := sorted(set(data.classes).difference(boxes.label.tolist()))):
        lost.append(f"classes that have no boxes ({some_of(unused)})")
    return [f"{format.title} cannot hold {what}." for what in lost]
