"""A trained subwindow model: one codebook, and a locator for each class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hingebox.boxes import Array, Boxes, clip
from hingebox.errors import HingeboxError
from hingebox.features.words import WordFeatures
from hingebox.methods.model import SizeRange
from hingebox.methods.subwindow import state
from hingebox.methods.subwindow.locator import Locator
from hingebox.parallel import SERIAL, Executor


@dataclass(frozen=True, eq=False)
class SubwindowModel:
    features: WordFeatures
    locators: Mapping[str, Locator]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.locators)

    @property
    def size_ranges(self) -> tuple[SizeRange, ...]:
        return tuple(locator.space.sizes for locator in self.locators.values())

    def search(self, pixels: Array, floors: Array, sizes: Sequence[SizeRange], executor: Executor) -> Boxes:
        size = pixels.shape[1], pixels.shape[0]
        return self.search_words(self.features.words(pixels), size, floors, sizes, executor)

    def sweep(
        self, pixels: Array, floors: Array, sizes: Sequence[SizeRange], executor: Executor
    ) -> list[tuple[Boxes, float]]:
        return [(self.search(np.asarray(pixels), floors, sizes, executor), np.inf)]

    def quicker(self, fast: bool, levels_per_octave: int | None) -> Self:
        if levels_per_octave is not None:
            raise HingeboxError(
                "a subwindow model has no pyramid of scales to set; leave levels per octave out"
            )
        return self

    def search_words(
        self,
        words: Array,
        size: tuple[int, int],
        floors: Array,
        sizes: Sequence[SizeRange],
        executor: Executor = SERIAL,
    ) -> Boxes:
        """`search`, for an image of this width and height whose words are known."""
        describer = self.features.describer

        def search_class(index: int) -> Boxes:
            name = self.classes[index]
            locator = self.locators[name]
            limits = locator.space.limits(describer.zoom, sizes[index])
            found = list(locator.locate(words, limits, floors[index]))
            cells = np.array([box for box, _ in found], float).reshape(-1, 4)
            xyxy = clip(cells * locator.space.steps * describer.step_size(*size), *size)
            return Boxes(xyxy, name, [score for _, score in found])

        return Boxes.concatenate(list(executor.map(search_class, range(len(self.locators)))))

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return state.pack(self.features, self.locators)

    @classmethod
    def from_state(cls, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls(*state.unpack(values, arrays))
