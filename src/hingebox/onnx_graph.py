"""Writing ONNX graphs with NumPy's notation. Importing this needs the ``deep`` extra."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET = 18
_IR_VERSION = 8
"""The oldest that holds this opset, so that the most runtimes open the file."""
_LONGEST_SHAPE = 16
"""Constants up to this size may be shapes, axes or pads, which shape inference reads."""

Shape = Sequence[int | str | None]


def _binary(operator: str, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        if not isinstance(other, Tensor):
            other = self.graph.constant(other, self.dtype)
        return self.graph.op(operator, *((other, self) if reflected else (self, other)))

    return apply


class Tensor:
    """A value in a graph. A number or array on the other side of an operator takes its type."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, graph: "Graph", name: str, type: onnx.TypeProto) -> None:
        self.graph, self.name, self.type = graph, name, type

    @property
    def dtype(self) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    @property
    def shape(self) -> tuple[Any, ...]:
        """``None`` for a length that depends on the input's values."""
        dims = self.type.tensor_type.shape.dim
        return tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in dims)

    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__, __mod__ = _binary("And"), _binary("Or"), _binary("Mod")
    __floordiv__ = _binary("Div")
    """For whole numbers that are not negative."""
    equals, maximum, minimum = _binary("Equal"), _binary("Max"), _binary("Min")

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __abs__(self) -> "Tensor":
        return self.op("Abs")

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while its graph is being written")

    def __getitem__(self, index: Any) -> "Tensor":
        """Slices, whole numbers and ``None``, as in NumPy. `take` does the rest."""
        items = index if isinstance(index, tuple) else (index,)
        old = [item for item in items if item is not None]
        cuts = []
        for axis, item in enumerate(old):
            cut = item if isinstance(item, slice) else slice(item, item + 1 or None)
            if cut != slice(None):
                cuts.append(
                    (cut.start or 0, 2**31 - 1 if cut.stop is None else cut.stop, axis, cut.step or 1)
                )
        result = self.op("Slice", *np.transpose(cuts)) if cuts else self
        if dropped := [axis for axis, item in enumerate(old) if not isinstance(item, slice)]:
            result = result.op("Squeeze", dropped)
        new = [item for item in items if item is None or isinstance(item, slice)]
        added = [axis for axis, item in enumerate(new) if item is None]
        return result.op("Unsqueeze", added) if added else result

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> "Tensor":
        """Any ONNX operator, with this as its first input."""
        return self.graph.op(operator, self, *inputs, **attributes)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", shape)

    def transpose(self, *axes: int) -> "Tensor":
        return self.op("Transpose", perm=axes)

    def take(self, indices: Any, axis: int = 0) -> "Tensor":
        return self.op("Gather", indices, axis=axis)

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.op("ReduceSum", [axis], keepdims=keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.op("ReduceMax", [axis], keepdims=keepdims)

    def argmax(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.op("ArgMax", axis=axis, keepdims=keepdims)

    def sqrt(self) -> "Tensor":
        return self.op("Sqrt")

    def clip(self, least: Any, greatest: Any) -> "Tensor":
        return self.maximum(least).minimum(greatest)

    def flatnonzero(self) -> "Tensor":
        """The indices where a vector is true."""
        return self.op("NonZero")[0]


class Graph:
    def __init__(self) -> None:
        self._names = (f"t{number}" for number in count())
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[Tensor] = []
        self._constants: dict[tuple[Any, ...], Tensor] = {}
        self._initializers: dict[str, onnx.TensorProto] = {}
        self._short_values: dict[str, onnx.TensorProto] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        self._inputs.append(self._typed(name, dtype, shape))
        return self._inputs[-1]

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """Equal arrays are stored once. Unless ``dtype`` is given, doubles become float32, as GPUs need."""
        array = np.asarray(values, dtype)
        if dtype is None and array.dtype == float:
            array = array.astype(np.float32)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            name = next(self._names)
            self._constants[key] = self._typed(name, array.dtype, array.shape)
            self._initializers[name] = numpy_helper.from_array(array, name)
            if array.size <= _LONGEST_SHAPE:
                self._short_values[name] = self._initializers[name]
        return self._constants[key]

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """One node. An input is a tensor, an array, or ``None`` to leave an optional one out."""
        return self.ops(operator, 1, *inputs, **attributes)[0]

    def ops(self, operator: str, outputs: int, *inputs: Any, **attributes: Any) -> list[Tensor]:
        """A node with several outputs, such as TopK. Types and shapes are checked as it is added."""
        tensors = [
            each if each is None or isinstance(each, Tensor) else self.constant(each) for each in inputs
        ]
        names = [next(self._names) for _ in range(outputs)]
        given = [each.name if each is not None else "" for each in tensors]
        # ONNX Runtime 1.20 names fused nodes after their sources, and refuses two of one name.
        node = helper.make_node(operator, given, names, name=names[0], **attributes)
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(operator, OPSET),
            node,
            {each.name: each.type for each in tensors if each is not None},
            {name: self._short_values[name] for name in node.input if name in self._short_values},
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        self._nodes.append(node)
        return [Tensor(self, name, types[name]) for name in names]

    def concatenate(self, tensors: Sequence[Any], axis: int = 0) -> Tensor:
        return self.op("Concat", *tensors, axis=axis)

    def repeat_while(
        self, condition: Tensor, state: Tensor, step: Callable[[Tensor], Sequence[Tensor]]
    ) -> Iterator[Tensor]:
        """``step(state)`` gives the next condition, the next state, and results, which come back stacked."""
        outer, self._nodes = self._nodes, []
        inputs = [
            self._typed(next(self._names), np.int64, ()),
            self._typed(next(self._names), bool, ()),
            Tensor(self, next(self._names), state.type),
        ]
        outputs = step(inputs[2])
        body = helper.make_graph(self._nodes, "step", _described(inputs), _described(outputs))
        self._nodes = outer
        names = [next(self._names) for _ in outputs[1:]]
        self._nodes.append(helper.make_node("Loop", ["", condition.name, state.name], names, body=body))
        for name, result in zip(names[1:], outputs[2:], strict=True):
            yield self._typed(name, result.dtype, (None, *result.shape))

    def embed(self, model: onnx.ModelProto, *inputs: Tensor) -> list[Tensor]:
        """Another model's outputs for these inputs. However often it is embedded, its weights are stored once."""
        if next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx")) != OPSET:
            model = onnx.version_converter.convert_version(model, OPSET)
        arrays = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        known = {name: self.constant(array, array.dtype) for name, array in arrays.items()}
        known |= zip((each.name for each in model.graph.input if each.name not in known), inputs, strict=True)
        for node in model.graph.node:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            given = [known[name] if name else None for name in node.input]
            known |= zip(
                node.output, self.ops(node.op_type, len(node.output), *given, **attributes), strict=True
            )
        return [known[each.name] for each in model.graph.output]

    def model(
        self, outputs: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None
    ) -> onnx.ModelProto:
        """The graph so far, less whatever these outputs do not need."""
        nodes = [helper.make_node("Identity", [each.name], [name]) for name, each in outputs.items()]
        needed = {each.name for each in outputs.values()}
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input, *(inner.input for each in node.attribute for inner in each.g.node))
        graph = helper.make_graph(
            nodes[::-1],
            "hingebox",
            _described(self._inputs),
            [helper.make_value_info(name, each.type) for name, each in outputs.items()],
            [value for name, value in self._initializers.items() if name in needed],
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="hingebox",
        )
        helper.set_model_props(model, dict(metadata or {}))
        return model

    def _typed(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return Tensor(self, name, helper.make_tensor_type_proto(element, shape))


def _described(tensors: Sequence[Tensor]) -> list[onnx.ValueInfoProto]:
    return [helper.make_value_info(each.name, each.type) for each in tensors]
