import numpy as np
import pytest
from quadratic_program import optimum
from scipy import sparse
from sklearn.metrics import pairwise

from hingebox.errors import HingeboxError
from hingebox.svm.kernel_store import KernelStore, differences
from hingebox.svm.kernels import RBF, ChiSquared, Intersection, Linear, Polynomial
from hingebox.svm.working_set import WorkingSet


def chi_squared(a, b):
    a = a[:, None]
    return np.divide(2 * a * b, a + b, out=np.zeros((len(a), *b.shape)), where=a + b > 0).sum(axis=2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (Linear(), pairwise.linear_kernel),
        (RBF(0.7), lambda a, b: pairwise.rbf_kernel(a, b, gamma=0.7)),
        (Polynomial(0.5, 2, 3), lambda a, b: pairwise.polynomial_kernel(a, b, 2, 0.5, 3)),
        (ChiSquared(), chi_squared),
        (Intersection(), lambda a, b: np.minimum(a[:, None], b).sum(axis=2)),
    ],
)
def test_kernel_values(kernel, reference, form):
    points = np.maximum(np.random.default_rng(0).normal(size=(12, 9)), 0)
    assert kernel(form(points[:3]), form(points[3:])) == pytest.approx(reference(points[:3], points[3:]))


def test_histogram_kernels_refuse_negative_features():
    with pytest.raises(HingeboxError, match="negative"):
        ChiSquared()(np.ones((2, 2)), -np.ones((2, 2)))


@pytest.mark.parametrize("cache_bytes", [1 << 20, 12_000])
def test_points_may_come_and_go(cache_bytes):
    random, kernel = np.random.default_rng(1), RBF(1.0)
    truths, found = random.random((12, 4)), random.random((5, 12, 4))
    working_set = WorkingSet(KernelStore(kernel, cache_bytes))
    keys = np.arange(12)
    for _ in range(3):
        working_set.add(differences(keys + 100, 2.0, random.random((12, 4)), None))
    for wrong in found[:4]:
        working_set.add(differences(keys, 2.0, truths, wrong), differences(keys, 2.0, truths, wrong))
        working_set.solve(0.1)
    working_set.drop(keys + 100)
    working_set.store.compact(working_set.rows)
    assert working_set.store.count == 60
    working_set.add(differences(keys, 2.0, None, found[4], 0.5))
    assert working_set.solve(1e-7, 10**5)

    points = np.concatenate([truths, *found])
    features = np.linalg.cholesky(kernel(points, points)).reshape(6, 12, -1)
    vectors = np.concatenate([*(features[0] - features[1:5]), -features[5]])
    best = optimum(np.tile(keys, 5), 2.0, vectors, np.repeat([1, 1, 1, 1, 0.5], 12))
    assert working_set.primal == pytest.approx(best, rel=1e-6)
    scores = working_set.weights(points).reshape(6, 12)
    slacks = np.max([*(1 - scores[0] + scores[1:5]), 0.5 + scores[5], np.zeros(12)], axis=0)
    assert slacks == pytest.approx(working_set.slacks, abs=1e-9)
