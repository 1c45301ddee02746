"""The solver's loop over epochs: shuffling, shrinking, proximal steps and averaging."""

from collections.abc import Iterator

import numpy as np

from hingebox.svm import ascent
from hingebox.svm.blocks import Array
from hingebox.svm.store import Store, blend
from hingebox.svm.table import Table

# Multiplications in one compiled call: far less than a second's work, so Ctrl-C is heard.
_CALL_WORK = 1 << 26
# The average takes in the weights this often in an epoch, but no more often than every so many visits.
_SNAPSHOTS, _SNAPSHOT_VISITS = 16, 256
# Shrinking sets aside constraints further from mattering than this share of a block's mean spread.
_REACH = 0.25
# The lag is held near the lesser of these multiples of an epoch's gaps and of its gain in the dual.
_LAG_TO_GAP, _LAG_TO_GAIN = 0.2, 6.0
# A new constraint jolts the dual by 1 / response, and that takes as many epochs to fade.
_LEAST_RESPONSE = 0.01
# Steering slows down after this many epochs, or the response would swing for ever.
_STEERING_EPOCHS = 60
# Many blocks of little work are visited in runs of neighbours, or finding each would cost more than using it.
_RUN, _RUNS_FROM, _RUN_WORK = 24, 4096, 4096


def calls(store: Store, table: Table, blocks: int, most: int = 1 << 30) -> Iterator[slice]:
    """Runs of ``blocks``, each short enough for one compiled call."""
    step = max(1, min(most, _CALL_WORK * (len(table.edges) - 1) // max(store.work, 1)))
    return (slice(first, min(first + step, blocks)) for first in range(0, blocks, step))


class _Average:
    """The average of the weights after each visit, where the k-th visit counts as k². It samples them."""

    def __init__(self, weights: Array) -> None:
        self.value, self.visits, self.counted = weights.copy(), 0, 0

    def take(self, weights: Array) -> None:
        share = 1 - (self.counted / self.visits) ** 3 if self.visits else 1.0
        blend(self.value, weights, share)
        self.counted = self.visits


class Sweeper:
    """Dual ascent is slow when C is large, so each epoch works on a better conditioned problem instead.

    That one is also drawn towards the last epoch's weights (the proximal point method): its weights follow
    the dual variables only by the share ``response``, and so those can take longer steps. The duality gap
    is then the blocks' gaps plus the weights' lag, and ``response`` is steered to keep the two in balance.
    """

    def __init__(self, store: Store, seed: int) -> None:
        self.store, self.epochs, self.response = store, 0, 1.0
        self._random = np.random.default_rng(seed)

    def run(self, table: Table, scratch: ascent.Scratch, enough: float, max_epochs: int) -> Array:
        """Sweep until the estimated gap is ``enough``, and return the average of the later weights.

        Each visit overshoots for the sake of one block, so the average is much better than any iterate.
        """
        store, blocks, last = self.store, len(table.edges) - 1, self.epochs + max_epochs
        centre, reached, average = (
            store.solution.copy(),
            np.empty_like(store.weights),
            _Average(store.solution),
        )
        # This many visits cost as much as a pass over w, so no such pass comes sooner.
        least = min(len(centre) * blocks // max(store.work, 1), 4 * blocks)
        table.rows["awake"] = True
        order, reach = np.arange(blocks), np.inf
        while self.epochs < last:
            response = self.response if blocks > 1 else 1.0
            store.pull(centre, 1 - response)
            before = average.visits
            try:
                while True:
                    order, totals = self._shuffled(order), np.zeros(4)
                    stride = max(len(order) // _SNAPSHOTS, _SNAPSHOT_VISITS, least)
                    for part in calls(store, table, len(order), stride):
                        if average.visits - average.counted >= stride:
                            average.take(store.weights)
                        self._sweep(table, order[part], reach, response, scratch, totals)
                        average.visits += part.stop - part.start
                    self.epochs += 1
                    gap, spread, moved, gain = totals
                    order, reach = order[order >= 0], _REACH * spread / max(moved, 1)
                    if average.visits - before >= least or gap <= enough or self.epochs >= last:
                        break
                average.take(store.weights)
            finally:
                reached[:] = store.weights
                store.pull(centre, 1 - 1 / response)  # back to the weights of the dual variables alone
            centre, reached = reached, centre
            lag = max(store.regulariser(np.subtract(store.weights, centre, out=reached)), 0.0)
            if gap + lag <= enough or (not moved and response == 1):
                break
            self._steer(lag, min(_LAG_TO_GAP * gap, _LAG_TO_GAIN * gain))
        return average.value if blocks > 1 else store.weights

    def _steer(self, lag: float, wanted: float) -> None:
        factor = min(max((lag / wanted) ** 0.25, 0.8), 1.25) if wanted > 0 else np.inf
        pace = min(max(_STEERING_EPOCHS / self.epochs, 0.05), 1.0)
        self.response = min(max(self.response * min(factor**pace, 1.25), _LEAST_RESPONSE), 1.0)

    def _shuffled(self, blocks: Array) -> Array:
        if len(blocks) < _RUNS_FROM or self.store.work > _RUN_WORK * len(blocks):
            return self._random.permutation(blocks)
        whole = len(blocks) - len(blocks) % _RUN
        runs = blocks[:whole].reshape(-1, _RUN)
        return np.append(runs.take(self._random.permutation(len(runs)), axis=0), blocks[whole:])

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
