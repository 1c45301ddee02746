"""Testing a problem's searches against its own feature map and loss."""

from itertools import islice
from typing import Any

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.svm.blocks import Array
from hingebox.svm.latent import Completed
from hingebox.svm.problem import CompiledProblem, provides
from hingebox.svm.python_task import paired
from hingebox.svm.searches import Searches, naming

_MOST_LISTED, _DRAWN, _NEIGHBOURS = 5000, 100, 60
# Spreads of the scores, in units of the loss. Each kind of mistake shows at only some of them.
_SCALES = (0.1, 1.0, 10.0)


def check_problem(problem: Any, X: Any, y: Any, samples: int = 10, trials: int = 6, seed: int = 0) -> None:
    """Raise an error that names the method that is wrong, if one is found.

    On ``samples`` of the samples, under ``trials`` random weights, each search must match every rival.
    The rivals are all that ``outputs`` lists, or else the truth, draws from ``random_output``, and what
    any search returned under other weights. An ``approximate`` problem's searches may lose to them.
    """
    if isinstance(problem, CompiledProblem) or provides(problem, "fitted"):
        problem = problem.fitted(X, y)
    inputs, truths = paired(problem.samples(X) if isinstance(problem, CompiledProblem) else X, y)
    if provides(problem, "latents") or provides(problem, "latent_argmax"):
        problem = Completed(problem)
        for sample, x in enumerate(inputs):
            with naming(sample):
                truths[sample] = problem.first_truth(x, truths[sample])
    searches, random = Searches(problem, inputs[0], truths[0]), np.random.default_rng(seed)
    for sample, (x, truth) in enumerate(zip(inputs, truths, strict=True)):
        with naming(sample):
            searches.check_truth(x, truth)
    for sample in np.sort(random.permutation(len(truths))[:samples]).tolist():
        with naming(sample):
            _check_sample(searches, inputs[sample], truths[sample], trials, random)


def _answers(problem: Any, x: Any, truth: Any, w: Array) -> dict[str, Any]:
    names = ("argmax", "loss_augmented_argmax", "slack_rescaled_argmax")
    return {
        name: getattr(problem, name)(*((x, w) if name == "argmax" else (x, truth, w)))
        for name in names
        if provides(problem, name)
    }


def _check_sample(searches: Searches, x: Any, truth: Any, trials: int, random: np.random.Generator) -> None:
    problem, layout = searches.problem, searches.layout
    lower, upper = layout.spread("lower"), layout.spread("upper")
    first, feature = truth, searches.vector(x, truth).copy()
    listed = list(islice(problem.outputs(x), _MOST_LISTED + 1)) if provides(problem, "outputs") else []
    complete = 0 < len(listed) <= _MOST_LISTED
    if provides(problem, "random_output"):
        listed += [problem.random_output(x, random) for _ in range(0 if complete else _DRAWN)]
    unit = max([searches.loss(truth, y) for y in listed[:_DRAWN]], default=0) or 1.0
    unit /= np.linalg.norm(feature) or 1.0

    def allowed(w: Array) -> Array:
        return searches.weights(np.clip(w, lower, upper))

    for trial in range(trials):
        scale = unit * _SCALES[trial % len(_SCALES)]
        w = allowed(scale * random.normal(size=layout.size))
        rivals = [truth, *listed]
        if isinstance(problem, Completed):
            truth = _check_latent_argmax(searches, x, truth, w, [allowed(-w), allowed(w[::-1])])
            rivals.append(truth)
        for step in np.geomspace(0.03, 3, 0 if complete else _NEIGHBOURS):
            nearby = allowed(
                random.choice([0.3, 1, 3]) * (w + step * scale * random.normal(size=layout.size))
            )
            rivals += _answers(problem, x, truth, nearby).values()
        answers = _answers(problem, x, truth, w)
        _compare(searches, x, truth, w, answers, rivals, complete)
    if not np.array_equal(feature, searches.vector(x, first)):
        raise HingeboxError("joint_feature gave two answers for one (x, y); does some method change x or y?")


def _compare(
    searches: Searches,
    x: Any,
    truth: Any,
    w: Array,
    answers: dict[str, Any],
    rivals: list[Any],
    complete: bool,
) -> None:
    outputs = [*answers.values(), *rivals]
    scores, losses = searches.scores(x, outputs, w), np.array([searches.loss(truth, y) for y in outputs])
    slack = losses * (1 + scores - searches.scores(x, [truth], w))
    # With a latent variable, the truth's own constraint always holds, so a search need not beat it.
    floor = searches.scores(x, [truth], w)[0] if isinstance(searches.problem, Completed) else -np.inf
    aims = {
        "argmax": ("w·ψ", scores),
        "loss_augmented_argmax": ("Δ + w·ψ", np.maximum(losses + scores, floor)),
        "slack_rescaled_argmax": ("Δ (1 + w·ψ − w·ψ(truth))", np.maximum(slack, 0)),
    }
    for place, name in enumerate(answers):
        aim, values = aims[name]
        best, rounding = int(values.argmax()), 1e-6 * np.abs(values).max()
        if complete and values[place] > values[len(answers) :].max() + rounding:
            raise HingeboxError(f"{name} returned {outputs[place]!r}, which outputs does not list")
        if values[best] > values[place] + rounding and not getattr(searches.problem, "approximate", False):
            raise HingeboxError(
                f"{name} is wrong: it returned {outputs[place]!r}, with {aim} = {values[place]:.6g}, but "
                f"{outputs[best]!r} has {values[best]:.6g}. It must agree with joint_feature and loss"
            )


def _check_latent_argmax(searches: Searches, x: Any, truth: Any, w: Array, others: list[Array]) -> Any:
    problem, y = searches.problem, truth[0]
    if provides(problem.latent, "latent_argmax") and not problem.approximate:
        pairs = [(y, problem.latent.latent_argmax(x, y, each)) for each in (w, *others)]
        pairs += problem.candidates(x, y) if provides(problem.latent, "latents") else [truth]
        scores = searches.scores(x, pairs, w)
        if scores.max() > scores[0] + 1e-6 * np.abs(scores).max():
            raise HingeboxError(
                f"latent_argmax is wrong: it returned {pairs[0][1]!r}, with w·ψ = {scores[0]:.6g}, "
                f"but {pairs[int(scores.argmax())][1]!r} has {scores.max():.6g}"
            )
    return problem.best_truth(searches, x, truth, w)
