"""The ready problems against Clarabel, on feature maps that are written out again here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from toy_problems import embedding, enumerated_optimum, labellings

from hingebox.problems import Binary, Chain, Hierarchy, Multiclass, Multilabel
from hingebox.svm import (
    RBF,
    ChiSquared,
    Intersection,
    Linear,
    Polynomial,
    ProductKernel,
    StructuredSVM,
    check_problem,
)

pytestmark = pytest.mark.filterwarnings("error")
INPUTS = np.maximum(np.random.default_rng(0).normal(0.3, 1, size=(12, 4)), 0)
COSTS = np.array([[0, 1, 3], [0.5, 0, 2], [4, 0, 0]])
LINKS = [(2, 0), (2, 1), (3, 2)]


def flat(problem, codes, costs):
    def case(rows):
        y = np.arange(12) % len(codes)
        return problem, INPUTS, y, [np.kron(codes, row) for row in rows], costs[y], y

    return case


def chain(rows):
    edges, labels = [1, 4, 6, 9], np.array([0, 1, 2, 2, 0, 1, 1, 1, 0, 2, 0, 1])
    y, features, losses, states = np.split(labels, edges), [], [], np.eye(3)
    for x, truth in zip(np.split(rows, edges), y, strict=True):
        outputs = labellings(3, len(x))
        features.append(
            np.array(
                [
                    np.r_[(states[o].T @ x).ravel(), (states[o[:-1]].T @ states[o[1:]]).ravel()]
                    for o in outputs
                ]
            )
        )
        losses.append((outputs != truth).sum(axis=1))
    return Chain(), np.split(INPUTS, edges), y, features, losses, [each.argmin() for each in losses]


def multilabel(links):
    def case(rows):
        outputs, truths = labellings(2, 5), np.arange(12) * 11 % 32
        pairs = [np.eye(4)[2 * outputs[:, a] + outputs[:, b]] for a, b in links or []]
        features = [np.hstack([np.kron(outputs - 0.5, row), *pairs]) for row in rows]
        losses = [(outputs != outputs[truth]).sum(axis=1) for truth in truths]
        return Multilabel(links, bias=True), INPUTS, outputs[truths], features, losses, truths

    return case


CASES = {
    "binary": flat(Binary(bias=True), np.array([[-0.5], [0.5]]), 1 - np.eye(2)),
    "multiclass": flat(Multiclass(), np.eye(3), 1 - np.eye(3)),
    "costs": flat(Multiclass(COSTS, bias=True), np.eye(3), COSTS),
    "hierarchy": flat(
        Hierarchy({0: "a", 1: "a", 2: "b"}),
        np.array([[1, 0, 0, 1, 0], [0, 1, 0, 1, 0], [0, 0, 1, 0, 1]]),
        np.array([[0, 1, 2], [1, 0, 2], [2, 2, 0]]),
    ),
    "chain": chain,
    "independent": multilabel(None),
    "linked": multilabel(LINKS),
}


def written_out(name, kernel=None):
    rows = INPUTS if kernel is None else embedding(kernel(INPUTS, INPUTS))
    return CASES[name](np.c_[rows, np.ones(12)] if CASES[name](rows)[0].bias else rows)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("rescaling", ["margin", "slack"])
@pytest.mark.parametrize(
    "kernel", [None, Linear(), RBF(0.5), Polynomial(0.5, 2), ChiSquared(), Intersection()]
)
def test_equals_the_enumerated_program(name, rescaling, kernel):
    problem, X, y, *program = written_out(name, kernel)
    best = enumerated_optimum(*program, 3, rescaling)
    for solver, tol in (("n-slack", 1e-6), ("1-slack", 1e-4)):
        svm = StructuredSVM(problem, 3, tol=tol, rescaling=rescaling, solver=solver, kernel=kernel).fit(X, y)
        assert svm.objective_ == pytest.approx(best, rel=1.1 * tol)


@pytest.mark.parametrize("name", CASES)
def test_sparse_inputs_and_a_linear_kernel_give_the_primal_model(name):
    problem, X, y, *_ = written_out(name)
    compressed = [sparse.csr_matrix(x) for x in X] if name == "chain" else sparse.coo_array(X)
    primal = StructuredSVM(problem, 30, tol=1e-8).fit(X, y)
    for kernel in (None, "linear"):
        svm = StructuredSVM(problem, 30, tol=1e-8, kernel=kernel).fit(compressed, y)
        assert svm.objective_ == pytest.approx(primal.objective_, rel=1e-7)
        if kernel:
            unary = svm.expansion_.coefficients.T @ svm.expansion_.points
            assert unary == pytest.approx(primal.weights_["unary"], abs=2e-3)
            assert svm.score(compressed, y) == pytest.approx(primal.score(X, y), abs=0.1)


@pytest.mark.parametrize("name", CASES)
def test_the_plain_methods_pass_the_check(name):
    problem, X, y, *_ = written_out(name)
    assert check_problem(problem, X, y, samples=1, trials=1) is None


def test_a_joint_kernel_on_a_ready_problem():
    y = np.array(["a", "b", "c"] * 4)
    joint, plain = (
        StructuredSVM(Multiclass(), tol=1e-6, kernel=k).fit(INPUTS, y)
        for k in (ProductKernel(RBF(0.5)), RBF(0.5))
    )
    assert joint.objective_ == pytest.approx(plain.objective_, rel=2e-6)
    assert joint.decision_function(INPUTS) == pytest.approx(plain.decision_function(INPUTS), abs=0.02)
    assert np.array_equal(joint.predict(INPUTS), plain.predict(INPUTS))


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.booleans())
def test_tree_searches_equal_brute_force(seed, is_chain):
    random = np.random.default_rng(seed)
    if is_chain:
        states, length = [(2, 6), (5, 3), (35, 1), (3, 4)][seed % 4]
        x, outputs = random.normal(size=(length, 2)), labellings(states, length)
        problem = Chain(classes=range(states)).fitted([x], [outputs[0]])
    else:
        names = random.permutation(6)
        links = [(names[i], names[random.integers(i)]) for i in range(1, 6) if random.random() < 0.8]
        x, outputs = random.normal(size=2), labellings(2, 6)
        problem = Multilabel(links).fitted([x], [outputs[0]])
    truth = random.choice(outputs)
    w = random.normal(size=len(problem.joint_feature(x, truth))) * random.choice([0.1, 1])
    lead = {tuple(o): w @ problem.joint_feature(x, o) for o in outputs}
    lead = {o: score - lead[tuple(truth)] for o, score in lead.items()}
    for found, aim in (
        (problem.argmax(x, w), lambda o: lead[o]),
        (problem.loss_augmented_argmax(x, truth, w), lambda o: (truth != o).sum() + lead[o]),
        (problem.slack_rescaled_argmax(x, truth, w), lambda o: (truth != o).sum() * (1 + lead[o])),
    ):
        assert aim(tuple(found)) == pytest.approx(max(map(aim, lead)))


def test_more_states_than_one_panel_of_registers():
    random = np.random.default_rng(0)
    x = sparse.random_array((2, 30), density=0.3, random_state=random, format="csr")
    svm = StructuredSVM(Chain(classes=range(37)), 5).fit([x], [[36, 33]])
    unary, transition = x @ svm.weights_["unary"].T, svm.weights_["transition"]
    scores = unary[0][:, None] + transition + unary[1]
    losses = (np.arange(37) != 36)[:, None] * 1 + (np.arange(37) != 33)
    assert svm.objective_ == pytest.approx(
        svm.coef_ @ svm.coef_ / 2 + 5 * ((scores + losses).max() - scores[36, 33])
    )
