"""The one way hingebox compiles a function."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

# Full fastmath would assume away the infinities that mark forbidden positions.
_FLAGS = {"contract", "reassoc", "nsz", "arcp"}


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    compiler = partial(njit, nogil=True, fastmath=_FLAGS, error_model="numpy", **options)
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # a read-only install has nowhere to keep a cache
        return compiler()(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, cache on disk, and run without the GIL.

    The cache is keyed on the function's own file: after editing a callee in
    another file, delete the caller's ``__pycache__``.
    """
    return _compile(function)


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is only called from kernels, and is merged into them."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
