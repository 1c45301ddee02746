"""Parallel work is an ordered map over items."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import Protocol, TypeVar

from hingebox.errors import HingeboxError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Executor(Protocol):
    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results, in the order of the items."""
        ...


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if its container's quota is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas(Path("/"))])


@cache
def _quotas(root: Path) -> list[int]:
    """The CPU limits, in cores rounded up, of this process's Linux control groups and their parents.

    joblib's count would add a tenth of a second of imports to every command.
    """
    quotas = []
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        # A container may see its own group at the top, whatever its name.
        for folder in (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents)):
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            limit = " ".join(_text(folder / file) for file in files).split()
            if len(limit) == 2 and limit[0].isdigit():
                quotas.append(math.ceil(int(limit[0]) / int(limit[1])))
    return quotas


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


class Threads:
    """Maps on ``count`` threads (default: the cores this process may use).

    The pool lives for one map, so nothing is left to die in a fork. Work sees the caller's context variables.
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
                pending.append(pool.submit(copy_context().run, work, item))
                # A short queue bounds memory when the consumer is the slower side.
                if len(pending) > 4 * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


SERIAL = Threads(1)
