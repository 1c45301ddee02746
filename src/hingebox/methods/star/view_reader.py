"""The pixels of training views, decoded on demand."""

import copy
from collections.abc import Hashable, Iterable
from threading import Lock, local
from typing import Any

from hingebox.boxes import Array
from hingebox.data.crops import region_of
from hingebox.data.dataset import Dataset
from hingebox.data.images import read_image
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.features.rotation import Frame
from hingebox.methods.star.views import View


class _Shelf:
    """Keeps what it is given until it is full. A copy sent to another process is empty, and keeps nothing."""

    def __init__(self, capacity: int) -> None:
        self.kept: dict[Hashable, Array] = {}
        self.latest = local()
        self._free, self._lock = capacity, Lock()

    def offer(self, key: Hashable, array: Array) -> None:
        with self._lock:
            if array.nbytes <= self._free and key not in self.kept:
                self.kept[key] = array
                self._free -= array.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shelf, (0,)


class ViewReader:
    """Decodes views, and keeps as many of them as fit in ``capacity`` bytes."""

    def __init__(self, data: Dataset, spec: PyramidSpec, capacity: int) -> None:
        self._sources, self._intensity = dict(enumerate(data.images)), data.intensity
        self._spec, self._shelf = spec, _Shelf(capacity)

    def only(self, views: Iterable[View]) -> "ViewReader":
        """A reader of just these views, so that workers are not sent the whole set."""
        narrow = copy.copy(self)
        narrow._sources = {view.image: self._sources[view.image] for view in views}
        return narrow

    def _image(self, index: int) -> Array:
        if index in self._shelf.kept:
            return self._shelf.kept[index]
        # A thread's successive views are often of one image.
        latest = self._shelf.latest
        if getattr(latest, "index", None) != index:
            latest.image, latest.index = read_image(self._sources[index], self._intensity), index
        self._shelf.offer(index, latest.image)
        return latest.image

    def pixels(self, view: View) -> Array:
        image = self._image(view.image)
        return region_of(image[:, ::-1] if view.mirrored else image, view.region)

    def pyramid(self, view: View, frame: Frame, halvings: int) -> Pyramid:
        return Pyramid(frame.canvas(self.pixels(view)), self._spec, halvings)
