"""A user's problem behind checks, with the searches that it lacks derived from those that it has."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.svm.blocks import Array, Block, Layout
from hingebox.svm.kernel_store import Expansion
from hingebox.svm.loss_weight import search_loss_weights
from hingebox.svm.problem import provides


class naming:
    """Says in any error which sample caused it. A loop may keep one of these, and set its ``sample``."""

    def __init__(self, sample: int) -> None:
        self.sample = sample

    def __enter__(self) -> "naming":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if isinstance(error, HingeboxError):
            raise HingeboxError(f"sample {self.sample}: {error}") from error
        if isinstance(error, Exception):
            error.add_note(f"This was raised for sample {self.sample}.")


def require(problem: Any, names: Sequence[str], unless: Sequence[str] = ()) -> None:
    missing = [name for name in names if not provides(problem, name)]
    if missing and not (unless and all(provides(problem, name) for name in unless)):
        other = f", or {' and '.join(unless)} to list every possibility" if unless else ""
        raise HingeboxError(f"{type(problem).__name__} must define {' and '.join(missing)}{other}")


class KernelScores:
    """What searches get as ``w`` when there is a kernel: ``w(x, outputs)`` scores each output."""

    def __init__(self, searches: "Searches", expansion: Expansion) -> None:
        self._searches, self.expansion = searches, expansion

    def __call__(self, x: Any, outputs: Sequence[Any]) -> Array:
        return self.expansion(self._searches.points(x, list(outputs)))[:, 0]

    def __truediv__(self, divisor: float) -> "KernelScores":
        return KernelScores(self._searches, self.expansion / divisor)

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise HingeboxError("with a kernel, w is not a vector: a search must score outputs by w(x, outputs)")


class Searches:
    """``on_pairs`` says that the kernel takes ``(x, y)`` itself, so that there is no ψ.

    ``by_listing`` sets the problem's own searches aside.
    """

    def __init__(
        self, problem: Any, x: Any, y: Any, on_pairs: bool = False, by_listing: bool = False
    ) -> None:
        require(problem, ["loss"] if on_pairs else ["joint_feature", "loss"])
        require(problem, ["argmax", "loss_augmented_argmax"], unless=["outputs"])
        self.problem, self.on_pairs = problem, on_pairs
        names = () if by_listing else ("argmax", "loss_augmented_argmax", "slack_rescaled_argmax")
        self._own = {name for name in names if provides(problem, name)}
        self.layout, self.sparse = Layout([]), False
        if not on_pairs:
            with naming(0):
                first = problem.joint_feature(x, y)
                self.sparse = hasattr(first, "tocoo")
                shape = (math.prod(first.shape),) if self.sparse else _numbers(first).shape
            self.layout = Layout(getattr(problem, "blocks", None) or [Block("w", shape)])

    @property
    def has_exact_slack_search(self) -> bool:
        return provides(self.problem, "slack_rescaled_argmax") or provides(self.problem, "outputs")

    def weights(self, frozen: Array | Expansion) -> Any:
        """The ``w`` that the problem's searches get. They cannot change it."""
        if isinstance(frozen, Expansion):
            return KernelScores(self, frozen)
        view = frozen.view()
        view.flags.writeable = False
        return view

    def loss(self, truth: Any, y: Any) -> float:
        loss = self.problem.loss(truth, y)
        is_number = isinstance(loss, (float, int)) or (loss is not None and np.ndim(loss) == 0)
        if not is_number or not 0 <= loss < math.inf:
            raise HingeboxError(f"loss must be one finite number that is not negative, but gave {loss}")
        return float(loss)

    def check_truth(self, x: Any, truth: Any) -> None:
        if loss := self.loss(truth, truth):
            raise HingeboxError(f"loss must be 0 at the truth, but gave {loss:g}")
        if not self.on_pairs:
            self.entries(x, truth)

    def entries(self, x: Any, y: Any) -> tuple[Any, Array]:
        """ψ(x, y) as places in ``w``, which are a slice if it is dense, and values."""
        feature = self.problem.joint_feature(x, y)
        if hasattr(feature, "tocoo"):
            listed = feature.tocoo()
            size, values = math.prod(feature.shape), _numbers(listed.data)
            places: Any = np.ravel_multi_index(listed.coords, feature.shape)
        else:
            values, places = _numbers(feature).ravel(), slice(None)
            size = len(values)
        if size != self.layout.size:
            raise HingeboxError(f"joint_feature gave {size} numbers where {self.layout.size} were expected")
        if not math.isfinite(values.dot(values)):
            raise HingeboxError("joint_feature gave NaN or infinity")
        return places, values

    def vector(self, x: Any, y: Any) -> Array:
        places, values = self.entries(x, y)
        return values if isinstance(places, slice) else np.bincount(places, values, self.layout.size)

    def points(self, x: Any, outputs: Sequence[Any]) -> Array:
        """What the kernel compares, for each output."""
        if self.on_pairs:
            return np.fromiter(((x, y) for y in outputs), object, len(outputs))
        points = np.empty((len(outputs), self.layout.size))
        for point, y in zip(points, outputs, strict=True):
            point[:] = self.vector(x, y)
        return points

    def scores(self, x: Any, outputs: Sequence[Any], w: Any) -> Array:
        if isinstance(w, KernelScores):
            return w(x, outputs)
        return np.array([values @ w[places] for places, values in (self.entries(x, y) for y in outputs)])

    def listed(self, x: Any) -> list[Any]:
        if not (outputs := list(self.problem.outputs(x))):
            raise HingeboxError("outputs listed nothing")
        return outputs

    def argmax(self, x: Any, w: Any) -> Any:
        if "argmax" in self._own:
            return self.problem.argmax(x, w)
        outputs = self.listed(x)
        return outputs[int(self.scores(x, outputs, w).argmax())]

    def violations(self, x: Any, truth: Any, outputs: Sequence[Any], w: Any, slack_rescaled: bool) -> Array:
        losses, scores = (
            np.array([self.loss(truth, y) for y in outputs]),
            self.scores(x, [truth, *outputs], w),
        )
        lead = scores[1:] - scores[0]
        return losses * (1 + lead) if slack_rescaled else losses + lead

    def violators(self, x: Any, truth: Any, w: Any, slack_rescaled: bool) -> tuple[list[Any], float]:
        """Outputs among which is the most violated one; or, if it may be missed, a bound on its violation."""
        name = "slack_rescaled_argmax" if slack_rescaled else "loss_augmented_argmax"
        if name in self._own:
            return [getattr(self.problem, name)(x, truth, w)], 0.0
        if provides(self.problem, "outputs"):
            outputs = self.listed(x)
            worst = np.argsort(-self.violations(x, truth, outputs, w, slack_rescaled), kind="stable")
            return [outputs[number] for number in worst[:3]], 0.0
        found, true_score = {}, self.scores(x, [truth], w)[0]

        def probe(weight: float) -> tuple[float, float]:
            y = self.problem.loss_augmented_argmax(x, truth, w / weight)
            corner = self.loss(truth, y), float(1 + self.scores(x, [y], w)[0] - true_score)
            found[corner] = y
            return corner

        bound = search_loss_weights(probe)
        return list(found.values()), bound


def _numbers(feature: Any) -> Array:
    try:
        return np.asarray(feature, float)
    except (TypeError, ValueError) as error:
        raise HingeboxError(f"joint_feature must give an array of numbers: {error}") from error
