"""What a method provides: a learner for `train`, and a model for `Detector`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from hingebox.boxes import Array, Boxes
from hingebox.parallel import Executor

SizeRange = tuple[float, float]
"""Least and greatest object size in pixels, a size being the square root of a box's area."""


class Model(Protocol):
    """Immutable and picklable; one search covers all its classes."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def size_ranges(self) -> tuple[SizeRange, ...]:
        """For each class, the sizes to search unless the user says otherwise."""
        ...

    def search(self, pixels: Array, floors: Array, sizes: Sequence[SizeRange], executor: Executor) -> Boxes:
        """Candidates that score above their class's floor, clipped to the image but not yet suppressed.

        ``pixels`` is ``(height, width, 3)`` RGB from 0 to 255.
        """
        ...

    def sweep(
        self, pixels: Array, floors: Array, sizes: Sequence[SizeRange], executor: Executor
    ) -> Iterable[tuple[Boxes, float]]:
        """`search` in pieces, each with a row of the image that no later piece's boxes reach above.

        A large image comes as `LazyPixels`.
        """
        ...

    def quicker(self, fast: bool, levels_per_octave: int | None, /) -> "Model":
        """The model that searches as these options of `Detector.detect` ask."""
        ...

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """All that the model is, as JSON values and named arrays."""
        ...

    @classmethod
    def from_state(cls, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """The inverse of `state`. It checks what it reads: the file may be damaged."""
        ...


Setting = Mapping[str, Any]
"""Values, such as C, that held-out images choose among."""


@dataclass(frozen=True)
class Trial:
    settings: Mapping[str, Setting]
    """For each class."""
    model: Model


class Learner(Protocol):
    """Built from a dataset, options, a seed, an executor, a `Progress`, bytes of memory and a `Pace`.

    Images are named by their index in it."""

    def expect(self, folds: Sequence[Sequence[int]]) -> None:
        """Announce, to the progress display, `trials` on each of these image lists and one `finish`."""
        ...

    def trials(self, images: Sequence[int]) -> list[Trial]:
        """Train on these images alone, once for each setting. The fallback setting comes first.

        Under a time limit there may be only that one, or none if an earlier fold has had its turn.
        """
        ...

    def finish(self, settings: Mapping[str, Setting] | None) -> Model:
        """Train on all images with each class's chosen setting, or with the fallback."""
        ...
