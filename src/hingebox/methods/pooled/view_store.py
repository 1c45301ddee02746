"""Keeping the training views, in memory or on disk."""

from dataclasses import replace
from typing import Any

import numpy as np

from hingebox.methods.pooled.views import View
from hingebox.svm.spill import Bulky, Spill

_BUNDLE_BYTES = 1 << 25


class ViewStore:
    """Keeps about ``capacity`` bytes of views in memory, and the rest in temporary files."""

    def __init__(self, capacity: int) -> None:
        self._room, self._bundles, self._waiting = capacity, list[_Bundle](), list[View]()

    def add(self, view: View) -> None:
        self._waiting.append(view)
        if (size := sum(each.nbytes for each in self._waiting)) > _BUNDLE_BYTES:
            self._room -= size
            self._bundles.append(_Bundle(self._waiting, self._room < 0))
            self._waiting = []

    def views(self) -> list[View]:
        return [view for bundle in self._bundles for view in bundle.views()] + self._waiting


class _Bundle(Bulky):
    def __init__(self, views: list[View], spilled: bool) -> None:
        self._views, self._spill, self._shapes = views, None, [(v.cells.shape, v.detail.shape) for v in views]
        if spilled:
            self._spill = Spill(np.concatenate([a for v in views for a in (v.cells, v.detail)], axis=None))
            self._views = [replace(view, cells=np.empty(0), detail=np.empty(0)) for view in views]

    def views(self) -> list[View]:
        """Spilled ones take memory only once they are read, and until they are dropped."""
        if not self._spill:
            return self._views
        shapes = [shape for pair in self._shapes for shape in pair]
        pieces = np.split(self._spill.pool(), np.cumsum([np.prod(shape) for shape in shapes]))
        mapped = map(np.reshape, pieces, shapes)
        return [replace(view, cells=next(mapped), detail=next(mapped)) for view in self._views]

    def __getstate__(self) -> dict[str, Any]:
        return {"views": self.views(), "spilled": bool(self._spill)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _Bundle.__init__(self, **state)
