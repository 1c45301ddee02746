"""What a structured problem must supply."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from hingebox.svm.blocks import Array, Block
from hingebox.svm.task import Formulation, Task


class Problem:
    """Subclass this, with `joint_feature`, `loss`, and either `outputs` or the two searches.

    The searches get ``w`` as a flat array. With a kernel they get a function instead: ``w(x, outputs)``
    is the array of those outputs' scores.
    """

    blocks: Sequence[Block] | None = None
    """Names, shapes, regularisation and bounds for consecutive pieces of ``w``; by default one block, "w"."""

    approximate: bool = False
    """Set this if the searches can miss the maximum. The duality gap is then marked uncertified."""

    def joint_feature(self, x: Any, y: Any) -> Any:
        """ψ(x, y): an array of one size for all ``x`` and ``y``, or a SciPy sparse vector."""
        raise NotImplementedError

    def loss(self, truth: Any, y: Any) -> float:
        """Δ(truth, y): never negative, and 0 when ``y`` is the truth."""
        raise NotImplementedError

    def outputs(self, x: Any) -> Iterable[Any]:
        """Every possible output. It stands in for whichever searches are missing."""
        raise NotImplementedError

    def argmax(self, x: Any, w: Any) -> Any:
        """The ``y`` that maximises ``w·ψ(x, y)``."""
        raise NotImplementedError

    def loss_augmented_argmax(self, x: Any, truth: Any, w: Any) -> Any:
        """The ``y`` that maximises ``Δ(truth, y) + w·ψ(x, y)``."""
        raise NotImplementedError

    def slack_rescaled_argmax(self, x: Any, truth: Any, w: Any) -> Any:
        """Optional: the ``y`` that maximises ``Δ(truth, y) (1 + w·ψ(x, y) − w·ψ(x, truth))``."""
        raise NotImplementedError

    def random_output(self, x: Any, random: np.random.Generator) -> Any:
        """Optional: any valid output, for `check_problem` to compare the searches with."""
        raise NotImplementedError


class LatentProblem:
    """A problem whose features also depend on a latent ``h`` that the labels do not give.

    Subclass it with `joint_feature`, `loss`, and either `outputs` and `latents`, or the three searches.
    """

    blocks: Sequence[Block] | None = None
    approximate: bool = False

    def joint_feature(self, x: Any, y: Any, h: Any) -> Any:
        """ψ(x, y, h)."""
        raise NotImplementedError

    def loss(self, truth: Any, y: Any, h: Any) -> float:
        """Δ(truth, y, h): never negative, and 0 when ``y`` is the truth."""
        raise NotImplementedError

    def outputs(self, x: Any) -> Iterable[Any]:
        """Every possible ``y``."""
        raise NotImplementedError

    def latents(self, x: Any, y: Any) -> Iterable[Any]:
        """Every ``h`` that can go with ``y``."""
        raise NotImplementedError

    def initial_latent(self, x: Any, y: Any) -> Any:
        """Optional: the first guess at ``h``. By default it is the best one under zero weights."""
        raise NotImplementedError

    def latent_argmax(self, x: Any, y: Any, w: Any) -> Any:
        """The ``h`` that maximises ``w·ψ(x, y, h)``."""
        raise NotImplementedError

    def argmax(self, x: Any, w: Any) -> tuple[Any, Any]:
        """The ``(y, h)`` that maximises ``w·ψ(x, y, h)``."""
        raise NotImplementedError

    def loss_augmented_argmax(self, x: Any, truth: Any, w: Any) -> tuple[Any, Any]:
        """The ``(y, h)`` that maximises ``Δ(truth, y, h) + w·ψ(x, y, h)``."""
        raise NotImplementedError

    def slack_rescaled_argmax(self, x: Any, truth: Any, latent: Any, w: Any) -> tuple[Any, Any]:
        """Optional: the ``(y, h)`` that maximises ``Δ (1 + w·ψ(x, y, h) − w·ψ(x, truth, latent))``."""
        raise NotImplementedError

    def random_output(self, x: Any, random: np.random.Generator) -> tuple[Any, Any]:
        """Optional: any valid ``(y, h)``, for `check_problem`."""
        raise NotImplementedError


def provides(problem: Any, name: str) -> bool:
    """Whether a problem has its own method of this name."""
    method = getattr(problem, name, None)
    stubs = (getattr(Problem, name, None), getattr(LatentProblem, name, None))
    return callable(method) and getattr(method, "__func__", method) not in stubs


class CompiledProblem(Problem, ABC):
    """A problem that works on all samples at once, as those in `hingebox.problems` do.

    Its plain methods need the sizes and classes, so they are for the copy that `fitted` returns.
    """

    is_classifier = is_binary = False
    classes_: Array
    features_: int

    @abstractmethod
    def fitted(self, X: Any, y: Any) -> Self: ...

    @abstractmethod
    def task(self, X: Any, y: Any, formulation: Formulation) -> Task: ...

    @abstractmethod
    def predict(self, X: Any, weights: Any) -> Any: ...

    def samples(self, X: Any) -> Any:
        """``X`` as a sequence of the inputs that the plain methods take."""
        return X

    @abstractmethod
    def accuracies(self, truths: Any, predicted: Any) -> tuple[Array, Array]:
        """For each sample, how many labels are right and how many there are."""
