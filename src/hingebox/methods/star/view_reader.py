"""The pixels of training views, decoded on demand."""

import copy
from collections.abc import Iterable
from threading import local
from typing import Any

import numpy as np

from hingebox.boxes import Array
from hingebox.data.crops import region_of
from hingebox.data.dataset import Dataset
from hingebox.data.images import read_image
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.features.rotation import Frame
from hingebox.methods.star.views import View
from hingebox.shelf import Shelf


class _Latest(local):
    """The image that a thread read last: its successive views are often of one."""

    index, image = -1, np.empty(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Latest, ()


class ViewReader:
    """Decodes views, and keeps as many of them as fit in ``capacity`` bytes."""

    def __init__(self, data: Dataset, spec: PyramidSpec, capacity: int) -> None:
        self._sources, self._intensity = dict(enumerate(data.images)), data.intensity
        self._spec, self._shelf, self._latest = spec, Shelf(capacity), _Latest()

    def only(self, views: Iterable[View]) -> "ViewReader":
        """A reader of just these views, so that workers are not sent the whole set."""
        narrow = copy.copy(self)
        narrow._sources = {view.image: self._sources[view.image] for view in views}
        return narrow

    def _image(self, index: int) -> Array:
        if (kept := self._shelf.get(index)) is not None:
            return kept
        latest = self._latest
        if latest.index != index:
            latest.image, latest.index = read_image(self._sources[index], self._intensity), index
        self._shelf.offer(index, latest.image)
        return latest.image

    def pixels(self, view: View) -> Array:
        image = self._image(view.image)
        return region_of(image[:, ::-1] if view.mirrored else image, view.region)

    def pyramid(self, view: View, frame: Frame, halvings: int) -> Pyramid:
        return Pyramid(frame.canvas(self.pixels(view)), self._spec, halvings, view.stretched_to)
