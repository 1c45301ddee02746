"""The kernel cache: whole columns in one buffer of fixed size; the least recently asked for go first."""

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.svm.blocks import Array


class ColumnCache:
    """The column of ``point`` is ``columns[slots[point]]``, unless that slot is -1."""

    def __init__(self, capacity: int) -> None:
        self._buffer = np.empty(capacity // 8)
        self.columns = self._buffer[:0].reshape(0, 0)
        self.slots = np.empty(0, np.int64)
        self._stamps = np.empty(0, np.int64)  # for each slot; 0 if it is free
        self._clock = 0

    @property
    def size(self) -> int:
        return len(self.columns)

    def widen(self, points: int) -> None:
        """Make columns long enough for this many points, in place. Fewer of them then fit."""
        size = min(len(self._buffer) // points, points)
        columns, stamps = self._buffer[: size * points].reshape(size, points), np.zeros(size, np.int64)
        self.slots[self.slots >= size] = -1
        for slot in np.sort(self.slots[self.slots >= 0])[::-1]:
            columns[slot, : len(self.slots)], stamps[slot] = self.columns[slot], self._stamps[slot]
        self.columns, self._stamps = columns, stamps
        self.slots = np.concatenate([self.slots, np.full(points - len(self.slots), -1)])

    def claim(self, points: Array) -> Array:
        """Make room for those of ``points`` that have no column, evicting none of the others; return them."""
        if len(points) > self.size:
            megabytes = 1 + len(points) * len(self.slots) * 8 // 2**20
            raise HingeboxError(f"the kernel cache cannot hold one sample's columns: give it {megabytes} MB")
        self._clock += 1
        slots = self.slots[points]
        self._stamps[slots[slots >= 0]] = self._clock
        missing = points[slots < 0]
        shortage = len(missing) - np.count_nonzero(self._stamps == 0)
        if shortage > 0:
            taken = np.flatnonzero(self._stamps)
            evicted = taken[np.argsort(self._stamps[taken], kind="stable")[:shortage]]
            self._stamps[evicted] = 0
            self.slots[np.isin(self.slots, evicted)] = -1
        return missing

    def fill(self, points: Array, values: Array) -> None:
        """Store the columns of as many of ``points`` as have a free slot."""
        free = np.flatnonzero(self._stamps == 0)[: len(points)]
        self.columns[free, : values.shape[1]] = values[: len(free)]
        self.slots[points[: len(free)]] = free
        self._clock += 1
        self._stamps[free] = self._clock

    def append(self, values: Array) -> None:
        """Take in the newest points, given their whole columns."""
        old, count = values.shape[1] - len(values), values.shape[1]
        cached = np.flatnonzero(self.slots >= 0)
        self.columns[self.slots[cached], old:count] = values[:, cached].T
        self.fill(np.arange(old, count), values)

    def keep(self, points: Array) -> None:
        """Forget all other points, and number these from 0."""
        slots = self.slots[points]
        for slot in slots[slots >= 0]:
            self.columns[slot, : len(points)] = self.columns[slot, points]
        self._stamps[np.setdiff1d(np.arange(self.size), slots)] = 0
        self.slots[:] = -1
        self.slots[: len(points)] = slots
