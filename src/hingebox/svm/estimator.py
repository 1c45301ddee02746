"""The structural SVM as a scikit-learn estimator."""

import copy
import os
import pickle
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from hingebox.cluster import working_on
from hingebox.errors import HingeboxError, HingeboxWarning
from hingebox.parallel import Executor, Threads
from hingebox.svm import saving
from hingebox.svm.blocks import Array, Layout
from hingebox.svm.cutting_planes import CuttingPlanes
from hingebox.svm.kernel_store import Expansion
from hingebox.svm.kernels import as_kernel
from hingebox.svm.problem import CompiledProblem, LatentProblem
from hingebox.svm.python_task import PythonTask, as_samples, paired
from hingebox.svm.searches import Searches, naming
from hingebox.svm.task import Formulation, Task


class GapWarning(HingeboxWarning, ConvergenceWarning):
    """Training stopped with a duality gap above ``tol``."""


def _is_classifier(svm: "StructuredSVM") -> bool:
    return getattr(svm.problem, "is_classifier", False)


class StructuredSVM(BaseEstimator):
    """Minimises ``½‖w‖² + (C/n) Σ ξ`` for a `Problem`, until the relative duality gap is ``tol`` or less.

    ``rescaling`` is "margin" or "slack", and ``solver`` "n-slack" or "1-slack". ``C=inf`` asks for a hard
    margin, which fails if it takes ``‖w‖ > max_norm``. ``kernel`` is a name, a `Kernel`, or a function of two
    ``(x, y)`` pairs. ``lower`` and ``upper`` bound the weights: a number, or a dict by block. ``max_iter``
    limits the searches of all samples, which run on ``threads`` threads (None: every core), or on
    ``executor``: a Dask client or its scheduler's address.

    Fitting sets ``weights_`` (by block), ``coef_`` (flat), ``objective_``, ``duality_gap_``, ``certified_``,
    ``primal_curve_``, ``dual_curve_``, ``n_iter_`` and ``problem_``. With a kernel, ``expansion_`` holds the
    support points and their coefficients.
    """

    def __init__(
        self,
        problem: Any,
        C: float = 100.0,
        *,
        tol: float = 1e-3,
        rescaling: str = "margin",
        solver: str = "n-slack",
        kernel: Any = None,
        lower: Any = None,
        upper: Any = None,
        max_iter: int = 1000,
        max_norm: float = 1e3,
        cache_bytes: int = 1 << 30,
        kernel_cache_bytes: int = 1 << 29,
        warm_start: bool = False,
        threads: int | None = 1,
        executor: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.problem, self.C, self.tol = problem, C, tol
        self.rescaling, self.solver, self.kernel = rescaling, solver, kernel
        self.lower, self.upper, self.max_iter, self.max_norm = lower, upper, max_iter, max_norm
        self.cache_bytes, self.kernel_cache_bytes = cache_bytes, kernel_cache_bytes
        self.warm_start, self.threads, self.random_state = warm_start, threads, random_state
        self.executor = executor

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train. A sample of weight 2 counts as two samples. After Ctrl-C the best weights so far remain."""
        self._check_settings()
        fingerprint = self._fingerprint(X, y, sample_weight) if self.warm_start else None
        earlier, planes = self.__dict__.pop("_warm", (None, None))
        if fingerprint is None or fingerprint != earlier:
            planes = self._planes(X, y, sample_weight)
            if self.warm_start and hasattr(self, "coef_") and self.kernel is None:
                planes.suggest(self.coef_)
        self._train(planes)
        if fingerprint is not None:
            self._warm = fingerprint, planes
        return self

    def path(self, X: Any, y: Any, Cs: Iterable[float], sample_weight: Any = None) -> Iterator[Self]:
        """A fitted copy for each of ``Cs``. Each starts from the one before, so rising order is fastest."""
        planes, svm = None, copy.copy(self)
        for C in Cs:
            svm = copy.copy(svm).set_params(C=C)
            svm._check_settings()
            planes = planes or svm._planes(X, y, sample_weight)
            svm._train(planes)
            yield svm

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        if self._searches is None:
            self._check_names(X, reset=False)
            return self.problem_.predict(X, self._frozen)
        return self._packed(self._each(self._searches.argmax, X))

    @available_if(_is_classifier)
    def decision_function(self, X: Any) -> Array:
        """Each class's score; with two classes, the second's lead over the first."""
        check_is_fitted(self)
        searches = self._searches
        if searches is None:
            self._check_names(X, reset=False)
            scores = self.problem_.class_scores(X, self._frozen)
        else:
            scores = np.array(self._each(lambda x, w: searches.scores(x, list(self.classes_), w), X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """For a ready problem, the share of labels that are right; for any other, minus the mean loss."""
        predicted = self.predict(X)
        shares = _shares(sample_weight, len(predicted))
        if isinstance(self.problem_, CompiledProblem):
            right, labels = self.problem_.accuracies(y, predicted)
            return float(shares @ right / (shares @ labels))
        return 0.0 - float(
            shares @ [self.problem_.loss(*pair) for pair in zip(*paired(y, predicted), strict=True)]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ready problem's model as one safetensors file."""
        check_is_fitted(self)
        saving.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. No code in the file is run."""
        return saving.load(cls, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_frozen")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        if _is_classifier(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=not self.problem.is_binary)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_warm"} | {
            "executor": None
        }

    def _check_settings(self) -> None:
        for name, choices in (("rescaling", ("margin", "slack")), ("solver", ("n-slack", "1-slack"))):
            if getattr(self, name) not in choices:
                raise HingeboxError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        for name in ("C", "tol", "max_norm", "cache_bytes", "kernel_cache_bytes", "max_iter"):
            value, whole = getattr(self, name), name == "max_iter"
            if (
                not isinstance(value, int | np.integer if whole else int | float | np.number)
                or not value > 0
                or (value == np.inf and name != "C")
            ):
                raise HingeboxError(f"{name} must be a positive {'whole ' * whole}number, not {value!r}")
        if self.kernel is not None and (self.lower is not None or self.upper is not None):
            raise HingeboxError("with a kernel there are no single weights to bound")
        if isinstance(self.problem, type):
            raise HingeboxError(f"problem must be an instance: write {self.problem.__name__}()")

    def _check_names(self, X: Any, reset: bool) -> None:
        if _is_classifier(self) or hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)

    def _fingerprint(self, *data: Any) -> str | None:
        """Equal for two fits that have the same constraints."""
        free = (
            "C",
            "tol",
            "max_iter",
            "max_norm",
            "threads",
            "executor",
            "problem",
            "random_state",
            "rounds",
        )
        settings = {name: value for name, value in self.get_params(deep=False).items() if name not in free}
        try:
            return joblib.hash((data, settings, id(self.problem), vars(self.problem)))
        except (pickle.PicklingError, AttributeError, TypeError):  # then only the weights carry over
            return None

    def _task(self, X: Any, y: Any, formulation: Formulation) -> Task:
        if isinstance(self.problem, LatentProblem):
            raise HingeboxError(
                f"{type(self.problem).__name__} has a latent variable: train it with LatentSVM"
            )
        if not isinstance(self.problem, CompiledProblem):
            return PythonTask(self.problem, X, y, formulation)
        self._check_names(X, reset=True)
        return self.problem.task(X, y, formulation)

    def _planes(self, X: Any, y: Any, sample_weight: Any) -> CuttingPlanes:
        if y is None:
            raise HingeboxError("fit requires y to be passed, but the target y is None")
        kernel, rescaled = as_kernel(self.kernel), self.rescaling == "slack"
        task = self._task(
            X, y, Formulation(rescaled, kernel, int(self.kernel_cache_bytes), self.lower, self.upper)
        )
        seed = check_random_state(self.random_state).randint(1 << 31)
        shares = _shares(sample_weight, task.count)
        return CuttingPlanes(task, shares, self.solver == "1-slack", int(self.cache_bytes), seed)

    def _solve(self, planes: CuttingPlanes, executor: Executor) -> None:
        planes.run(self.tol, self.max_iter, executor)

    def _train(self, planes: CuttingPlanes) -> None:
        planes.set_cost(self.C, self.tol, self.max_norm)
        try:
            with working_on(self.executor, self.threads) as executor:
                self._solve(planes, executor)
        except KeyboardInterrupt:
            self._publish(planes)
            raise
        self._publish(planes)
        if planes.search_missed:
            message = (
                "a search missed an output that it had found before, so the gap is uncertified; "
                "run check_problem, or set approximate = True on the problem"
            )
            warnings.warn(message, HingeboxWarning, stacklevel=3)
        if self.duality_gap_ > self.tol:
            advice = "raise max_iter, lower C, or scale the features"
            if planes.reducible_gap <= self.tol:
                advice = "that is an upper bound, which only an exact slack_rescaled_argmax can tighten"
            message = (
                f"stopped with a duality gap of {self.duality_gap_:.3g}, above tol={self.tol:g}; {advice}"
            )
            warnings.warn(message, GapWarning, stacklevel=3)

    def _publish(self, planes: CuttingPlanes) -> None:
        task = planes.task
        self._adopt(task.problem, task.layout, planes.best, getattr(task, "searches", None))
        self.objective_, self.duality_gap_ = float(planes.primal), float(planes.gap)
        self.certified_ = not (getattr(task.problem, "approximate", False) or planes.search_missed)
        self.primal_curve_, self.dual_curve_ = np.array(planes.primal_curve), np.array(planes.dual_curve)
        self.n_iter_ = len(planes.primal_curve)

    def _adopt(
        self, problem: Any, layout: Layout, frozen: Array | Expansion, searches: Searches | None
    ) -> None:
        for name in ("coef_", "expansion_"):
            self.__dict__.pop(name, None)
        self.problem_, self._frozen, self._searches = problem, frozen, searches
        if isinstance(frozen, Expansion):
            self.expansion_ = frozen
            self.weights_ = layout.views(frozen.explicit) if searches is None else {}
        else:
            self.coef_, self.weights_ = frozen, layout.views(frozen)
        if isinstance(problem, CompiledProblem):
            self.classes_, self.n_features_in_ = problem.classes_, problem.features_

    @staticmethod
    def _packed(outputs: list[Any]) -> Any:
        return np.array(outputs) if all(map(np.isscalar, outputs)) else outputs

    def _each(self, work: Any, X: Any) -> list[Any]:
        assert self._searches is not None
        w = self._searches.weights(self._frozen)
        if isinstance(self.problem_, CompiledProblem):
            X = self.problem_.samples(X)

        def one(numbered: tuple[int, Any]) -> Any:
            with naming(numbered[0]):
                return work(numbered[1], w)

        return list(Threads(self.threads).map(one, enumerate(as_samples(X, "X"))))


def _shares(sample_weight: Any, count: int) -> Array:
    """Sample weights that sum to 1."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    if weights.shape not in ((), (count,)):
        raise HingeboxError(f"sample_weight has shape {weights.shape}, but there are {count} samples")
    weights = np.broadcast_to(weights, count)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise HingeboxError(
            f"sample {bad.argmax()} has the weight {weights[bad.argmax()]}; weights must be 0 or more"
        )
    if not weights.any():
        raise HingeboxError("every sample weight is zero")
    return weights / weights.sum()
