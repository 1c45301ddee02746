"""The latent structural SVM (Yu and Joachims 2009)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.parallel import Executor
from hingebox.svm.blocks import Array
from hingebox.svm.cutting_planes import CuttingPlanes
from hingebox.svm.estimator import StructuredSVM
from hingebox.svm.kernels import output_name
from hingebox.svm.mining import cccp
from hingebox.svm.problem import Problem, provides
from hingebox.svm.python_task import PythonTask, paired
from hingebox.svm.searches import Searches, naming, require
from hingebox.svm.task import Formulation, Task


class Completed(Problem):
    """A latent problem as a plain one, whose outputs and truths are pairs ``(y, h)``."""

    def __init__(self, latent: Any, on_pairs: bool = False) -> None:
        require(latent, ["loss"] if on_pairs else ["joint_feature", "loss"])
        require(latent, ["argmax", "loss_augmented_argmax"], unless=["outputs", "latents"])
        require(latent, ["latent_argmax"], unless=["latents"])
        self.latent = latent
        self.blocks, self.approximate = getattr(latent, "blocks", None), getattr(latent, "approximate", False)
        optional = ("argmax", "loss_augmented_argmax", "slack_rescaled_argmax", "random_output", "outputs")
        for name in optional:
            if not provides(latent, name) or (name == "outputs" and not provides(latent, "latents")):
                setattr(self, name, None)

    def joint_feature(self, x: Any, y: Any) -> Any:
        return self.latent.joint_feature(x, *_pair(y))

    def loss(self, truth: Any, y: Any) -> float:
        return self.latent.loss(truth[0], *_pair(y))

    def outputs(self, x: Any) -> Iterator[tuple[Any, Any]]:
        return ((y, h) for y in self.latent.outputs(x) for h in self.latent.latents(x, y))

    def argmax(self, x: Any, w: Any) -> Any:
        return _pair(self.latent.argmax(x, w))

    def loss_augmented_argmax(self, x: Any, truth: Any, w: Any) -> Any:
        return self.latent.loss_augmented_argmax(x, truth[0], w)

    def slack_rescaled_argmax(self, x: Any, truth: Any, w: Any) -> Any:
        return self.latent.slack_rescaled_argmax(x, *truth, w)

    def random_output(self, x: Any, random: np.random.Generator) -> Any:
        return self.latent.random_output(x, random)

    def first_truth(self, x: Any, y: Any) -> tuple[Any, Any]:
        if provides(self.latent, "initial_latent"):
            return y, self.latent.initial_latent(x, y)
        if provides(self.latent, "latents"):
            return y, self.candidates(x, y)[0][1]
        if not self.blocks:
            raise HingeboxError(f"{type(self.latent).__name__} must define initial_latent, latents or blocks")
        return y, self.latent.latent_argmax(x, y, np.zeros(sum(block.size for block in self.blocks)))

    def candidates(self, x: Any, y: Any) -> list[tuple[Any, Any]]:
        if not (pairs := [(y, h) for h in self.latent.latents(x, y)]):
            raise HingeboxError("latents listed nothing")
        return pairs

    def best_truth(self, searches: Searches, x: Any, truth: Any, w: Any) -> tuple[Any, Any]:
        """The truth with the best ``h``. One that ties with it, or beats an inexact search, stays."""
        if provides(self.latent, "latent_argmax"):
            pairs = [truth, (truth[0], self.latent.latent_argmax(x, truth[0], w))]
        else:
            pairs = [truth, *self.candidates(x, truth[0])]
        return pairs[int(searches.scores(x, pairs, w).argmax())]


def _pair(output: Any) -> tuple[Any, Any]:
    if not isinstance(output, tuple | list) or len(output) != 2:
        raise HingeboxError(f"the searches of a latent problem must return a pair (y, h), not {output!r}")
    return output[0], output[1]


class LatentSVM(StructuredSVM):
    """Trains a `LatentProblem` by CCCP, to a local optimum. The settings are those of `StructuredSVM`.

    It runs up to ``rounds`` convex solves, and stops when one lowers the objective by less than ``tol``.
    ``objective_curve_`` has the objective after each, and ``latents_`` each training sample's ``h``.
    ``duality_gap_`` and the primal and dual curves describe the last convex solve.
    """

    rounds: int

    def __init__(
        self,
        problem: Any,
        C: float = 100.0,
        *,
        rounds: int = 50,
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
        settings = dict(locals())  # scikit-learn reads the settings from the signature, so it names them all
        self.__dict__.update({name: settings[name] for name in self._get_param_names()})

    def predict(self, X: Any) -> Any:
        """The best ``y`` for each input."""
        return self._packed([y for y, _ in self.predict_latent(X)])

    def predict_latent(self, X: Any) -> list[tuple[Any, Any]]:
        """The best ``(y, h)`` for each input."""
        return super().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean loss."""
        truths, predicted = paired(y, self.predict_latent(X))
        losses = [self.problem_.loss(truth, *pair) for truth, pair in zip(truths, predicted, strict=True)]
        return 0.0 - float(np.average(losses, weights=sample_weight))

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.rounds, int | np.integer) or self.rounds < 1:
            raise HingeboxError(f"rounds must be a positive whole number, not {self.rounds!r}")

    def _task(self, X: Any, y: Any, formulation: Formulation) -> Task:
        latent = self.problem.fitted(X, y) if provides(self.problem, "fitted") else self.problem
        problem, (inputs, truths) = Completed(latent, formulation.on_pairs), paired(X, y)
        for sample, x in enumerate(inputs):
            with naming(sample):
                truths[sample] = problem.first_truth(x, truths[sample])
        return PythonTask(problem, inputs, truths, formulation)

    def _solve(self, planes: CuttingPlanes, executor: Executor) -> None:
        task = planes.task
        assert isinstance(task, PythonTask)
        self._objectives: list[float] = []
        self._last_solve = None
        changed = [0]

        def solve(_: int) -> float:
            planes.run(self.tol, self.max_iter, executor)
            self._last_solve = planes.gap, planes.primal_curve, planes.dual_curve
            changed[:] = self._impute(task, planes.best, executor)
            if changed:  # the search at the same weights gives the true objective, and starts the next round
                planes.forget(np.array(changed))
                planes.return_to_best()
                planes.certify(executor)
            self._objectives.append(planes.primal)
            return planes.primal

        cccp(lambda _: bool(changed), solve, self.rounds, self.tol)

    def _impute(self, task: PythonTask, frozen: Any, executor: Executor) -> list[int]:
        w = task.searches.weights(frozen)

        def best(sample: int) -> Any:
            with naming(sample):
                return task.problem.best_truth(task.searches, task.inputs[sample], task.truths[sample], w)

        found = enumerate(executor.map(best, range(task.count)))
        changes = {i: truth for i, truth in found if output_name(truth) != output_name(task.truths[i])}
        for sample, truth in changes.items():
            task.set_truth(sample, truth)
        return list(changes)

    def _publish(self, planes: CuttingPlanes) -> None:
        super()._publish(planes)
        assert isinstance(planes.task, PythonTask)
        self.problem_, self.latents_ = self.problem_.latent, [h for _, h in planes.task.truths]
        self.objective_curve_: Array = np.array(self._objectives)
        if self._last_solve:
            self.duality_gap_, primals, duals = self._last_solve
            self.primal_curve_, self.dual_curve_, self.n_iter_ = (
                np.array(primals),
                np.array(duals),
                len(primals),
            )
