"""Datasets from the folders and files that labelling tools export."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from hingebox.boxes import DEFAULT_LABEL, Boxes
from hingebox.data.dataset import Dataset
from hingebox.data.images import ImageSource, StackPage, image_size
from hingebox.data.label_set import LabelSet, PathLike
from hingebox.data.problems import UNREADABLE_IMAGES, Problem, some_of, summarise
from hingebox.data.splits import ALL, choose_split
from hingebox.data.tree import images_in
from hingebox.errors import HingeboxError, warn

Note = Callable[[str], None]


def read_dataset(
    path: PathLike,
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    page: int | None = None,
) -> Dataset:
    """Read labels in any known format from a folder or a file. Images are decoded only when used.

    Without ``split``, a set that has splits gives its training split; ``split="all"`` gives every image.
    ``images`` is their folder, if they lie elsewhere, and ``page`` the page to take from stacks.
    What was assumed or left out is told in a ``HingeboxWarning``, and listed in ``problems``.
    """
    data = read_split(LabelSet(path, images, format, page), split, warn)
    for line in summarise(data.problems):
        warn(line)
    return data


def read_split(labels: LabelSet, split: str | None, note: Note, testing: bool = False) -> Dataset:
    """The split asked for, or else the one to train on (or test on), with a note of each choice."""
    chosen = choose_split(split or labels.given_split, labels.splits, testing, labels.path)
    data, _ = labels.read(chosen)
    for message in labels.notes:
        note(message)
    if split is None and chosen != ALL and (len(labels.splits) > 1 or testing):
        note(f"Using the {chosen} split of {labels.path}, which has {', '.join(labels.splits)}.")
    return data


def read_training_data(
    paths: Sequence[PathLike],
    split: str | None = None,
    images: PathLike | None = None,
    format: str | None = None,
    page: int | None = None,
    negatives: Sequence[PathLike] = (),
    crops: Sequence[PathLike] = (),
    note: Note = warn,
) -> Dataset:
    """Merge labelled sets, folders of crops and folders of backgrounds. Problems are left in ``problems``."""
    if not paths and not crops:
        raise HingeboxError("give labelled DATA, or a folder of crops with --crops")
    sets = [LabelSet(path, images, format, page) for path in paths]
    # Extra material rarely has splits of its own.
    exempt = any(labels.splits for labels in sets)
    parts = [read_split(labels, None if exempt and not labels.splits else split, note) for labels in sets]
    classes = {label for part in parts for boxes in part.boxes for label in boxes.label.tolist()}
    parts += [read_crops(folder, classes, page) for folder in crops]
    backgrounds = [_images_under(folder, page) for folder in negatives]
    # First, so that a labelled image that strayed among the backgrounds keeps its labels.
    merged = Dataset.merge([*(Dataset(found, [Boxes()] * len(found)) for found in backgrounds), *parts])
    if replaced := sum(map(len, parts)) + sum(map(len, backgrounds)) - len(merged):
        note(f"{replaced} images were given more than once; the last labels of each count.")
    return merged


def read_crops(folder: PathLike, classes: set[str] | None = None, page: int | None = None) -> Dataset:
    """Images that are each one whole object, of the class that their subfolder names.

    Those directly in ``folder`` are of the only one of ``classes``, or of the one that ``folder`` names.
    """
    classes, own_name = classes or {DEFAULT_LABEL}, Path(folder).resolve().name
    loose = own_name if own_name in classes else next(iter(classes)) if len(classes) == 1 else None
    images, boxes, problems = [], [], []
    for image in _images_under(folder, page):
        parts = Path(os.path.relpath(str(image), folder)).parts
        if (label := parts[0] if len(parts) > 1 else loose) is None:
            raise HingeboxError(
                f"the class of {image} is unclear; put crops in subfolders named {some_of(sorted(classes))}"
            )
        try:
            boxes.append(Boxes([0, 0, *image_size(image)], label))
            images.append(image)
        except HingeboxError as error:
            problems.append(Problem(UNREADABLE_IMAGES, str(image), str(error)))
    return Dataset(images, boxes, problems=problems)


def _images_under(folder: PathLike, page: int | None) -> list[ImageSource]:
    if not (files := images_in(folder)):
        raise HingeboxError(f"found no images in {folder}")
    return [Path(file) if page is None else StackPage(Path(file), page) for file in files]
