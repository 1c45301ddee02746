"""Explicit vector code for Numba kernels.

A function marked `@routine` runs once, while its caller compiles, and what it does to its
arguments is recorded as LLVM instructions. So Python's own loops and lists unroll into
register blocks, and only `loop` and `when` remain at run time. LLVM lowers the same code to
AVX-512, AVX2 or NEON. Arrays arrive as `Memory`, must be contiguous, and are not bounds-checked.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _features else 8
"""Floats in the widest vector worth using."""

BYTES = 32
"""Bytes that `byte_products` multiplies at once."""

_SHORTS = ir.VectorType(ir.IntType(16), BYTES // 2)
_FLOAT, _INDEX, _LANE = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_builder: ContextVar[Any] = ContextVar("builder")


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _like(kind: Any, element: Any) -> Any:
    return ir.VectorType(element, kind.count) if isinstance(kind, ir.VectorType) else element


class Value:
    """A float32 vector or an integer. Python numbers take the type of the other operand."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw

    def _operand(self, other: "Value | float") -> Any:
        if isinstance(other, Value):
            return other.raw
        kind = self.raw.type
        return ir.Constant(kind, [other] * kind.count if isinstance(kind, ir.VectorType) else other)

    def _arithmetic(self, name: str, other: "Value | float") -> "Value":
        if _element(self.raw.type) == _FLOAT:
            return Value(
                getattr(_builder.get(), "f" + name)(self.raw, self._operand(other), flags=["contract"])
            )
        return Value(getattr(_builder.get(), name)(self.raw, self._operand(other)))

    def _compare(self, sign: str, other: "Value | float") -> "Value":
        builder = _builder.get()
        compare = builder.fcmp_ordered if _element(self.raw.type) == _FLOAT else builder.icmp_signed
        return Value(compare(sign, self.raw, self._operand(other)))

    def __add__(self, other: "Value | float") -> "Value":
        return self._arithmetic("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._arithmetic("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self._arithmetic("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self._arithmetic("div", other)

    def __floordiv__(self, other: int) -> "Value":
        """Of an integer that is not negative."""
        return self._arithmetic("udiv", other)

    def __neg__(self) -> "Value":
        return Value(_builder.get().fneg(self.raw, flags=["contract"]))

    def __gt__(self, other: "Value | float") -> "Value":
        return self._compare(">", other)

    def __lt__(self, other: "Value | float") -> "Value":
        return self._compare("<", other)

    def equals(self, other: "Value | float") -> "Value":
        return self._compare("==", other)

    def has_sign(self) -> "Value":
        """Whether each float's sign bit is set. Choosing by it needs no comparison on x86."""
        bits = Value(_builder.get().bitcast(self.raw, _like(self.raw.type, _LANE)))
        return bits < 0

    def where(self, condition: "Value", otherwise: "Value | float") -> "Value":
        return Value(_builder.get().select(condition.raw, self.raw, self._operand(otherwise)))

    def max(self, other: "Value | float") -> "Value":
        return self.where(self > other, other)

    def min(self, other: "Value | float") -> "Value":
        return self.where(self < other, other)

    def spread(self, lanes: int = LANES) -> "Value":
        """An integer, as a float in every lane."""
        builder = _builder.get()
        empty = ir.Constant(ir.VectorType(_FLOAT, 1), None)
        single = Value(builder.insert_element(empty, builder.sitofp(self.raw, _FLOAT), _LANE(0)))
        return single.shuffle(single, [0] * lanes)

    def _intrinsic(self, name: str) -> "Value":
        builder, kind = _builder.get(), self.raw.type
        signature = ir.FunctionType(kind, [kind])
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{kind.count}f32")
        return Value(builder.call(function, [self.raw]))

    def sqrt(self) -> "Value":
        return self._intrinsic("sqrt")

    def __abs__(self) -> "Value":
        return self._intrinsic("fabs")

    def shuffle(self, other: "Value", lanes: Sequence[int]) -> "Value":
        """Pick lanes from this vector followed by ``other``."""
        mask = ir.Constant(ir.VectorType(_LANE, len(lanes)), list(lanes))
        return Value(_builder.get().shuffle_vector(self.raw, other.raw, mask))


def constant(number: float, lanes: int = LANES) -> Value:
    return Value(ir.Constant(ir.VectorType(_FLOAT, lanes), [number] * lanes))


def lane_numbers(lanes: int = LANES) -> Value:
    return Value(ir.Constant(ir.VectorType(_FLOAT, lanes), list(range(lanes))))


class Memory:
    """A place in an array; add an integer to move by that many elements."""

    def __init__(self, pointer: Any) -> None:
        self.pointer = pointer

    def __add__(self, offset: Value | int) -> "Memory":
        step = offset.raw if isinstance(offset, Value) else _INDEX(offset)
        return Memory(_builder.get().gep(self.pointer, [step]))

    def _as_vector(self, lanes: int) -> Any:
        return _builder.get().bitcast(
            self.pointer, ir.VectorType(self.pointer.type.pointee, lanes).as_pointer()
        )

    def load(self, lanes: int = LANES) -> Value:
        """Consecutive float32 or uint8 elements, as floats."""
        builder = _builder.get()
        raw = builder.load(self._as_vector(lanes), align=1)
        return Value(raw if raw.type.element == _FLOAT else builder.uitofp(raw, _like(raw.type, _FLOAT)))

    def bytes(self) -> Value:
        """`BYTES` consecutive bytes, as they are."""
        return Value(_builder.get().load(self._as_vector(BYTES), align=1))

    def store(self, value: Value) -> None:
        builder, element = _builder.get(), self.pointer.type.pointee
        raw = value.raw
        if raw.type.element != element:
            raw = builder.fptosi(raw, _like(raw.type, element))
        builder.store(raw, self._as_vector(raw.type.count), align=1)

    def broadcast(self, lanes: int = LANES) -> Value:
        single = self.load(1)
        return single.shuffle(single, [0] * lanes)

    def prefetch(self) -> None:
        """Start to bring this cache line in. Any address is safe."""
        builder, byte = _builder.get(), ir.IntType(8).as_pointer()
        signature = ir.FunctionType(ir.VoidType(), [byte, _LANE, _LANE, _LANE])
        fetch = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(fetch, [builder.bitcast(self.pointer, byte), _LANE(0), _LANE(3), _LANE(1)])

    def integer(self) -> Value:
        """One element of an array of non-negative integers."""
        builder = _builder.get()
        return Value(builder.zext(builder.load(self.pointer), _INDEX))


class Variable:
    """A value that changes inside a `loop`."""

    def __init__(self, first: Value) -> None:
        self._slot = cgutils.alloca_once(_builder.get(), first.raw.type)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(_builder.get().load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        _builder.get().store(new.raw, self._slot)


def loop(stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """A run-time ``range(0, stop, step)``."""
    end, stride = (number.raw if isinstance(number, Value) else _INDEX(number) for number in (stop, step))
    with cgutils.for_range_slice(_builder.get(), _INDEX(0), end, stride) as (index, _):
        yield Value(index)


def when(condition: Value) -> AbstractContextManager[Any]:
    """A run-time ``if``."""
    return _builder.get().if_then(condition.raw)


def transpose(rows: Sequence[Value]) -> list[Value]:
    """Transpose eight vectors of eight."""
    rows = list(rows)
    for span in (1, 2, 4):
        keep = [lane + 8 - span if lane & span else lane for lane in range(8)]
        for low in (row for row in range(8) if not row & span):
            first, second = rows[low], rows[low + span]
            rows[low] = first.shuffle(second, keep)
            rows[low + span] = first.shuffle(second, [lane + span for lane in keep])
    return rows


def no_products() -> Value:
    return Value(ir.Constant(_SHORTS, None))


def _avx2(name: str, result: Any, *operands: Any) -> Value:
    builder, signature = _builder.get(), ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.avx2.{name}")
    return Value(builder.call(function, operands))


def _neighbour_sums(values: Value) -> Value:
    count = values.raw.type.count
    return values.shuffle(values, range(0, count, 2)) + values.shuffle(values, range(1, count, 2))


def byte_products(unsigned: Value, signed: Value) -> Value:
    """The sum of each two neighbouring products, in 16 bits, which it must fit."""
    if "+avx2" in _features:
        return _avx2("pmadd.ub.sw", _SHORTS, unsigned.raw, signed.raw)
    builder, wide = _builder.get(), ir.VectorType(_SHORTS.element, BYTES)
    return _neighbour_sums(Value(builder.zext(unsigned.raw, wide)) * Value(builder.sext(signed.raw, wide)))


def totals(products: Sequence[Value]) -> Value:
    """The total of each of eight sums of `byte_products`, as a vector of floats."""
    builder, ones = _builder.get(), ir.Constant(_SHORTS, [1] * _SHORTS.count)
    rows = [
        _avx2("pmadd.wd", ir.VectorType(_LANE, 8), row.raw, ones)
        if "+avx2" in _features
        else _neighbour_sums(Value(builder.sext(row.raw, _like(_SHORTS, _LANE))))
        for row in products
    ]
    # Interleaving, since x86's horizontal additions are slow.
    for lanes, step in (
        ([0, 8, 1, 9, 4, 12, 5, 13], 2),
        ([0, 1, 8, 9, 4, 5, 12, 13], 2),
        ([0, 1, 2, 3, 8, 9, 10, 11], 4),
    ):
        others = [lane + step for lane in lanes]
        rows = [
            a.shuffle(b, lanes) + a.shuffle(b, others) for a, b in zip(rows[::2], rows[1::2], strict=True)
        ]
    return Value(builder.sitofp(rows[0].raw, ir.VectorType(_FLOAT, 8)))


def routine(body: Callable[..., None]) -> Any:
    """Make ``body`` callable from kernels, with arrays, ``(array, offset)`` pairs and integers."""

    def traced(context: Any, builder: Any, kind: Any, raw: Any) -> Any:
        if isinstance(kind, types.Array):
            return Memory(context.make_array(kind)(context, builder, raw).data)
        if isinstance(kind, types.BaseTuple):
            array, offset = cgutils.unpack_tuple(builder, raw)
            return traced(context, builder, kind[0], array) + traced(context, builder, kind[1], offset)
        return Value(context.cast(builder, raw, kind, types.int64))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        token = _builder.set(builder)
        pairs = zip(signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        body(*[traced(context, builder, kind, raw) for kind, raw in pairs])
        _builder.reset(token)
        return context.get_dummy_value()

    def declare(typing_context: Any, *kinds: Any) -> Any:
        return types.none(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(declare)
