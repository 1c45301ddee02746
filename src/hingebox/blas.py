"""Keeping BLAS to the calling thread, so that it never competes with hingebox's own threads."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@cache
def _controller(scipy_loaded: bool) -> ThreadpoolController:
    """A controller knows the libraries loaded before it, and SciPy brings a BLAS of its own."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit belongs to the whole process, so the first thread in sets it and the last one out lifts it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
