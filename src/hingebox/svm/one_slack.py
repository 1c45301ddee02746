"""The 1-slack formulation (Joachims, Finley and Yu 2009): each plane sums one constraint of every sample."""

from typing import Any

import numpy as np

from hingebox.svm.blocks import Array
from hingebox.svm.dense import Constraints, DenseStore
from hingebox.svm.kernel_store import KernelStore, differences
from hingebox.svm.working_set import WorkingSet

_PLANE_PATIENCE = 50
_PLANE_GRAM_BYTES = 1 << 26
_PLANES_BETWEEN_SEARCHES = 50


class OneSlack:
    """Stands in for the n-slack working set, which here is only the cache that planes are built from.

    A plane is the sum of each sample's most violated cached constraint, times its cost. All share one slack.
    """

    def __init__(self, cache: WorkingSet, seed: int) -> None:
        self.cache, self._seed = cache, seed
        if isinstance(cache.store, KernelStore):
            cache.store.forgets = False  # planes refer to points by number
        self._start()

    def _start(self) -> None:
        store = self.cache.store
        if isinstance(store, KernelStore):
            planes: Any = KernelStore(self._gram, _PLANE_GRAM_BYTES)
        else:
            planes = DenseStore(store.layout, np.float64)
        self.master, self._cost, self._made = WorkingSet(planes, self.cache.capacity, self._seed), 1.0, 0

    @property
    def rows(self) -> Array:
        return self.master.rows

    @property
    def dual(self) -> float:
        return self.master.dual

    def scale_costs(self, factor: float) -> None:
        self.cache.scale_costs(factor)
        self.master.scale_costs(factor)
        self._follow()

    def drop(self, keys: Array) -> None:
        self.cache.drop(keys)
        self._start()
        self._follow()

    def ascend(self, enough: float, max_epochs: int, inertia: float) -> None:
        """Add planes from the cache until the gap on the cached constraints is ``enough`` or less."""
        if self.cache.rows["alpha"].any():  # a full cache solved its own problem, to see what it could drop
            self.cache.rows["alpha"] = 0
        for _ in range(_PLANES_BETWEEN_SEARCHES):
            gap = self.cache.primal - self.master.dual
            if gap <= enough:
                return
            self._add_plane()
            self.master.ascend(0.1 * gap, max_epochs)
            self.master.prune(_PLANE_PATIENCE)
            self._follow()

    def _add_plane(self) -> None:
        cache, store = self.cache, self.cache.store
        slacks = np.repeat(cache.slacks, np.diff(cache.table.edges))
        worst = np.flatnonzero((cache.rows["violation"] == slacks) & (slacks > 0))
        worst = worst[np.diff(cache.rows["key"][worst], prepend=-1) > 0]
        cache.rows["idle"][worst] = -1
        if not len(self.master):
            self._cost = float(cache.rows["cost"][worst].sum()) or 1.0
        else:
            self._cost = float(self.master.rows["cost"][0])
        shares = cache.rows["cost"][worst] / self._cost
        margin = shares @ cache.rows["margin"][worst]
        store.reset()
        store.push(cache.rows, worst, shares)
        if isinstance(store, KernelStore):
            plane = np.empty(1, object)
            plane[0] = tuple(part.copy() for part in store.parts(store.weights))
            self._made += 1
            self.master.add(differences([0], self._cost, plane, None, margin)._replace(names=[self._made]))
        else:
            self.master.add(
                Constraints([0], self._cost, (store.unclipped() * store.penalty)[None], 0, margin)
            )

    def _follow(self) -> None:
        """Give the cache the master's weights."""
        store, weights = self.cache.store, self.master.weights
        if isinstance(store, KernelStore):
            store.reset()
            change = np.zeros((store.channels, store.count))
            for (explicit, coefficients, _), (share,) in zip(
                weights.points, weights.coefficients, strict=True
            ):
                store.weights[: len(explicit)] += share * explicit
                change[:, : coefficients.shape[1]] += share * coefficients
            store.shift(change)
        else:
            store.weights[:] = weights
        store.solution[:] = store.weights
        self.cache.moved()

    def _gram(self, first: Array, second: Array) -> Array:
        def product(one: Any, other: Any) -> float:
            older, newer = sorted((one, other), key=lambda plane: plane[1].size)
            explicit = (one[0] * self.cache.store.penalty) @ other[0]
            return float(explicit + np.einsum("ij,ij", older[1], newer[2][:, : older[1].shape[1]]))

        return np.array([[product(one, other) for other in second] for one in first])
