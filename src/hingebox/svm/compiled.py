"""Methods of named tuples, callable from kernels.

The solver is written once and compiled for each kind of store. Jitclasses and functions passed as
arguments would do that too, but they defeat Numba's cache on disk.
"""

from typing import Any

from numba.extending import overload

from hingebox.jit import _FLAGS

# Without reference counts, which cost more than a short dot product.
_OPTIONS = {"fastmath": _FLAGS, "error_model": "numpy", "forceinline": True, "_nrt": False}


def method(name: str) -> Any:
    """A function ``f(owner, *arguments)`` that, in a kernel, calls the named tuple's method of this name."""

    def call(owner: Any, *arguments: Any) -> Any:
        raise TypeError(f"{name} can only be called from a kernel")

    call.__name__ = call.__qualname__ = name

    @overload(call, strict=False, jit_options=_OPTIONS)
    def choose(owner: Any, *arguments: Any) -> Any:
        return getattr(owner.instance_class, name)

    return call
