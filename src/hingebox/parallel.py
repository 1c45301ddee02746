"""Parallel work is an ordered map over items."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

from hingebox.errors import HingeboxError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results, in the order of the items."""
        ...


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Threads:
    """Maps on ``count`` threads (default: the cores this process may use).

    The pool lives for one map, so nothing is left to die in a fork.
    """

    def __init__(self, count: int | None = None) -> None:
        if count is not None and count < 1:
            raise HingeboxError(f"threads must be at least 1, not {count}")
        self.count = count or usable_cores()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if self.count == 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(self.count)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                # A short queue bounds memory when the consumer is the slower side.
                if len(pending) > 4 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


SERIAL = Threads(1)
