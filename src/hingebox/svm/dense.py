"""The store for dense vectors that each cover one contiguous span of ``w``."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hingebox.errors import HingeboxError
from hingebox.jit import inline, kernel
from hingebox.svm.blocks import Array, Layout
from hingebox.svm.compiled import prefetch
from hingebox.svm.store import Limits, Store, enforce


class Constraints(NamedTuple):
    """A batch of constraints ``w[offset : offset + width] · vector ≥ margin − ξ[key]``.

    ``vectors`` is ``(n, width)``; ``costs``, ``offsets`` and ``margins`` may be single numbers.
    A slack keeps the cost of its first constraint.
    """

    keys: ArrayLike
    costs: ArrayLike
    vectors: Array
    offsets: ArrayLike = 0
    margins: ArrayLike = 1.0
    scales: Array | None = None
    """For whole-number vectors, what one unit of each is worth."""

    def quantised(self, dtype: Any) -> "Constraints":
        """The batch in whole numbers, each vector's largest entry at the limit of ``dtype``."""
        vectors = np.ascontiguousarray(self.vectors, np.float32)
        scales, whole = (
            np.maximum(_peaks(vectors), 1e-30) / np.iinfo(dtype).max,
            np.empty_like(vectors, dtype),
        )
        _quantise(vectors, 1 / scales, whole)
        return self._replace(vectors=whole, scales=scales)


def _peaks(vectors: Array) -> Array:
    peaks = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
    if not np.isfinite(peaks).all():
        raise HingeboxError("a constraint's vector holds NaN or infinity")
    return peaks


@inline
def _extent(row: np.void) -> slice:
    return slice(row["start"], row["start"] + row["length"])


class DenseView(NamedTuple):
    pool: Array
    weights: Array
    inverse: Array
    limits: Limits

    def dots(self, rows: Array, chosen: Array, count: int, out: Array) -> None:
        real = self.weights.dtype.type
        for i in range(count):
            row = rows[chosen[i]]
            vector, weights, total = self.pool[_extent(row)], self.weights[row["offset"] :], real(0)
            for at in range(len(vector)):
                total += real(vector[at]) * weights[at]
            out[i] = total * row["scale"]

    def products(self, rows: Array, row: int, chosen: Array, count: int, out: Array) -> None:
        real, one = self.weights.dtype.type, rows[row]
        for i in range(count):
            other = rows[chosen[i]]
            begin = max(one["offset"], other["offset"])
            first = self.pool[_extent(one)][begin - one["offset"] :]
            second = self.pool[_extent(other)][begin - other["offset"] :]
            inverse, total = self.inverse[begin:], real(0)
            for at in range(min(len(first), len(second))):
                total += real(first[at]) * real(second[at]) * inverse[at]
            out[i] = np.float64(total) * one["scale"] * other["scale"]

    def move(self, rows: Array, chosen: Array, count: int, steps: Array) -> None:
        real = self.weights.dtype.type
        for i in range(count):
            if steps[i] != 0:
                row = rows[chosen[i]]
                vector, step = self.pool[_extent(row)], real(steps[i] * row["scale"])
                weights, inverse = self.weights[row["offset"] :], self.inverse[row["offset"] :]
                for at in range(len(vector)):
                    weights[at] += step * real(vector[at]) * inverse[at]
        enforce(self.limits, self.weights)

    def ready(self, rows: Array, chosen: Array, count: int) -> bool:
        return True

    def expect(self, soon: np.void, later: np.void) -> None:
        prefetch(self.pool, soon["start"])


class DenseStore(Store):
    """Keeps vectors as float64, or with float32 weights as float32, or as int16 or int8 with a scale for each."""

    def __init__(self, layout: Layout, dtype: DTypeLike = np.float32) -> None:
        super().__init__(layout, dtype, np.promote_types(dtype, np.float32))

    def view(self, weights: Array) -> DenseView:
        return DenseView(self.pool, weights, self.inverse, self.limits)

    def lengths(self, batch: Constraints) -> Array:
        count, width = batch.vectors.shape
        if count and not 0 <= np.min(batch.offsets) <= np.max(batch.offsets) <= self.layout.size - width:
            raise HingeboxError(f"vectors of width {width} reach outside the {self.layout.size} weights")
        return np.full(count, width)

    def write(self, batch: Constraints, first: int, rows: Array) -> None:
        part = slice(first, first + len(rows))
        rows["offset"] = np.broadcast_to(batch.offsets, len(batch.vectors))[part]
        vectors, scales = batch.vectors[part], None if batch.scales is None else batch.scales[part]
        if self.pool.dtype.kind == "f":
            _peaks(vectors)
        elif scales is None:
            whole = batch._replace(vectors=vectors).quantised(self.pool.dtype)
            vectors, scales = whole.vectors, whole.scales
        rows["scale"] = 1 if scales is None else scales
        self.pool[rows["start"][0] :][: vectors.size].reshape(vectors.shape)[...] = vectors

    def read(self, row: np.void) -> Array:
        """One constraint's vector, as it is stored."""
        return self.pool[row["start"] :][: row["length"]] * row["scale"]


@kernel
def _quantise(vectors: Array, factors: Array, target: Array) -> None:
    for row in range(len(vectors)):
        factor = factors[row]
        for at in range(vectors.shape[1]):
            target[row, at] = np.int32(np.rint(vectors[row, at] * factor))
