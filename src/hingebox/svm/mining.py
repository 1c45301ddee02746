"""Outer loops: mining violated constraints in batches, and CCCP."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from hingebox.parallel import SERIAL, Executor
from hingebox.svm.blocks import Array
from hingebox.svm.working_set import WorkingSet

Item = TypeVar("Item")
# Frozen weights, one vector for each working set, give a search. For one item it finds, for each
# working set, a list of batches of constraints.
Oracle = Callable[[list[Array]], Callable[[Item], Sequence[Sequence[Any]]]]


def mine(
    sets: Sequence[WorkingSet],
    oracle: Oracle[Item],
    items: Sequence[Item],
    *,
    batch_size: int,
    passes: int = 1,
    tol: float = 1e-2,
    max_epochs: int = 200,
    executor: Executor = SERIAL,
    solvers: Executor = SERIAL,
    on_item: Callable[[], None] = lambda: None,
    stop: Callable[[], bool] = lambda: False,
) -> bool:
    """Search ``items`` in batches, add what is found, and solve again each set whose gap passes ``tol``.

    Returns true after a pass that moved no weights. That pass certifies the gaps over all the items.
    ``executor`` searches, and ``solvers``, which must share this process's memory, solves.
    ``stop`` is asked before each batch.
    """

    def settle(working_set: WorkingSet) -> None:
        if working_set.gap > tol:
            working_set.solve(tol / 2, max_epochs)
        working_set.store.release()

    for _ in range(passes):
        epochs = [working_set.epochs for working_set in sets]
        for first in range(0, len(items), batch_size):
            if stop():
                return False
            search = oracle([working_set.weights for working_set in sets])
            # Constraints are added in the items' order, whichever worker finds them.
            for found in executor.map(search, items[first : first + batch_size]):
                for working_set, batches in zip(sets, found, strict=True):
                    working_set.add(*batches)
                on_item()
            list(solvers.map(settle, sets))
        if epochs == [working_set.epochs for working_set in sets]:
            return True
    return False


def cccp(impute: Callable[[int], Any], solve: Callable[[int], float], rounds: int, tol: float) -> list[float]:
    """The concave-convex procedure (Yu and Joachims 2009). Returns the objective after each round.

    In each round ``impute(round)`` fixes the latent variables of the true outputs at their best values, and
    ``solve(round)`` minimises the convex bound that results. It stops early when ``impute`` returns
    ``False``, for nothing changed, or when a round lowers the objective by less than the share ``tol``.
    """
    objectives: list[float] = []
    for number in range(rounds):
        if impute(number) is False:
            break
        objectives.append(solve(number))
        if number and objectives[-2] - objectives[-1] < tol * objectives[-2]:
            break
    return objectives
