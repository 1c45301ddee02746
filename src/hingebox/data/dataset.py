"""Images with their boxes."""

import copy
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hingebox.boxes import Array, Boxes
from hingebox.data.decoding import EncodedImage
from hingebox.data.formats.outlines import OUTLINE_EXTRAS
from hingebox.data.identity import content_keys
from hingebox.data.images import ImageSource, StackPage, image_size, read_image
from hingebox.data.intensity import Intensity
from hingebox.data.problems import Problem, some_of
from hingebox.errors import HingeboxError

Size = tuple[int, int]
_PER_IMAGE = ("images", "boxes", "names", "stated_sizes")


class Dataset:
    """Images, each with its ``Boxes``. An image with no boxes is background.

    ``images`` are paths, PIL images or arrays; files are decoded only by ``pixels``. ``classes``
    gives the order of the class names (default: sorted). ``stated_sizes`` are the sizes that the
    label files claim, and ``problems`` what their reader found wrong.
    """

    def __init__(
        self,
        images: Iterable[ImageSource],
        boxes: Iterable[Any],
        classes: Iterable[str] | None = None,
        *,
        names: Iterable[str] | None = None,
        stated_sizes: Iterable[Size | None] | None = None,
        problems: Iterable[Problem] = (),
    ) -> None:
        if isinstance(images, str | os.PathLike) or isinstance(boxes, Boxes):
            raise HingeboxError("Dataset takes a list of images and a list with one Boxes for each")
        self.images = list(images)
        self.boxes = _with_same_outlines([_as_boxes(each) for each in boxes])
        self.names = list(names) if names is not None else [_name(*item) for item in enumerate(self.images)]
        self.stated_sizes = list(stated_sizes) if stated_sizes is not None else [None] * len(self.images)
        for column in _PER_IMAGE:
            if len(getattr(self, column)) != len(self):
                raise HingeboxError(
                    f"{column} has {len(getattr(self, column))} entries for {len(self)} images; "
                    "give one for each image (an empty Boxes() for background)"
                )
        used = {label for each in self.boxes for label in each.label.tolist()}
        self.classes = sorted(used) if classes is None else list(dict.fromkeys(map(str, classes)))
        if unknown := sorted(used.difference(self.classes)):
            raise HingeboxError(
                f"boxes are labelled {some_of(unknown)}, but the classes are {some_of(self.classes)}; "
                "give Boxes a label, or leave out classes"
            )
        self.problems = list(problems)
        self.intensity: Intensity = None

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return f"Dataset({len(self)} images, {sum(map(len, self.boxes))} boxes, classes={self.classes})"

    def __getitem__(self, rows: Any) -> "Dataset":
        """The images at some indices, a slice or a mask. The classes stay."""
        chosen = np.atleast_1d(np.arange(len(self))[rows if np.size(rows) else []]).tolist()
        known = {"sizes": self.sizes[chosen]} if "sizes" in vars(self) else {}
        return self._with(
            **known, **{name: [getattr(self, name)[row] for row in chosen] for name in _PER_IMAGE}
        )

    @cached_property
    def sizes(self) -> Array:
        """``(n, 2)``: each image's width and height as displayed, from its header."""
        return np.array([image_size(image) for image in self.images], int).reshape(-1, 2)

    def pixels(self, index: int) -> Array:
        """One image, as ``read_image`` gives it under this dataset's intensity window."""
        return read_image(self.images[index], self.intensity)

    def with_intensity(self, intensity: Intensity) -> "Dataset":
        return self._with(intensity=intensity)

    def with_boxes(self, boxes: Sequence[Boxes]) -> "Dataset":
        """The same images and classes, with other boxes."""
        return self._with(boxes=list(boxes))

    def select(self, classes: Iterable[str]) -> "Dataset":
        """Every image, with the boxes of these classes only."""
        wanted = [classes] if isinstance(classes, str) else list(dict.fromkeys(classes))
        if unknown := [name for name in wanted if name not in self.classes]:
            raise HingeboxError(
                f"no class is named {some_of([repr(name) for name in unknown])}; "
                f"choose from {some_of(self.classes, 40)}"
            )
        return self._with(boxes=[each[np.isin(each.label, wanted)] for each in self.boxes], classes=wanted)

    @staticmethod
    def merge(datasets: Sequence["Dataset"]) -> "Dataset":
        """Join by class name. A later set's copy of an image file replaces an earlier set's."""
        if len(datasets) == 1:
            return datasets[0]
        keys = iter(content_keys([image for data in datasets for image in data.images]))
        rows = [(next(keys), place, row) for place, data in enumerate(datasets) for row in range(len(data))]
        owner = {key: place for key, place, _ in rows}
        kept = [(datasets[place], row) for key, place, row in rows if owner[key] == place]
        columns = {name: [getattr(data, name)[row] for data, row in kept] for name in _PER_IMAGE}
        return Dataset(
            **columns,
            classes=[name for data in datasets for name in data.classes],
            problems=[problem for data in datasets for problem in data.problems],
        )

    def _with(self, **changes: Any) -> "Dataset":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


def _as_boxes(boxes: Any) -> Boxes:
    return boxes if isinstance(boxes, Boxes) else Boxes(() if boxes is None else boxes)


def _name(index: int, image: ImageSource) -> str:
    if isinstance(image, str | os.PathLike | EncodedImage | StackPage):
        return Path(str(image)).name
    return f"image-{index}"


def _with_same_outlines(groups: list[Boxes]) -> list[Boxes]:
    """If any box has an angle, give the others NaN, since joining ``Boxes`` would give them 0."""
    if not any("angle" in boxes.extras for boxes in groups):
        return groups
    return [
        boxes
        if "angle" in boxes.extras
        else boxes.replace(extras=boxes.extras | dict.fromkeys(OUTLINE_EXTRAS, np.nan))
        for boxes in groups
    ]
