"""Every solver, rescaling and kernel against Clarabel on the enumerated program."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from toy_problems import Listed, Searched, embedding, enumerated_optimum, listed_losses, listed_samples

from hingebox.errors import HingeboxError
from hingebox.svm import (
    RBF,
    Block,
    ChiSquared,
    GapWarning,
    Intersection,
    Layout,
    Linear,
    Polynomial,
    ProductKernel,
    StructuredSVM,
)
from hingebox.svm.loss_weight import search_loss_weights

solvers = pytest.mark.parametrize("solver", ["n-slack", "1-slack"])
rescalings = pytest.mark.parametrize("rescaling", ["margin", "slack"])
pytestmark = pytest.mark.filterwarnings("error")


class Sparse(Listed):
    def joint_feature(self, x, y):
        return sparse.csr_array(x[y][None])


class Padded(Listed):
    """Dense, but so empty that it goes to the sparse store."""

    def joint_feature(self, x, y):
        return np.pad(x[y], 200)


@solvers
@rescalings
@pytest.mark.parametrize(
    "kernel", [None, Linear(), RBF(0.8), Polynomial(0.5, 2), ChiSquared(), Intersection()]
)
def test_a_kernel_on_joint_features(solver, rescaling, kernel):
    X, y = listed_samples(0)
    rows = X.reshape(-1, 5)
    features = X if kernel is None else embedding(kernel(rows, rows)).reshape(10, 4, -1)
    svm = StructuredSVM(Listed(), 20, tol=1e-6, solver=solver, rescaling=rescaling, kernel=kernel).fit(X, y)
    best = enumerated_optimum(features, listed_losses(y), y, 20, rescaling)
    assert svm.objective_ == pytest.approx(best, rel=2e-6)
    assert svm.dual_curve_.max() <= best * (1 + 1e-7) and best <= svm.primal_curve_.min() * (1 + 1e-7)


def closeness(one, other):
    return 0.5 ** abs(one - other)


def joint(one, other):
    return np.exp(-0.3 * ((one[0] - other[0]) ** 2).sum()) * closeness(one[1], other[1])


@solvers
@rescalings
@pytest.mark.parametrize("kernel", [joint, ProductKernel(RBF(0.3), closeness)])
def test_a_kernel_on_pairs(solver, rescaling, kernel):
    X, y = listed_samples(1, count=6)
    pairs = [(x, output) for x in X for output in range(4)]
    features = embedding([[joint(one, other) for one in pairs] for other in pairs]).reshape(6, 4, -1)
    svm = StructuredSVM(Listed(), 30, tol=1e-6, solver=solver, rescaling=rescaling, kernel=kernel).fit(X, y)
    assert svm.objective_ == pytest.approx(
        enumerated_optimum(features, listed_losses(y), y, 30, rescaling), rel=2e-6
    )
    assert np.mean(svm.predict(X) == y) > 0.8


@solvers
@rescalings
@pytest.mark.parametrize("problem", [Sparse(), Padded()])
def test_sparse_features(solver, rescaling, problem):
    X, y = listed_samples(2, count=6)
    svm = StructuredSVM(problem, 20, tol=1e-6, solver=solver, rescaling=rescaling).fit(X, y)
    assert svm.objective_ == pytest.approx(
        enumerated_optimum(X, listed_losses(y), y, 20, rescaling), rel=2e-6
    )


@settings(max_examples=25)
@given(
    st.integers(0, 10**6),
    st.integers(1, 12),
    st.integers(1, 8),
    st.floats(-2, 3),
    st.sampled_from(["n-slack", "1-slack"]),
)
def test_any_size_and_cost(seed, count, size, exponent, solver):
    X, y = listed_samples(seed, count, size=size)
    svm = StructuredSVM(Searched(), 10**exponent, tol=1e-5, solver=solver).fit(X, y)
    best = enumerated_optimum(X, listed_losses(y), y, 10**exponent)
    assert svm.objective_ == pytest.approx(best, rel=2e-5, abs=1e-7)


@solvers
def test_bounds_and_regularisation(solver):
    problem = Listed()
    problem.blocks = [Block("a", (2,), regularisation=3, upper=0.5), Block("b", (3,))]
    X, y = listed_samples(3)
    svm = StructuredSVM(problem, 50, tol=1e-6, solver=solver, lower={"b": 0.2}).fit(X, y)
    layout = Layout(problem.blocks).changed("lower", {"b": 0.2})
    assert svm.objective_ == pytest.approx(
        enumerated_optimum(X, listed_losses(y), y, 50, layout=layout), rel=2e-6
    )
    assert svm.weights_["a"].max() <= 0.5 + 1e-12 and svm.weights_["b"].min() >= 0.2 - 1e-12


@solvers
@rescalings
@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"lower": -0.5}])
def test_hard_margin(solver, rescaling, options):
    X, y = listed_samples(4, count=5, size=30)
    svm = StructuredSVM(Listed(), np.inf, tol=1e-4, solver=solver, rescaling=rescaling, **options).fit(X, y)
    layout = Layout([Block("w", (30,), lower=options.get("lower", -np.inf))])
    best = enumerated_optimum(X, listed_losses(y), y, np.inf, rescaling, layout)
    assert best * (1 - 1e-7) <= svm.objective_ <= best * (1 + 1.1e-4)
    assert (svm.predict(X) == y).all()


@solvers
@pytest.mark.parametrize("options", [{}, {"lower": -5.0}])
def test_inseparable_data_is_named(solver, options):
    with pytest.raises(HingeboxError, match="not separable"):
        StructuredSVM(Listed(), np.inf, solver=solver, **options).fit(*listed_samples(5, count=30, size=2))


@solvers
def test_the_derived_slack_search_brackets_the_optimum(solver):
    X, y = listed_samples(6)
    with pytest.warns(GapWarning, match="upper bound"):
        svm = StructuredSVM(Searched(), 20, tol=1e-5, rescaling="slack", solver=solver).fit(X, y)
    best = enumerated_optimum(X, listed_losses(y), y, 20, "slack")
    scores = X @ svm.coef_
    slacks = (listed_losses(y) * (1 + scores - scores[np.arange(10), y, None])).max(axis=1)
    true = svm.coef_ @ svm.coef_ / 2 + 20 * slacks.mean()
    assert svm.dual_curve_[-1] <= best * (1 + 1e-7) and true <= svm.objective_ * (1 + 1e-9)
    assert true < 1.05 * best


@given(st.lists(st.tuples(st.floats(0.1, 30), st.floats(-20, 20)), min_size=1, max_size=12))
def test_the_loss_weight_search_bounds_every_output_and_finds_the_best_corner(points):
    points, seen = np.array([(0, 1), *points]), []

    def probe(weight):
        seen.append(points[np.argmax(points @ [weight, 1])])
        return tuple(seen[-1])

    assert search_loss_weights(probe) >= points.prod(axis=1).max() * (1 - 1e-9)
    corners = points[np.argmax(points[:, :1] * np.geomspace(1e-2, 1e3, 300) + points[:, 1:], axis=0)]
    assert np.prod(seen, axis=1).max(initial=0) >= corners.prod(axis=1).max() - 1e-6
