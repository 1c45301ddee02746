"""The solver's loop over epochs: shuffling, shrinking, proximal steps and averaging."""

from collections.abc import Iterator

import numpy as np

from hingebox.svm import ascent
from hingebox.svm.blocks import Array
from hingebox.svm.store import Store
from hingebox.svm.table import Table

# Multiplications in one compiled call: far less than a second's work, so Ctrl-C is heard.
_CALL_WORK = 1 << 26
# The average takes in the weights this often in an epoch, but no more often than every so many visits.
_SNAPSHOTS, _SNAPSHOT_VISITS = 16, 256
# Shrinking sets aside constraints further from mattering than this share of a block's mean spread.
_REACH = 0.5
# The lag is held near this share of the blocks' gaps.
_LAG_SHARE = 0.3
# Many blocks of little work are visited in runs of neighbours, or finding each would cost more than using it.
_RUN, _RUNS_FROM, _RUN_WORK = 16, 4096, 4096


def calls(store: Store, table: Table, blocks: int, most: int = 1 << 30) -> Iterator[slice]:
    """Runs of ``blocks``, each short enough for one compiled call."""
    step = max(1, min(most, _CALL_WORK * (len(table.edges) - 1) // max(store.work, 1)))
    return (slice(first, min(first + step, blocks)) for first in range(0, blocks, step))


class Sweeper:
    """Dual ascent is slow when C is large, so each epoch works on a better conditioned problem instead.

    That one is also drawn towards the last epoch's weights (the proximal point method): its weights follow
    the dual variables only by the share ``response``, and so those can take longer steps. The duality gap
    is then the blocks' gaps plus the weights' lag, and ``response`` is steered to keep the two in balance.
    """

    def __init__(self, store: Store, seed: int) -> None:
        self.store, self.epochs, self.response = store, 0, 1.0
        # Rounding errors in the weights reach their target divided by the response.
        self._least_response = 1e-6 if store.weights.dtype == np.float64 else 0.02
        self._random = np.random.default_rng(seed)

    def run(self, table: Table, scratch: ascent.Scratch, enough: float, max_epochs: int) -> Array:
        """Sweep until the estimated gap is ``enough``, and return the average of the later weights.

        Each visit overshoots on behalf of one block, so the average has a much lower objective than any iterate.
        """
        store, blocks = self.store, len(table.edges) - 1
        target, centre = store.unclipped(), store.solution
        average, visits, last = centre.copy(), 0, self.epochs + max_epochs
        # An epoch of few blocks is repeated until it has cost as much as the passes over w between epochs.
        least = len(target) * blocks // max(store.work, 1)
        table.rows["awake"] = True
        order, reach = np.arange(blocks), np.inf
        while self.epochs < last:
            response = self.response if blocks > 1 else 1.0
            store.assign(centre + response * (target - centre))
            start, before = store.unclipped(), visits
            try:
                while True:
                    order, totals = self._shuffled(order), np.zeros(3)
                    stride = max(len(order) // _SNAPSHOTS, _SNAPSHOT_VISITS, least)
                    for part in calls(store, table, len(order), stride):
                        self._sweep(table, order[part], reach, response, scratch, totals)
                        visits += part.stop - part.start
                        if part.stop < len(order) or visits - before >= least:
                            average += _share(part.stop - part.start, visits) * (store.weights - average)
                    self.epochs += 1
                    gap, spread, moved = totals
                    order, reach = order[order >= 0], _REACH * spread / max(moved, 1)
                    if visits - before >= least or gap <= enough or self.epochs >= last:
                        break
                if visits - before < least or not blocks:
                    average += _share(visits - before, visits) * (store.weights - average)
            finally:
                centre = store.weights.copy()
                target += (store.unclipped() - start) / response
                store.assign(target)
            lag = max(store.regulariser(store.weights - centre), 0.0)
            if gap + lag <= enough:
                break
            balance = (lag / (_LAG_SHARE * gap)) ** 0.25 if gap else np.inf
            self.response = min(max(response * min(max(balance, 0.7), 1.5), self._least_response), 1.0)
            if not moved and response == 1:
                break
        return average if blocks > 1 else store.weights

    def _shuffled(self, blocks: Array) -> Array:
        if len(blocks) < _RUNS_FROM or self.store.work > _RUN_WORK * len(blocks):
            return self._random.permutation(blocks)
        blocks, whole = np.sort(blocks), len(blocks) - len(blocks) % _RUN
        return np.concatenate(
            [self._random.permutation(blocks[:whole].reshape(-1, _RUN)).ravel(), blocks[whole:]]
        )

    def _sweep(
        self,
        table: Table,
        order: Array,
        reach: float,
        response: float,
        scratch: ascent.Scratch,
        totals: Array,
    ) -> None:
        store, edges = self.store, table.edges
        while True:
            done = ascent.sweep(store.view(store.weights), table, order, reach, response, scratch, totals)
            if not len(order := order[done:]):
                return
            upcoming = np.concatenate([np.arange(edges[block], edges[block + 1]) for block in order[:32]])
            store.prepare(table.rows[edges[order[0]] : edges[order[0] + 1]], table.rows[upcoming])


def _share(recent: int, visits: int) -> float:
    """The weight of the latest visits in an average where the k-th counts as k²."""
    return 1 - (1 - recent / visits) ** 3 if visits else 1.0
