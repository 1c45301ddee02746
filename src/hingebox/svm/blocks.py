"""Weight blocks: the named pieces of ``w``. No other code computes offsets into it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hingebox.errors import HingeboxError

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Block:
    """A piece of ``w`` that costs ``½ regularisation ‖w‖²`` and stays within its bounds.

    The last three fields are numbers, or arrays that broadcast to ``shape``.
    Infinite regularisation switches weights off: they cost nothing and stay at the allowed value nearest 0.
    """

    name: str
    shape: tuple[int, ...]
    regularisation: ArrayLike = 1.0
    lower: ArrayLike = -np.inf
    upper: ArrayLike = np.inf

    def __post_init__(self) -> None:
        try:
            factor, lower, upper = (
                np.broadcast_to(np.asarray(value, float), self.shape)
                for value in (self.regularisation, self.lower, self.upper)
            )
        except ValueError as error:
            raise HingeboxError(
                f"the regularisation and bounds of {self.name!r} must be numbers or fit shape {self.shape}"
            ) from error
        if not (factor > 0).all():
            raise HingeboxError(f"the regularisation of {self.name!r} must be positive")
        if not ((lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
            raise HingeboxError(f"no weight lies between the lower and upper bounds of {self.name!r}")

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Layout:
    """Blocks laid end to end in one flat vector."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.blocks: dict[str, Block] = {}
        self._spans: dict[str, slice] = {}
        self.size = 0
        for block in blocks:
            if block.name in self.blocks:
                raise HingeboxError(f"two weight blocks are named {block.name!r}")
            self.blocks[block.name] = block
            self._spans[block.name] = slice(self.size, self.size + block.size)
            self.size += block.size

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks.values())

    def span(self, first: str, last: str | None = None) -> slice:
        """Where the run of blocks from ``first`` to ``last``, both included, lies in ``w``."""
        return slice(self._spans[first].start, self._spans[first if last is None else last].stop)

    def view(self, vector: Array, name: str, offset: int = 0) -> Array:
        """One block of a vector, or of each row of a batch, in its shape and without a copy.

        ``offset`` is where in ``w`` the vector starts, if it covers only a span.
        """
        span = self._spans[name]
        piece = vector[..., span.start - offset : span.stop - offset]
        return piece.reshape((*vector.shape[:-1], *self.blocks[name].shape))

    def views(self, vector: Array) -> dict[str, Array]:
        return {name: self.view(vector, name) for name in self.blocks}

    def flatten(self, pieces: Mapping[str, ArrayLike]) -> Array:
        """A flat vector of these pieces, and zero elsewhere."""
        vector = np.zeros(self.size)
        for name, piece in pieces.items():
            self.view(vector, name)[...] = piece
        return vector

    def spread(self, field: str) -> Array:
        """``regularisation``, ``lower`` or ``upper``, for each weight."""
        return self.flatten({block.name: getattr(block, field) for block in self})

    def changed(self, field: str, values: Mapping[str, Any]) -> "Layout":
        """The same layout with ``regularisation``, ``lower`` or ``upper`` replaced in the named blocks."""
        if unknown := values.keys() - self.blocks.keys():
            raise HingeboxError(f"no weight block is named {min(unknown)!r}; there are {list(self.blocks)}")
        return Layout(replace(b, **{field: values[b.name]}) if b.name in values else b for b in self)
