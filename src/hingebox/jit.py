"""The one way hingebox compiles a function."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Full fastmath would assume away the infinities that mark forbidden positions.
_FLAGS = {"contract", "reassoc", "nsz", "arcp"}


class _FirstCompilation(event.Listener):
    """Explains the wait, once in a process."""

    told = False

    def on_start(self, started: Any) -> None:
        function = started.data["dispatcher"].py_func
        if self.told or not function.__module__.startswith("hingebox."):
            return
        self.told = True
        message = "Compiling for this processor; " + (
            "later runs start at once."
            if started.data["dispatcher"].stats.cache_path
            else "set NUMBA_CACHE_DIR to a writable folder, and later runs will start at once."
        )
        logging.getLogger("hingebox").info(message)
        if sys.stderr and sys.stderr.isatty():
            print(message, file=sys.stderr, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


class _QuickCache(FunctionCache):
    """Loads machine code without first importing Numba's whole compiler, which is a third of a short run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # this leans on Numba's inside; its own way gives the answer or the true error
            return super().load_overload(sig, target_context)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    compiled = njit(nogil=True, fastmath=_FLAGS, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # a read-only install has nowhere to keep a cache
        compiled._cache = _QuickCache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, cache on disk, and run without the GIL.

    The cache is keyed on the function's own file: after editing a callee in
    another file, delete the caller's ``__pycache__``.
    """
    return _compile(function)


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is only called from kernels, and is merged into them."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
