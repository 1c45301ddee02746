import numpy as np
import pytest
from sklearn.base import clone
from toy_problems import Hidden, enumerated_optimum

from hingebox.errors import HingeboxError
from hingebox.problems import LatentBinary
from hingebox.svm import LatentProblem, LatentSVM, StructuredSVM, check_problem

pytestmark = pytest.mark.filterwarnings("error")
random = np.random.default_rng(0)
X, y = random.normal(size=(12, 3, 3, 6)), random.integers(3, size=12)
X[np.arange(12), y, random.integers(3, size=12), 0] += 3
LOSSES = np.abs(y[:, None, None] - np.arange(3)[:, None]) * (1 + np.arange(3) / 4)


class Guessed(Hidden):
    def initial_latent(self, x, y):
        return int((x[y, :, 0] + x[y, :, 1]).argmax())


@pytest.mark.parametrize(
    "options", [{}, {"solver": "1-slack"}, {"kernel": "linear"}, {"kernel": "linear", "solver": "1-slack"}]
)
@pytest.mark.parametrize("rescaling", ["margin", "slack"])
def test_cccp_descends_to_a_fixed_point(rescaling, options):
    svm = clone(LatentSVM(Guessed(), 10, tol=1e-5, rescaling=rescaling, **options)).fit(X, y)
    w = svm.coef_ if "kernel" not in options else svm.expansion_.coefficients[:, 0] @ svm.expansion_.points
    scores = X @ w
    lead = scores - scores[np.arange(12), y].max(axis=1)[:, None, None]
    slacks = (LOSSES * (1 + lead) if rescaling == "slack" else LOSSES + lead).max(axis=(1, 2))
    assert svm.objective_ == pytest.approx(w @ w / 2 + 10 * slacks.mean(), rel=1e-8)
    assert len(svm.objective_curve_) > 1 and (np.diff(svm.objective_curve_) <= 1e-9).all()
    truths = 3 * y + np.array(svm.latents_)
    best = enumerated_optimum(X.reshape(12, 9, 6), LOSSES.reshape(12, 9), truths, 10, rescaling)
    assert svm.objective_ == pytest.approx(best, rel=1e-4)
    assert np.array_equal(svm.predict(X), scores.max(axis=2).argmax(axis=1))


def test_the_binary_latent_svm_finds_the_witnesses():
    random = np.random.default_rng(1)
    bags, labels = [random.normal(size=(random.integers(3, 7), 5)) for _ in range(60)], ["no", "yes"] * 30
    for bag in bags[1::2]:
        bag[2, 0] = 6
    check_problem(LatentBinary(bias=True), bags, labels, samples=2)
    svm = LatentSVM(LatentBinary(bias=True)).fit(bags, labels)
    scores = np.array([(bag @ svm.weights_["unary"]).max() for bag in bags]) + svm.weights_["bias"]
    hinge = np.maximum(0, 1 - np.tile([-1, 1], 30) * scores)
    assert svm.objective_ == pytest.approx(svm.coef_ @ svm.coef_ / 2 + 100 * hinge.mean())
    assert svm.latents_[1::2] == [2] * 30
    assert list(svm.predict(bags)) == labels and svm.score(bags, labels) == 0


def test_missing_methods_and_the_wrong_estimator_are_named():
    with pytest.raises(HingeboxError, match="must define joint_feature"):
        LatentSVM(LatentProblem()).fit(X, y)
    with pytest.raises(HingeboxError, match="LatentSVM"):
        StructuredSVM(Hidden()).fit(X, y)
