"""What all stores of constraint vectors share: a pool of bounded size, and the explicit weights."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hingebox.jit import inline, kernel
from hingebox.svm import ascent
from hingebox.svm.blocks import Array, Layout
from hingebox.svm.spill import Bulky, Spill
from hingebox.svm.table import as_words

_SMALL_POOL = 1 << 24
_PIECE_BYTES = 1 << 26


class Limits(NamedTuple):
    """The bounded weights. ``excess`` is how far past its bound each would be if it were free."""

    places: Array
    lower: Array
    upper: Array
    excess: Array


@inline
def enforce(limits: Limits, weights: Array) -> None:
    for i in range(len(limits.places)):
        free = weights[limits.places[i]] + limits.excess[i]
        held = min(max(free, limits.lower[i]), limits.upper[i])
        weights[limits.places[i]], limits.excess[i] = held, free - held


class Store(Bulky, ABC):
    """Keeps the vectors of a working set end to end in ``pool``, and ``w = Σ α v / regularisation``.

    ``weights`` is that ``w`` and ``solution`` is the solver's answer, a smoothed version of it. For a kernel
    both are something linear in ``w``.
    """

    def __init__(self, layout: Layout, entry: DTypeLike, precision: DTypeLike) -> None:
        self.pool = np.empty(0, entry)
        self.used = 0
        self.spills_above = math.inf
        """Bytes. A larger pool lives in a temporary file."""
        self._spill: Spill | None = None
        self.weights, self.solution = np.zeros((2, layout.size), precision)
        self.set_layout(layout)

    @abstractmethod
    def view(self, weights: Array) -> Any:
        """The named tuple through which kernels reach the vectors; see ``ascent``."""

    @abstractmethod
    def lengths(self, batch: Any) -> Array:
        """How many entries of the pool each constraint of a batch takes."""

    @abstractmethod
    def write(self, batch: Any, first: int, rows: Array) -> None:
        """Put the vectors of a batch, from ``first`` on, where ``rows`` say."""

    def prepare(self, rows: Array, upcoming: Array) -> None:
        """Make the view ready for ``rows``; the ``upcoming`` ones may follow."""
        raise NotImplementedError

    @property
    def nbytes(self) -> int:
        return self.used * self.pool.itemsize

    @property
    def work(self) -> int:
        """About how many multiplications it takes to use every vector once."""
        return self.used

    def freeze(self, weights: Array) -> Any:
        """What a search needs to know of these weights, safe from later changes."""
        return weights.copy()

    def thaw(self, frozen: Any) -> None:
        """Make frozen weights the solution."""
        self.solution[:] = frozen

    def set_layout(self, layout: Layout) -> None:
        """Take new regularisation and bounds, and start again from no constraints."""
        self.layout = layout
        regularisation = layout.spread("regularisation")
        self.inverse = (1 / regularisation).astype(self.weights.dtype)
        self.penalty = np.where(np.isinf(regularisation), 0, regularisation)
        lower, upper = layout.spread("lower"), layout.spread("upper")
        index = np.flatnonzero(np.isfinite(lower) | np.isfinite(upper))
        self.limits = Limits(index, lower[index], upper[index], np.zeros(len(index)))
        self.reset()
        self.solution[:] = self.weights

    def reset(self) -> None:
        self.weights[:] = self.limits.excess[:] = 0
        self._clip()

    def unclipped(self) -> Array:
        """``weights`` as they would be without bounds."""
        free = self.weights.copy()
        free[self.limits.places] += self.limits.excess
        return free

    def scale(self, factor: float) -> None:
        self._unclip()
        self.weights *= factor
        self._clip()

    def pull(self, centre: Array, share: float) -> None:
        """Move the unclipped weights this share of the way to ``centre``."""
        if share:
            self._unclip()
            blend(self.weights, centre, share)
            self._clip()

    def _unclip(self) -> None:
        self.weights[self.limits.places] += self.limits.excess
        self.limits.excess[:] = 0

    def _clip(self) -> None:
        if len(self.limits.places):
            _enforce(self.limits, self.weights)

    def push(self, rows: Array, chosen: Array, steps: Array) -> None:
        """``w += Σ steps[i] v[chosen[i]]``."""
        view = self.view(self.weights)
        for first in range(0, len(chosen), 4096):
            ascent.push(view, rows, chosen[first : first + 4096], steps[first : first + 4096])

    def regulariser(self, weights: Array) -> float:
        """``½‖w‖²``, with each block's factor."""
        return 0.5 * float(np.einsum("i,i,i", self.penalty, weights, weights))

    def conjugate(self) -> float:
        """What the dual objective subtracts from ``Σ α·margin``."""
        index, _, _, excess = self.limits
        return self.regulariser(self.weights) + float((self.penalty[index] * self.weights[index]) @ excess)

    def reserve(self, entries: int, most_bytes: int) -> None:
        """Have room for this many entries.

        A small pool is replaced by one of full size at once: its pages cost nothing until they are written.
        """
        if entries <= len(self.pool):
            return
        size = most_bytes if entries * self.pool.itemsize > _SMALL_POOL else min(most_bytes, _SMALL_POOL)
        if self._spill or size > self.spills_above:
            self._spill = self._spill or Spill(self.pool[: self.used])
            self._spill.grow(size)
            self.release()
        elif self.pool.nbytes > _SMALL_POOL and self.pool.flags.owndata:
            self.pool.resize(size // self.pool.itemsize, refcheck=False)  # in place where the system can
        else:
            old, self.pool = self.pool[: self.used], np.empty(size // self.pool.itemsize, self.pool.dtype)
            self.pool[: self.used].view(np.uint8)[:] = old.view(np.uint8)

    def release(self) -> None:
        """Give back the memory that a spilled pool has taken by being read."""
        if self._spill:
            self.pool = self._spill.pool()

    def __getstate__(self) -> dict[str, Any]:
        pieces = np.array_split(self.pool[: self.used], self.nbytes // _PIECE_BYTES + 1)
        state = vars(self) | {"pool": (pieces, self.used if self._spill else len(self.pool)), "_spill": None}
        self.release()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Growing later would hold the pool twice, so it gets its room now, and each piece is freed once copied.
        (pieces, room), end = state["pool"], self.used
        self.pool = np.empty(room, pieces[0].dtype)
        while pieces:
            piece = pieces.pop()
            self.pool[end - len(piece) : end], end = piece, end - len(piece)
        if self.nbytes > self.spills_above:
            self.reserve(room + 1, self.pool.nbytes + self.pool.itemsize)

    def compact(self, rows: Array) -> None:
        """Slide the vectors of ``rows`` together, over those of dropped constraints."""
        order = np.argsort(rows["start"], kind="stable")
        self.used = _slide(*as_words(self.pool), rows, order)


@kernel
def _slide(pool: Array, unit: int, rows: Array, order: Array) -> int:
    used = 0
    for row in order:
        start, length = rows[row]["start"], rows[row]["length"]
        if start != used:
            source, target = pool[start * unit : (start + length) * unit], pool[used * unit :]
            for at in range(len(source)):
                target[at] = source[at]
            rows[row]["start"] = used
        used += length
    return used


@kernel
def _enforce(limits: Limits, weights: Array) -> None:
    enforce(limits, weights)


@kernel
def blend(vector: Array, other: Array, share: float) -> None:
    """Move ``vector`` this share of the way to ``other``."""
    for at in range(len(vector)):
        vector[at] += share * (np.float64(other[at]) - vector[at])
