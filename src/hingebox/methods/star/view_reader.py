"""The pixels of training views, decoded on demand."""

from threading import Lock, local

import numpy as np

from hingebox.boxes import Array
from hingebox.data.dataset import Dataset
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.features.rotation import Frame
from hingebox.methods.star.views import View


class ViewReader:
    """Decodes views, and keeps as many of them as fit in ``capacity`` bytes."""

    def __init__(self, data: Dataset, spec: PyramidSpec, capacity: int) -> None:
        self._data, self._spec, self._free = data, spec, capacity
        self._kept: dict[int, Array] = {}
        self._lock, self._latest = Lock(), local()

    def _image(self, index: int) -> Array:
        if index in self._kept:
            return self._kept[index]
        # A thread's successive views are often of one image.
        if getattr(self._latest, "index", None) != index:
            self._latest.image, self._latest.index = self._data.pixels(index), index
        image = self._latest.image
        with self._lock:
            if image.nbytes <= self._free and index not in self._kept:
                self._kept[index] = image
                self._free -= image.nbytes
        return image

    def pixels(self, view: View) -> Array:
        image = self._image(view.image)
        x0, y0, x1, y1 = view.region
        beyond = np.maximum([(-y0, y1 - image.shape[0]), (-x0, x1 - image.shape[1]), (0, 0)], 0)
        inside = image[max(y0, 0) : y1, max(x0, 0) : x1]
        return np.pad(inside, beyond, "edge") if beyond.any() else inside

    def pyramid(self, view: View, frame: Frame, halvings: int) -> Pyramid:
        return Pyramid(frame.canvas(self.pixels(view)), self._spec, halvings)
