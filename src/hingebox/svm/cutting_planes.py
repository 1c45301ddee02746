"""Cutting planes for the structural SVM (Tsochantaridis et al. 2005; Joachims, Finley and Yu 2009)."""

from typing import Any

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.parallel import Executor
from hingebox.svm.blocks import Array
from hingebox.svm.one_slack import OneSlack
from hingebox.svm.task import Task
from hingebox.svm.working_set import WorkingSet

# Between searches, the gap on the cached constraints is brought down to a share of the true one, and the
# weights keep a share of their old values. While the cache knows too little, weights that fit it swing far
# and find poor constraints. The sign of that is a pass that leaves more than _SLOW of the gap.
_BOLD, _CAUTIOUS, _SLOW = (0.3, 0.0), (0.8, 0.5), 0.25
_ASCENT_EPOCHS = 300
# A constraint goes when this many searches in a row find it unused.
_PATIENCE = 2
# The first weights come from this many samples or more, then from twice as many, and so on.
_FIRST_SAMPLES, _GROWTH_EPOCHS, _WEIGHTS_FOR_A_SAMPLE = 16, 2, 2048
# A hard margin's slacks cost this many times the squared norm limit, and are nil below the second figure.
_HARD_COST, _NO_SLACK = 1e6, 1e-9


