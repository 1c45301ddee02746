"""Kernels. Called with two arrays of points, each gives the matrix of its values."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.jit import kernel
from hingebox.svm.blocks import Array


@dataclass
class Kernel:
    """A kernel between vectors, the rows of arrays or sparse matrices. Subclass it for one of your own."""

    def __call__(self, first: Any, second: Any) -> Array:
        raise NotImplementedError

    def adapted(self, points: Any) -> Self:
        """This kernel, with whatever it takes from the training inputs filled in."""
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return asdict(self)

    def set_params(self, **values: Any) -> Self:
        vars(self).update(vars(replace(self, **values)))
        return self


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if hasattr(matrix, "toarray") else np.asarray(matrix)


def _squares(points: Any) -> Array:
    if hasattr(points, "multiply"):
        return np.asarray(points.multiply(points).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", points, points)


@dataclass
class Linear(Kernel):
    """``x · x'``"""

    def __call__(self, first: Any, second: Any) -> Array:
        return _dense(second @ first.T).T


@dataclass
class _Scaled(Kernel):
    gamma: float | None = None

    def adapted(self, points: Any) -> Self:
        if self.gamma is None:
            size = points.shape[0] * points.shape[1]
            variance = _squares(points).sum() / size - (points.sum() / size) ** 2
            return replace(self, gamma=float(1 / (points.shape[1] * variance)) if variance > 0 else 1.0)
        if not 0 < self.gamma < np.inf:
            raise HingeboxError(f"gamma must be a positive number, not {self.gamma}")
        return self

    def _gamma(self, points: Any) -> float:
        return 1 / points.shape[1] if self.gamma is None else self.gamma


@dataclass
class RBF(_Scaled):
    """``exp(−gamma ‖x − x'‖²)``. By default gamma is 1 / (features × variance of the training inputs)."""

    def __call__(self, first: Any, second: Any) -> Array:
        values = 2.0 * Linear()(first, second)
        values -= _squares(first)[:, None]
        values -= _squares(second)
        values *= self._gamma(first)
        return np.exp(values, out=values)


@dataclass
class Polynomial(_Scaled):
    """``(gamma x · x' + constant) ** degree``, with the same default gamma as `RBF`."""

    degree: int = 3
    constant: float = 1.0

    def __call__(self, first: Any, second: Any) -> Array:
        if self.degree < 1 or self.degree % 1 or self.constant < 0:
            raise HingeboxError("a polynomial kernel needs a whole degree of 1 or more, and a constant ≥ 0")
        return (self._gamma(first) * Linear()(first, second) + self.constant) ** int(self.degree)


@dataclass
class ChiSquared(Kernel):
    """``Σ 2 x x' / (x + x')``, for histograms."""

    def __call__(self, first: Any, second: Any) -> Array:
        return _histogram_kernel(first, second, True)


@dataclass
class Intersection(Kernel):
    """``Σ min(x, x')``, for histograms."""

    def __call__(self, first: Any, second: Any) -> Array:
        return _histogram_kernel(first, second, False)


def _histogram_kernel(first: Any, second: Any, harmonic: bool) -> Array:
    if hasattr(first, "tocsr"):  # only bins that are in use on both sides count
        bins = np.unique(first.tocsr().indices)
        first, second = first[:, bins], second[:, bins]
    values, step = np.empty((first.shape[0], second.shape[0])), 1 + (1 << 16) // max(first.shape[1], 1)
    real = np.result_type(first.dtype, second.dtype, np.float32)
    first = np.require(_dense(first), real, ["C", "W"])
    for start in range(0, second.shape[0], step):
        part = np.require(_dense(second[start : start + step]), real, ["C", "W"])
        if min(first.min(initial=0), part.min(initial=0)) < 0:
            raise HingeboxError("the χ² and intersection kernels need features that are never negative")
        _compare_histograms(first, part, harmonic, values, start)
    return values


@kernel
def _compare_histograms(first: Array, second: Array, harmonic: bool, values: Array, start: int) -> None:
    real = first.dtype.type
    for i in range(len(first)):
        for j in range(len(second)):
            one, other, total = first[i], second[j], real(0)
            if harmonic:
                for at in range(len(one)):
                    total += one[at] * other[at] / (one[at] + other[at] + real(1e-30))
            else:
                for at in range(len(one)):
                    total += min(one[at], other[at])
            values[i, start + j] = 2 * total if harmonic else total


class JointKernel:
    """Any ``function((x, y), (x', y'))``; its points are such pairs."""

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self.function = function

    def __call__(self, first: Array, second: Array) -> Array:
        return np.array([[self.function(one, other) for other in second] for one in first], float)


class ProductKernel(JointKernel):
    """``inputs(x, x') · outputs(y, y')``, with the inputs' part computed on whole arrays.

    By default two outputs score 1 if they are equal and otherwise 0.
    """

    def __init__(self, inputs: Kernel, outputs: Callable[[Any, Any], float] = np.array_equal) -> None:
        self.inputs, self.outputs = inputs, outputs

    def __call__(self, first: Array, second: Array) -> Array:
        inputs = (np.array([np.ravel(x) for x, _ in pairs], float) for pairs in (first, second))
        (ones, rows), (others, columns) = _distinct_outputs(first), _distinct_outputs(second)
        between = np.array([[self.outputs(one, other) for other in others] for one in ones], float)
        return self.inputs(*inputs) * between[np.ix_(rows, columns)]


def output_name(output: Any) -> Any:
    """Something hashable that is equal only for equal outputs."""
    if isinstance(output, np.ndarray):
        return output.shape, tuple(output.ravel().tolist())
    if isinstance(output, list | tuple):
        return tuple(map(output_name, output))
    if isinstance(output, dict):
        return frozenset((key, output_name(value)) for key, value in output.items())
    if isinstance(output, set):
        return frozenset(output)
    return output if output.__hash__ else output_name(vars(output))


def _distinct_outputs(pairs: Array) -> tuple[list[Any], list[int]]:
    seen: dict[Any, tuple[int, Any]] = {}
    numbers = [seen.setdefault(output_name(y), (len(seen), y))[0] for _, y in pairs]
    return [y for _, y in seen.values()], numbers


NAMED = {
    "linear": Linear,
    "rbf": RBF,
    "polynomial": Polynomial,
    "chi2": ChiSquared,
    "intersection": Intersection,
}


def as_kernel(choice: Any) -> Kernel | JointKernel | None:
    if choice is None or isinstance(choice, Kernel | JointKernel):
        return choice
    if callable(choice):
        return JointKernel(choice)
    if choice not in NAMED:
        raise HingeboxError(f"kernel must be one of {list(NAMED)}, a Kernel or a function, not {choice!r}")
    return NAMED[choice]()
