"""The ordered map of `parallel.py`, on the workers of a Dask scheduler."""

import os
import pickle
import secrets
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from functools import lru_cache
from importlib.metadata import version
from itertools import count, islice
from operator import length_hint
from pathlib import Path
from typing import Any, Self

from hingebox.blas import one_blas_thread
from hingebox.errors import HingeboxError, needing
from hingebox.parallel import SERIAL, Executor, Item, Result, Threads

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60
_SECONDS_A_TASK, _LONGEST_RUN = 0.2, 32


class Cluster:
    """Maps on a Dask cluster, given its scheduler's address or a ``distributed.Client``.

    The work goes to each worker once for a map, and then only items and results travel. What a lost
    worker held is done again by another. ``sent`` and ``received`` count the bytes. ``threads``
    is for the work that stays on this machine.
    """

    def __init__(self, scheduler: Any, threads: int | None = None) -> None:
        with needing("dask", "work on several machines"):
            from distributed import Client

        self.local = Threads(threads)
        self._run_lengths: dict[str, int] = {}
        """How many items make a task, for each function that has been mapped."""
        self._owns_client, self.sent, self.received = isinstance(scheduler, str), 0, 0
        try:
            self._client = (
                Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
                if self._owns_client
                else scheduler
            )
        except (OSError, ValueError) as error:
            raise HingeboxError(
                f"no Dask scheduler answers at {scheduler}; start `dask scheduler`, and give the address "
                "that it prints, such as tcp://HOST:8786"
            ) from error
        try:
            self._check_workers()
        except HingeboxError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._owns_client:
            self._client.close()

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        from cloudpickle import dumps

        name, packed, pending = f"hingebox-{secrets.token_hex(8)}", dumps(work), deque[Any]()
        threads, rest = max(sum(self._client.nthreads().values()), 1), iter(items)
        kind = getattr(getattr(work, "func", work), "__qualname__", "")
        # However quick the items, each worker gets some.
        longest = min(-(-length_hint(items) // threads) or _LONGEST_RUN, _LONGEST_RUN)
        self.sent += len(packed)
        # A task, unlike scattered data, outlives the worker that holds it.
        shared = self._submit(name, bytes, packed)
        try:
            for number in count():
                if run := list(islice(rest, min(self._run_lengths.get(kind, 1), longest))):
                    self.sent += len(packed := dumps(run))
                    pending.append(self._submit(f"{name}-{number}", _perform, shared, packed))
                if not pending:
                    return
                if len(pending) > 3 * threads or not run:
                    results, seconds = self._result(pending.popleft())
                    self._run_lengths[kind] = _next_length(len(results), seconds)
                    yield from results
        finally:
            for future in (shared, *pending):
                future.release()

    def reachable(self, images: Sequence[Any]) -> list[Any]:
        """The same images, under paths that mean the same to every worker."""
        images = [_absolute(image) for image in images]
        files = [getattr(image, "file", image) for image in images]
        paths = [os.fspath(file) for file in files if isinstance(file, Path) and file.exists()]
        for worker, missing in self._client.run(_missing, paths, on_error="ignore").items():
            if missing:
                raise HingeboxError(
                    f"the Dask worker {worker} cannot see {len(missing)} of the images, such as {missing[0]}; "
                    "put them on storage that every machine has under the same path"
                )
        return images

    def _check_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise HingeboxError("the Dask scheduler has no workers; start `dask worker ADDRESS`") from error
        for worker, theirs in self._client.run(version, "hingebox", on_error="return").items():
            if theirs != version("hingebox"):
                raise HingeboxError(
                    f"the Dask worker {worker} lacks hingebox {version('hingebox')}; install it there"
                )

    def _submit(self, key: str, *call: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, key=key)

    def _result(self, future: Any) -> Any:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            packed = future.result()
        except (KilledWorker, CancelledError) as error:
            raise HingeboxError(
                "the Dask cluster lost its scheduler, or several workers on one image; see their logs"
            ) from error
        self.received += len(packed)
        return pickle.loads(packed)


@contextmanager
def working_on(executor: Any, threads: int | None) -> Iterator[Executor]:
    """What a user's ``executor=`` means: an address, a Dask client, anything with an ordered ``map``, or None."""
    if isinstance(executor, str) or hasattr(executor, "scheduler_info"):
        with Cluster(executor, threads) as cluster:
            yield cluster
    elif executor is None or hasattr(executor, "map"):
        yield executor or Threads(threads)
    else:
        raise HingeboxError(f"executor must be a Dask client or a scheduler's address, not {executor!r}")


def local_threads(executor: Executor) -> Executor:
    """An executor that shares this process's memory."""
    return executor if isinstance(executor, Threads) else getattr(executor, "local", SERIAL)


def reachable(executor: Executor, images: Sequence[Any]) -> list[Any]:
    """The images as ``executor``'s workers can open them."""
    return executor.reachable(images) if isinstance(executor, Cluster) else list(images)


def _absolute(image: Any) -> Any:
    if isinstance(image, str | os.PathLike):
        return Path(image).absolute()
    if is_dataclass(image) and hasattr(image, "file"):
        return replace(image, file=_absolute(image.file))  # type: ignore[type-var]
    return image


def _missing(paths: list[str]) -> list[str]:
    return [path for path in paths if not os.access(path, os.R_OK)]


@lru_cache(maxsize=1)
def _unpacked(work: bytes) -> Any:
    """Unpacking builds filter banks, so a worker keeps the latest."""
    return pickle.loads(work)


def _perform(work: bytes, run: bytes) -> bytes:
    """The results for a run of items, and the seconds that they took."""
    from cloudpickle import dumps

    perform, began = _unpacked(work), time.perf_counter()
    # BLAS must round here as it does in the caller's threads.
    with one_blas_thread():
        return dumps(([perform(item) for item in pickle.loads(run)], time.perf_counter() - began))


def _next_length(length: int, seconds: float) -> int:
    """Dask spends milliseconds on each task, so quick items travel in runs."""
    return max(int(min(_SECONDS_A_TASK * length / max(seconds, 1e-6), 4 * length)), 1)
