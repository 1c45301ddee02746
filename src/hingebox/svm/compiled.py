"""What the solver's kernels need of the compiler: methods of named tuples, and float64 vector code.

The solver is written once and compiled for each kind of store. Jitclasses and functions passed as
arguments would do that too, but they defeat Numba's cache on disk.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from hingebox.jit import _FLAGS, _compile
from hingebox.memory import aligned

# Without reference counts, which cost more than a short dot product.
_OPTIONS = {"fastmath": _FLAGS, "error_model": "numpy", "forceinline": True, "_nrt": False}


def lean(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so needs no reference counts; nor then do its helpers."""
    return _compile(function, _nrt=False)


def method(name: str) -> Any:
    """A function ``f(owner, *arguments)`` that, in a kernel, calls the named tuple's method of this name."""

    def call(owner: Any, *arguments: Any) -> Any:
        raise TypeError(f"{name} can only be called from a kernel")

    call.__name__ = call.__qualname__ = name

    @overload(call, strict=False, jit_options=_OPTIONS)
    def choose(owner: Any, *arguments: Any) -> Any:
        return getattr(owner.instance_class, name)

    return call


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading the cache line of ``array.flat[index]``. An index out of range does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


PANEL = 32
"""The most columns that ``sum_rows`` and ``max_rows`` keep in registers."""


def padded_table(values: Any) -> Any:
    """A copy for ``sum_rows`` or ``max_rows``, with rows that start where vector loads are fastest."""
    *rows, columns = values.shape
    table = aligned((*rows, 2 * (columns + -columns % 4))).view("f8")
    table[..., :columns], table[..., columns:] = values, 0
    return table


def _row_reduction(start: float, combine: Callable[[Any, Any, Any, Any], Any]) -> Any:
    """``f(table, column, picks, values, first, last, out, at)`` folds ``table[picks[j], column:]`` with
    ``values[j]``, for j from ``first`` up to ``last``, into ``out.flat[at:]``.

    It covers ``PANEL`` columns or all that are left. The table is float64, and a multiple of 4 wide.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, column, picks, values, first, last, out, at = arguments
        kinds, vector, index = signature.args, ir.VectorType(ir.DoubleType(), 4), ir.IntType(64)
        width = builder.extract_value(context.make_array(kinds[0])(context, builder, table).shape, 1)
        left = builder.sub(width, column)
        left = builder.select(builder.icmp_signed("<", left, index(PANEL)), left, index(PANEL))

        def vectors(kind: Any, array: Any, place: Any, count: int) -> list[Any]:
            base = builder.bitcast(_address(context, builder, kind, array, place), vector.as_pointer())
            return [builder.gep(base, [index(number)]) for number in range(count)]

        for count in range(1, PANEL // 4 + 1):
            with builder.if_then(builder.icmp_signed("==", left, index(4 * count))):
                totals = [cgutils.alloca_once_value(builder, vector([start] * 4)) for _ in range(count)]
                with cgutils.for_range_slice(builder, first, last, index(1)) as (j, _):
                    row = builder.zext(builder.load(_address(context, builder, kinds[2], picks, j)), index)
                    single = builder.load(_address(context, builder, kinds[3], values, j))
                    value = builder.insert_element(vector(None), single, index(0))
                    value = builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), 4)(None))
                    sources = vectors(kinds[0], table, builder.add(builder.mul(row, width), column), count)
                    for total, source in zip(totals, sources, strict=True):
                        entries = builder.load(source, align=8)
                        builder.store(combine(builder, builder.load(total), entries, value), total)
                for total, target in zip(totals, vectors(kinds[6], out, at, count), strict=True):
                    builder.store(builder.load(total), target, align=8)
        return context.get_dummy_value()

    def declare(
        _: Any, table: Any, column: Any, picks: Any, values: Any, first: Any, last: Any, out: Any, at: Any
    ) -> Any:
        whole = types.int64
        return types.none(table, whole, picks, values, whole, whole, out, whole), generate

    return intrinsic(declare)


def _multiply_add(builder: Any, total: Any, entries: Any, value: Any) -> Any:
    return builder.fadd(total, builder.fmul(entries, value, flags=["contract"]), flags=["contract"])


def _add_max(builder: Any, total: Any, entries: Any, value: Any) -> Any:
    candidate = builder.fadd(entries, value)
    return builder.select(builder.fcmp_ordered(">", total, candidate), total, candidate)


sum_rows = _row_reduction(0.0, _multiply_add)
max_rows = _row_reduction(-float("inf"), _add_max)
