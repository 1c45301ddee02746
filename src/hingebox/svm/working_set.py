"""The working set: cached constraints, their dual variables, and the solver's loop over them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hingebox.svm import ascent
from hingebox.svm.blocks import Array, Layout
from hingebox.svm.store import Store, blend
from hingebox.svm.sweeps import Sweeper, calls
from hingebox.svm.table import ROW, Table, age, empty_table, merged, new_rows

# Eviction frees this share of the capacity at once, since each time it must solve and compact.
_HEADROOM = 0.25
# Rounding makes float32 weights drift from the dual variables, so they are summed afresh this often.
_REBUILD_EPOCHS = 100


class WorkingSet:
    """Minimises ``½‖w‖² + Σ cᵢ ξᵢ`` over the constraints ``w·v ≥ margin − ξᵢ`` that it holds.

    It stays within ``capacity`` bytes by dropping the unused constraints that are furthest from
    mattering. Support vectors are never dropped: if they alone outgrow it, ``nbytes`` passes ``capacity``,
    and the store may spill.
    """

    def __init__(self, store: Store, capacity: int = 1 << 30, seed: int = 0) -> None:
        self.store, self.capacity = store, capacity
        self._table = empty_table()
        self._waiting: list[Array] = []
        self._waiting_bytes, self._stale = 0, False
        self._sweeper = Sweeper(store, seed)
        self._room, self._rebuilt = capacity, 0
        self._scratch = ascent.Scratch.sized(1)
        self._slacks: Array | None = None

    def __len__(self) -> int:
        return len(self.table.rows)

    @property
    def epochs(self) -> int:
        return self._sweeper.epochs

    @property
    def table(self) -> Table:
        if self._stale:
            self._merge()
        return self._table

    @property
    def rows(self) -> Array:
        """A record for each constraint, sorted by key: ``key``, ``cost``, ``margin``, ``alpha``."""
        return self.table.rows

    @property
    def keys(self) -> Array:
        """The slacks that have constraints, in order."""
        return self.rows["key"][self.table.edges[:-1]]

    @property
    def weights(self) -> Any:
        """A copy of ``w``; for a kernel store, an ``Expansion``."""
        return self.store.freeze(self.store.solution)

    @property
    def nbytes(self) -> int:
        return self.store.nbytes + self._waiting_bytes + sum(part.nbytes for part in self._table)

    @property
    def slacks(self) -> Array:
        """``ξ`` for each of ``keys``. Reading it also brings ``rows["violation"]`` up to date."""
        if self._slacks is None:
            slacks, view = np.empty(len(self.table.edges) - 1), self.store.view(self.store.solution)
            for part in calls(self.store, self.table, len(slacks)):
                ascent.measure(view, self.table, part.start, part.stop, self._scratch, slacks)
            self._slacks = slacks
        return self._slacks

    @property
    def primal(self) -> float:
        """The objective on the cached constraints."""
        costs = self.rows["cost"][self.table.edges[:-1]]
        return self.store.regulariser(self.store.solution) + float(np.einsum("i,i", costs, self.slacks))

    @property
    def dual(self) -> float:
        """A lower bound on the optimum, whatever constraints are still to be found."""
        rows = self._table.rows  # those that wait to be merged have no weight yet
        return float(np.einsum("i,i", rows["alpha"], rows["margin"])) - self.store.conjugate()

    @property
    def gap(self) -> float:
        """The relative duality gap on the cached constraints."""
        primal = self.primal
        return (primal - self.dual) / primal if primal > 0 else 0.0

    def add(self, *batches: Any) -> None:
        """Add batches of constraints. One that its slack already has is skipped."""
        store = self.store
        for batch in batches:
            lengths = store.lengths(batch)
            rows = new_rows(batch.keys, batch.costs, batch.margins, lengths)
            ends, first = np.cumsum(lengths * store.pool.itemsize + ROW.itemsize), 0
            while first < len(rows):
                taken = ends[first - 1] if first else 0
                last = int(np.searchsorted(ends, taken + self._room - self.nbytes, "right"))
                if last <= first:
                    self._make_room(int(ends[first] - taken))
                    continue
                part, stops = rows[first:last], store.used + np.cumsum(lengths[first:last])
                part["start"] = stops - lengths[first:last]
                store.reserve(int(stops[-1]), self._room)
                store.write(batch, first, part)
                store.used, first = int(stops[-1]), last
                self._waiting.append(part)
                self._waiting_bytes += part.nbytes
                self._slacks, self._stale = None, True

    def drop(self, keys: ArrayLike) -> None:
        """Remove these slacks and all their constraints. The others keep their dual variables."""
        self._remove(np.isin(self.rows["key"], keys))

    def replace(self, *batches: Any) -> None:
        """Make these the only constraints of their slacks. They inherit the slacks' dual weight."""
        if not batches:
            return
        keys, held = self.keys, np.add.reduceat(self.rows["alpha"] / self.rows["cost"], self.table.edges[:-1])
        replaced = np.concatenate([np.asarray(batch.keys, np.int64) for batch in batches])
        self.drop(replaced)
        self.add(*batches)
        firsts = self.table.edges[:-1]
        unused = np.add.reduceat(self.rows["alpha"], firsts) == 0
        heirs = firsts[unused & np.isin(self.keys, np.intersect1d(keys, replaced))]
        steps = np.minimum(held[np.searchsorted(keys, self.rows["key"][heirs])], 1) * self.rows["cost"][heirs]
        self.rows["alpha"][heirs] = steps
        self.store.push(self.rows, heirs, steps)

    def prune(self, patience: int) -> None:
        """Drop the constraints that were unused at this many calls in a row."""
        self._dropped(age(self.rows, patience))

    def scale_costs(self, factor: float) -> None:
        """Multiply every cost, as when C changes. The next solve starts warm."""
        self.rows["cost"] *= factor
        if factor < 1:
            self.rows["alpha"] *= factor
            self.store.scale(factor)

    def set_layout(self, layout: Layout) -> None:
        """Change the blocks' regularisation or bounds, and keep the constraints and dual variables."""
        self.store.set_layout(layout)
        self.table.gram[:] = np.nan
        self._rebuild()
        self.store.solution[:] = self.store.weights
        self.moved()

    def solve(self, tol: float = 1e-3, max_epochs: int = 1000) -> bool:
        """Ascend until ``gap ≤ tol``, and say whether that was reached."""
        last = self.epochs + max_epochs
        while self.gap > tol and self.epochs < last:
            if self.epochs >= self._rebuilt + _REBUILD_EPOCHS:
                self._rebuild()
            primal, dual = self.primal, self.dual
            self.ascend(
                max(0.5 * tol * dual, 0.05 * (primal - dual)), min(last - self.epochs, _REBUILD_EPOCHS)
            )
        return self.gap <= tol

    def ascend(self, enough: float, max_epochs: int, inertia: float = 0.0) -> None:
        """Sweep until the gap, as estimated on the way, is ``enough``. ``w`` keeps the share ``inertia``."""
        solution = self.store.solution
        try:
            average = self._sweeper.run(self.table, self._scratch, enough, max_epochs)
            blend(solution, average, 1 - inertia)
        finally:
            self.moved()

    def moved(self) -> None:
        """Take note that the store's solution has changed."""
        self.rows["violation"] = np.nan
        self._slacks = None

    def _rebuild(self) -> None:
        support, self._rebuilt = np.flatnonzero(self.rows["alpha"]), self.epochs
        self.store.reset()
        self.store.push(self.rows, support, self.rows["alpha"][support])

    def _compact(self) -> None:
        before = self.store.solution.copy()
        self.store.compact(self.rows)
        if not np.array_equal(before, self.store.solution):
            self.moved()

    def _merge(self) -> None:
        # As bytes, since NumPy copies records field by field.
        added = np.concatenate([np.empty(0, np.uint8), *(rows.view(np.uint8) for rows in self._waiting)])
        self._table = merged(self._table, added.view(ROW), self.store.pool)
        self._waiting, self._waiting_bytes, self._stale = [], 0, False
        self._scratch = ascent.Scratch.sized(int(np.diff(self.table.edges).max(initial=0)) + 1)
        self._slacks = None

    def _remove(self, unwanted: Array) -> None:
        dropped = np.flatnonzero(unwanted)
        support = dropped[self.rows["alpha"][dropped] > 0]
        if len(support):
            self.store.push(self.rows, support, -self.rows["alpha"][support])
            self.rows["alpha"][support] = 0
        entries = self.rows["length"].sum(where=~unwanted)
        self.rows["kept"][dropped] = False
        self._dropped(entries)

    def _dropped(self, entries_left: int) -> None:
        self._slacks, self._stale = None, True  # the next merge leaves out the rows that are not kept
        if self.store.used > 4 * entries_left:
            self._compact()

    def _make_room(self, needed: int) -> None:
        """Free a share of the capacity, and ``needed`` bytes at least."""
        self._compact()
        wanted = max(needed, int(_HEADROOM * self.capacity))
        if self.nbytes + wanted > self.capacity:
            self.solve(0.02, 30)  # only now is it known which of the newest constraints matter
            distance = np.repeat(self.slacks, np.diff(self.table.edges)) - self.rows["violation"]
            # The worst constraint of a violated slack is a support vector in all but name.
            unused = np.flatnonzero(
                (self.rows["alpha"] == 0) & ((distance > 0) | (self.rows["violation"] <= 0))
            )
            unused = unused[np.argsort(-distance[unused], kind="stable")]
            freed = np.cumsum(self.rows["length"][unused]) * (self.nbytes / max(self.store.used, 1))
            unwanted = np.zeros(len(self), bool)
            unwanted[unused[: np.searchsorted(freed, self.nbytes + wanted - self.capacity) + 1]] = True
            self._remove(unwanted)
            self._compact()
        self._room = max(self.capacity, self.nbytes + max(needed, self.nbytes // 8))
        self.store.release()