class CuttingPlanes:
    """Minimises ``½‖w‖² + C Σ shares[i] ξᵢ``.

    ``best`` holds the frozen weights with the least objective so far, which is ``primal``.
    ``primal_curve`` and ``dual_curve`` have an entry for each search of all samples.
    """

    primal: float
    dual: float
    # The gap without what an inexact search may have missed, which no further pass can close.
    reducible_gap: float
    # Whether a search that claimed to be exact was caught out.
    search_missed = False

    def __init__(self, task: Task, shares: Array, one_slack: bool, cache_bytes: int, seed: int) -> None:
        self.task, self.shares = task, shares
        self.cache = WorkingSet(task.new_store(), cache_bytes, seed)
        self.solver: WorkingSet | OneSlack = OneSlack(self.cache, seed) if one_slack else self.cache
        self.best: Any = self.cache.weights
        self._samples = np.flatnonzero(shares)
        self._random = np.random.default_rng(seed)
        self._cost, self._stretch, self._hard, self._cold = 1.0, 1.0, False, not one_slack
        self._restart()

    @property
    def gap(self) -> float:
        return _relative_gap(self.primal, self.dual)

    def suggest(self, weights: Array) -> None:
        """Start from these weights, if they fit."""
        store = self.cache.store
        if weights.shape == store.solution.shape:
            store.solution[:] = np.clip(weights, store.layout.spread("lower"), store.layout.spread("upper"))
            self._cold = False

    def set_cost(self, C: float, tol: float, max_norm: float) -> None:
        """A hard margin is met exactly by aiming for one slightly wider, at a very high cost."""
        self._hard, self._max_norm = bool(np.isinf(C)), max_norm
        stretch = 1 + tol / 4 if self._hard else 1.0
        if stretch != self._stretch:
            self.forget(self.cache.keys)
        self._stretch = stretch
        self._scale_to(_HARD_COST * max_norm**2 / self.shares[self._samples].min() if self._hard else C)
        self._restart()

    def forget(self, samples: Array) -> None:
        """These samples' constraints no longer hold."""
        self.solver.drop(samples)
        self._restart()

    def return_to_best(self) -> None:
        """Make ``best`` the solution again, if later weights were worse."""
        self.cache.store.thaw(self.best)
        self.cache.moved()

    def run(self, tol: float, max_passes: int, executor: Executor) -> None:
        """Alternate searches and ascents until a search shows the gap to be ``tol`` or less."""
        if self._cold and not self._hard:
            self._grow(executor)
        if not self.primal_curve:
            self.certify(executor)
        previous = np.inf
        while self.reducible_gap > tol and len(self.primal_curve) < max_passes:
            share, inertia = _CAUTIOUS if self._distance > _SLOW * previous else _BOLD
            previous = self._distance
            self.solver.ascend(max(share * self._distance, 0.5 * tol * self.dual), _ASCENT_EPOCHS, inertia)
            self.cache.prune(_PATIENCE)
            self.certify(executor)

    def certify(self, executor: Executor) -> None:
        """Search every sample at one ``w``, which bounds the optimum from above and finds new constraints."""
        store, self._cold = self.cache.store, False
        frozen, regulariser = store.freeze(store.solution), store.regulariser(store.solution)
        dual = max(self.dual, self._dual())
        if regulariser < -1e-9 * abs(dual):
            raise HingeboxError("the kernel is not positive semi-definite, so there is no optimum to find")
        slacks = self._search(self._samples, executor)
        primal = reducible = regulariser + self._cost * float(self.shares @ slacks)
        unmoved = self.task.foreign and np.isclose(regulariser, store.regulariser(store.solution), 1e-9, 0)
        if unmoved and self.task.exact:
            self.search_missed |= bool((self.cache.slacks > slacks[self.cache.keys] + self._noise()).any())
        exact = self.task.exact and not self.search_missed
        if not exact:  # the cache may know more than this search found, and only that can be lowered
            reducible = self.cache.primal
            primal = max(primal, reducible)
        self._distance = min(reducible, self.primal if exact else np.inf) - dual
        if self._hard:
            primal = regulariser if slacks.max() <= _NO_SLACK else np.inf
            if not exact:
                reducible = regulariser if self.cache.slacks.max(initial=0) <= _NO_SLACK else np.inf
        if primal <= self.primal or not exact:
            self.primal, self.best = primal, frozen
        self.dual = dual
        self.reducible_gap = self.gap if exact else _relative_gap(reducible, dual)
        self.primal_curve.append(primal)
        self.dual_curve.append(dual)

    def _noise(self) -> float:
        """How far short of the maximum a search may fall by rounding, or a hard margin's widening."""
        return (1e-4 + self._stretch - 1) * float(self.cache.rows["margin"].max(initial=0))

    def _restart(self) -> None:
        """The objective has changed, so the bounds on it no longer hold."""
        self.primal, self.dual, self.reducible_gap = np.inf, 0.0, np.inf
        self.primal_curve: list[float] = []
        self.dual_curve: list[float] = []

    def _dual(self) -> float:
        if not self._hard:
            return self.solver.dual
        rows, store = self.solver.rows, self.cache.store
        gain = float(rows["alpha"] @ rows["margin"])
        dual = self.solver.dual - gain + gain / self._stretch
        if gain and not len(store.limits.places):  # any multiple of the dual variables is allowed too
            dual = (gain / self._stretch) ** 2 / max(4 * (gain - self.solver.dual), 1e-12 * gain)
        if 2 * dual > self._max_norm**2:
            raise HingeboxError(
                f"the data is not separable with a margin of 1/{self._max_norm:g} (that is, ‖w‖ ≤ max_norm); "
                "use a finite C, or raise max_norm"
            )
        return dual

    def _search(self, samples: Array, executor: Executor) -> Array:
        oracle, slacks = self.task.oracle(self.cache.store, not self.primal_curve), np.zeros(len(self.shares))

        size = self.task.chunk
        chunks = [samples[at : at + size] for at in range(0, len(samples), size)]
        for chunk, (batch, bounds) in zip(chunks, executor.map(oracle, chunks), strict=True):
            slacks[chunk], costs = bounds, self._cost * self.shares[batch.keys]
            self.cache.add(batch._replace(costs=costs, margins=self._stretch * batch.margins))
        return slacks

    def _scale_to(self, cost: float) -> None:
        self.solver.scale_costs(cost / self._cost)
        self._cost = cost

    def _grow(self, executor: Executor) -> None:
        """Solve roughly on ever larger samples, so that the first whole search meets useful weights."""
        cost, shuffled, done = self._cost, self._random.permutation(self._samples), 0
        # Every stage makes passes over all of w, which too few samples do not repay.
        fewest = max(_FIRST_SAMPLES, len(self.cache.store.weights) // _WEIGHTS_FOR_A_SAMPLE)
        for halvings in range((len(shuffled) // fewest).bit_length() - 1, 0, -1):
            size = len(shuffled) >> halvings
            self._scale_to(cost / self.shares[shuffled[:size]].sum())
            # The first samples met the worst weights, and are few, so they are searched again.
            self._search(np.sort(shuffled[done if halvings < 3 else 0 : size]), executor)
            self.cache.ascend(0.0, _GROWTH_EPOCHS)
            self.best, done = self.cache.weights, size
        self._scale_to(cost)


def _relative_gap(primal: float, dual: float) -> float:
    if np.isinf(primal):
        return np.inf
    return max(primal - dual, 0.0) / primal if primal > 0 else 0.0
