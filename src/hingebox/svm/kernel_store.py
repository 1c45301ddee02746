"""The store for joint kernels: ``w`` is a sum of points in the kernel's feature space."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hingebox.errors import HingeboxError
from hingebox.svm.blocks import Array, Layout
from hingebox.svm.columns import ColumnCache
from hingebox.svm.terms import EXPLICIT, TERM, Terms, TermStore

Gram = Callable[[Any, Any], Array]
# Kernel values computed in one call, which bounds the memory outside the cache.
_CALL_VALUES = 1 << 20


def _evaluate(gram: Gram, first: Any, second: Any) -> Array:
    values = np.asarray(gram(first, second), float)
    if values.shape != (first.shape[0], second.shape[0]) or not np.isfinite(values).all():
        raise HingeboxError("the kernel must give one finite number for each pair")
    return values


def _support(coefficients: Array) -> Array:
    sizes = np.abs(coefficients).max(axis=0)
    return np.flatnonzero(sizes > 1e-11 * sizes.max(initial=0))  # the rest is rounding


@dataclass(frozen=True, eq=False)
class Expansion:
    """Frozen weights: in each channel, ``Σ coefficients[j, channel] φ(points[j])``; and ``explicit`` ones."""

    gram: Gram
    points: Any
    coefficients: Array
    explicit: Array
    names: Sequence[Hashable] = ()  # what the store calls the points

    def __call__(self, points: Any) -> Array:
        """The score of each of ``points`` (rows) in each channel."""
        scores = np.zeros((points.shape[0], self.coefficients.shape[1]))
        if len(self.coefficients):
            step = max(1, _CALL_VALUES // len(self.coefficients))
            for first in range(0, len(scores), step):
                values = _evaluate(self.gram, points[first : first + step], self.points)
                scores[first : first + step] = values @ self.coefficients
        return scores

    def __truediv__(self, divisor: float) -> "Expansion":
        return replace(self, coefficients=self.coefficients / divisor, explicit=self.explicit / divisor)


def differences(keys: ArrayLike, costs: ArrayLike, plus: Any, minus: Any, margins: ArrayLike = 1.0) -> Terms:
    """Constraints ``w · (φ(plus[i]) − φ(minus[i])) ≥ margin − ξ``. Either array of points may be None."""
    sides = [(points, sign) for points, sign in ((plus, 1.0), (minus, -1.0)) if points is not None]
    count = len(sides[0][0])
    terms = np.zeros((count, len(sides)), TERM)
    terms["point"] = np.arange(terms.size).reshape(len(sides), count).T
    terms["value"] = [sign for _, sign in sides]
    points = np.concatenate([points for points, _ in sides])
    return Terms(keys, costs, margins, np.arange(count + 1) * len(sides), terms.ravel(), points)


class KernelPoints(NamedTuple):
    """After the explicit weights come every channel's coefficients, then every channel's scores."""

    columns: Array
    slots: Array
    coefficients_at: int
    scores_at: int
    stride: int
    known: int

    def dot(self, weights: Array, point: int, channel: int) -> float:
        return weights[self.scores_at + channel * self.stride + point]

    def add(self, weights: Array, point: int, channel: int, step: float) -> None:
        weights[self.coefficients_at + channel * self.stride + point] += step
        scores, column = weights[self.scores_at + channel * self.stride :], self.columns[self.slots[point]]
        for at in range(self.known):
            scores[at] += step * column[at]

    def erase(self, weights: Array, point: int, channel: int) -> None:
        scores = weights[self.scores_at + channel * self.stride :]
        for at in range(self.known):
            scores[at] = 0.0

    def square(self, point: int) -> float:
        return self.columns[self.slots[point], point]

    def has(self, point: int) -> bool:
        return self.slots[point] >= 0

    def warm(self, point: int) -> None:
        pass

    def work(self) -> int:
        return self.known


class KernelStore(TermStore):
    """``gram(A, B)`` is the kernel between two arrays of points. Its columns are cached in ``cache_bytes``.

    The points are given here, or else arrive with the constraints and go when none refers to them.
    Channels are orthogonal copies of the feature space; ``layout`` describes any explicit weights.
    """

    def __init__(
        self,
        gram: Gram,
        cache_bytes: int = 1 << 28,
        points: Any = None,
        channels: int = 1,
        layout: Layout | None = None,
    ) -> None:
        super().__init__(layout or Layout([]), None)
        if points is not None:
            cache_bytes = min(cache_bytes, 8 * points.shape[0] ** 2)
        self.gram, self.channels, self.cache = gram, channels, ColumnCache(cache_bytes)
        self.forgets = points is None
        self._items, self._fixed = points, points is not None
        self._numbers: dict[Hashable, int] = {}
        self.count = self._stride = 0
        if points is not None:
            self._widen(points.shape[0])
            self.count = points.shape[0]
        self._refresh()

    @property
    def nbytes(self) -> int:
        held = 0 if self._fixed or not self.count else self._items[: self.count].nbytes
        return super().nbytes + held

    def parts(self, weights: Array) -> tuple[Array, Array, Array]:
        """Views of the explicit weights, and of the coefficients and scores as ``(channels, points)``."""
        coefficients, scores = weights[self.layout.size :].reshape(2, self.channels, self._stride)
        return weights[: self.layout.size], coefficients[:, : self.count], scores[:, : self.count]

    def freeze(self, weights: Array) -> Expansion:
        explicit, coefficients, _ = self.parts(weights)
        support = _support(coefficients)
        points = np.empty(0) if self._items is None else self._items[support]
        known = range(self.count) if self._fixed else list(self._numbers)
        return Expansion(
            self.gram, points, coefficients.T[support], explicit.copy(), [known[i] for i in support]
        )

    def thaw(self, frozen: Expansion) -> None:
        """Its points may have been forgotten since, so they are entered again."""
        numbers = np.array(frozen.names, int) if self._fixed else self._register(frozen.points, frozen.names)
        explicit, coefficients, scores = self.parts(self.solution)
        explicit[:], coefficients[:] = frozen.explicit, 0
        coefficients[:, numbers] = frozen.coefficients.T
        scores[:] = frozen(self._known_items()).T if self.count else 0

    def regulariser(self, weights: Array) -> float:
        explicit, coefficients, scores = self.parts(weights)
        return super().regulariser(explicit) + 0.5 * float(np.einsum("ij,ij", coefficients, scores))

    def write(self, batch: Terms, first: int, rows: Array) -> None:
        super().write(batch, first, rows)
        if batch.points is not None:
            terms = self.pool[rows["start"][0] :][: rows["length"].sum()]
            local, places = np.unique(terms["point"], return_inverse=True)
            if batch.names is None:
                names = [hashlib.blake2b(batch.points[point].tobytes()).digest() for point in local]
            else:
                names = [batch.names[point] for point in local]
            terms["point"] = self._register(batch.points[local], names)[places]

    def prepare(self, rows: Array, upcoming: Array) -> None:
        needed = self._points_of(rows)
        # Kernels are far cheaper for each value when many columns are computed at once.
        room = min(self.cache.size // 4, _CALL_VALUES // self.count, self.cache.size - len(needed))
        likely = np.setdiff1d(self._points_of(upcoming[upcoming["awake"]]), needed)[: max(room, 0)]
        self._load(np.concatenate([needed, likely]))

    def push(self, rows: Array, chosen: Array, steps: Array) -> None:
        terms = self.pool[self._entries(rows[chosen])]
        values = terms["value"] * np.repeat(steps, rows["length"][chosen])
        explicit, change = terms["point"] == EXPLICIT, np.zeros((self.channels, self.count))
        places = terms["channel"][explicit]
        np.add.at(self.weights, places, values[explicit] * self.inverse[places])
        np.add.at(change, (terms["channel"][~explicit], terms["point"][~explicit]), values[~explicit])
        self.shift(change)

    def shift(self, change: Array) -> None:
        """Add to the coefficients, and keep the scores true."""
        _, coefficients, scores = self.parts(self.weights)
        coefficients += change
        moved = np.flatnonzero(change.any(axis=0))
        moved = moved[np.argsort(self.cache.slots[moved] < 0, kind="stable")]  # use before evicting
        step = max(1, min(self.cache.size, _CALL_VALUES // max(self.count, 1)))
        for first in range(0, len(moved), step):
            points = moved[first : first + step]
            self._load(points)
            scores += change[:, points] @ self.cache.columns[self.cache.slots[points], : self.count]

    def compact(self, rows: Array) -> None:
        super().compact(rows)
        if not self.forgets or not self.count:
            return
        terms = self.pool[: self.used]
        kept, terms["point"] = np.unique(terms["point"], return_inverse=True)
        if len(np.setdiff1d(_support(self.parts(self.solution)[1]), kept)):
            self.solution[:] = self.weights
        for part in (*self.parts(self.weights)[1:], *self.parts(self.solution)[1:]):
            part[:, : len(kept)] = part[:, kept]
            part[:, len(kept) :] = 0
        for new, old in enumerate(kept):
            self._items[new] = self._items[old]
        names = list(self._numbers)
        self._numbers = {names[old]: new for new, old in enumerate(kept)}
        self.cache.keep(kept)
        self.count = len(kept)
        self._refresh()

    def _entries(self, rows: Array) -> Array:
        ends = np.cumsum(rows["length"])
        return np.arange(rows["length"].sum()) + np.repeat(
            rows["start"] - ends + rows["length"], rows["length"]
        )

    def _points_of(self, rows: Array) -> Array:
        points = np.unique(self.pool["point"][self._entries(rows)])
        return points[points != EXPLICIT]

    def _load(self, points: Array) -> None:
        missing = self.cache.claim(points)
        step = max(1, _CALL_VALUES // self.count)
        for first in range(0, len(missing), step):
            part = missing[first : first + step]
            self.cache.fill(part, _evaluate(self.gram, self._items[part], self._known_items()))
        self._refresh()

    def _known_items(self) -> Any:
        return self._items if self._fixed else self._items[: self.count]

    def _register(self, points: Array, names: Sequence[Hashable]) -> Array:
        """The number of each point. New ones get their scores, and their entries in the cached columns."""
        numbers = np.array([self._numbers.setdefault(name, len(self._numbers)) for name in names], int)
        distinct, firsts = np.unique(numbers, return_index=True)
        new = points[firsts[distinct >= self.count]]
        if self.count + len(new) > self._stride:
            self._widen((self.count + len(new)) * 3 // 2)
            items = np.empty((self._stride, *new.shape[1:]), new.dtype)
            if self.count:
                items[: self.count] = self._known_items()
            self._items = items
        step = max(1, _CALL_VALUES // self._stride)
        for first in range(0, len(new), step):
            part, old = new[first : first + step], self.count
            self.count += len(part)
            self._items[old : self.count] = part
            values = _evaluate(self.gram, part, self._known_items())
            for _, coefficients, scores in map(self.parts, (self.weights, self.solution)):
                scores[:, old:] = coefficients @ values.T
            self.cache.append(values)
        self._refresh()
        return numbers

    def _widen(self, stride: int) -> None:
        before = *self.parts(self.weights), *self.parts(self.solution)
        self._stride = stride
        self.weights, self.solution, self._blank = np.zeros(
            (3, self.layout.size + 2 * self.channels * stride)
        )
        for new, old in zip((*self.parts(self.weights), *self.parts(self.solution)), before, strict=True):
            new[...] = old
        self.cache.widen(stride)

    def _refresh(self) -> None:
        at, cache = self.layout.size, self.cache
        scores_at = at + self.channels * self._stride
        self.points = KernelPoints(cache.columns, cache.slots, at, scores_at, self._stride, self.count)
