import pickle

import numpy as np
import pytest
from toy_problems import Listed, Searched, enumerated_optimum, listed_losses, listed_samples

from hingebox.errors import HingeboxError, HingeboxWarning
from hingebox.svm import GapWarning, Problem, StructuredSVM, choose_C

X, y = listed_samples(0, count=100)
pytestmark = pytest.mark.filterwarnings("error")


def objective(w, C):
    scores = X @ w
    return w @ w / 2 + C * ((scores + listed_losses(y)).max(axis=1) - scores[np.arange(len(y)), y]).mean()


def changed(**methods):
    return type("Mine", (Searched,), methods)()


def test_the_reported_objective_is_that_of_the_weights():
    svm = StructuredSVM(Searched(), 30).fit(X, y)
    assert svm.objective_ == pytest.approx(objective(svm.weights_["w"], 30), rel=1e-12)
    assert svm.duality_gap_ <= 1e-3 and svm.certified_
    assert svm.score(X, y) == pytest.approx(-np.mean(np.abs(svm.predict(X) - y) ** 0.5))


def test_threads_and_refits_give_one_model():
    svm = StructuredSVM(Searched(), 30)
    first = svm.fit(X, y).coef_
    assert np.array_equal(first, svm.set_params(threads=3).fit(X, y).coef_)


def test_a_weight_counts_as_that_many_samples():
    counts = np.arange(100) % 4
    weighted = StructuredSVM(Searched(), 30, tol=1e-6).fit(X, y, counts)
    inputs, truths = X.repeat(counts, axis=0), y.repeat(counts)
    assert weighted.objective_ == pytest.approx(
        enumerated_optimum(inputs, listed_losses(truths), truths, 30), rel=2e-6
    )


@pytest.mark.parametrize("solver", ["n-slack", "1-slack"])
def test_paths_and_warm_starts_reach_the_cold_optima(solver):
    svm, Cs = StructuredSVM(Searched(), tol=1e-5, solver=solver), [1, 100, 10]
    best = [enumerated_optimum(X, listed_losses(y), y, C) for C in Cs]
    assert [fitted.objective_ for fitted in list(svm.path(X, y, Cs))] == pytest.approx(best, rel=2e-5)
    svm.set_params(warm_start=True)
    assert [svm.set_params(C=C).fit(X, y).objective_ for C in Cs] == pytest.approx(best, rel=2e-5)
    assert svm.fit(X, y).n_iter_ == 1
    assert len(pickle.dumps(svm)) < 10_000
    fewer = enumerated_optimum(X[:50], listed_losses(y[:50]), y[:50], 10)
    assert svm.fit(X[:50], y[:50]).objective_ == pytest.approx(fewer, rel=2e-5)


@pytest.mark.parametrize(
    "options", [{}, {"solver": "1-slack"}, {"kernel": "linear", "kernel_cache_bytes": 200_000}]
)
def test_small_caches_change_nothing(options):
    svm = StructuredSVM(Listed(), 30, tol=1e-4, cache_bytes=25_000, **options).fit(X, y)
    assert svm.objective_ == pytest.approx(enumerated_optimum(X, listed_losses(y), y, 30), rel=2e-4)


def test_choosing_c():
    choice = choose_C(StructuredSVM(Searched()), list(X), list(y), [100, 0.1], cv=2)
    assert choice.scores.shape == (2, 2) and choice.svm.C == choice.C
    assert choice.scores.mean(axis=0)[list(choice.Cs).index(choice.C)] == choice.scores.mean(axis=0).max()


def test_ctrl_c_leaves_the_best_weights():
    calls = iter(range(10**6))

    def interrupted(self, x, truth, w):
        if next(calls) == 400:
            raise KeyboardInterrupt
        return Searched.loss_augmented_argmax(self, x, truth, w)

    svm = StructuredSVM(changed(loss_augmented_argmax=interrupted), 30, tol=1e-9)
    with pytest.raises(KeyboardInterrupt):
        svm.fit(X, y)
    assert objective(svm.coef_, 30) == pytest.approx(svm.primal_curve_.min())
    assert len(svm.predict(X)) == 100


def test_stopping_short_warns_with_the_gap():
    with pytest.warns(GapWarning, match=r"gap of 0\.\d+"):
        assert StructuredSVM(Searched(), max_iter=2, tol=1e-8).fit(X, y).n_iter_ == 2


def test_an_approximate_search_is_uncertified():
    def partial(self, x, truth, w):
        return Searched.loss_augmented_argmax(self, x[:3], truth, w)

    svm = StructuredSVM(changed(approximate=True, loss_augmented_argmax=partial)).fit(X, y)
    assert not svm.certified_ and 0 <= svm.duality_gap_ <= 1e-3


def test_a_search_that_is_caught_missing_loses_its_certificate():
    forgetful = changed(
        loss_augmented_argmax=lambda _, x, truth, w: int(np.argmax(x @ w - 9 * (np.arange(4) == truth)))
    )
    with pytest.warns(HingeboxWarning, match="check_problem"):
        assert not StructuredSVM(forgetful).fit(X, y).certified_


def test_a_kernel_that_is_not_one():
    with pytest.raises(HingeboxError, match="positive semi-definite"):
        StructuredSVM(Listed(), kernel=lambda a, b: -float(a[1] == b[1])).fit(X[:5], y[:5])


def marked(x):
    return x[0, 0] == X[7, 0, 0]


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (Problem(), "must define joint_feature and loss"),
        (changed(loss_augmented_argmax=None), "must define loss_augmented_argmax, or outputs"),
        (changed(loss=lambda _, truth, y: y - truth), r"sample \d+: loss must be one finite number"),
        (changed(loss=lambda *_: 1), "sample 0: loss must be 0 at the truth"),
        (
            changed(joint_feature=lambda _, x, y: x[y][marked(x) * 1 :]),
            "sample 7: joint_feature gave 4 numbers",
        ),
        (changed(joint_feature=lambda _, x, y: x[y] * (np.nan if marked(x) else 1)), "sample 7: .* NaN"),
        (changed(joint_feature=lambda *_: [[1], [2, 3]]), "sample 0: joint_feature must give an array"),
        (Searched, "must be an instance"),
    ],
)
def test_bad_problems(problem, message):
    with pytest.raises(HingeboxError, match=message):
        StructuredSVM(problem).fit(X, y)


@pytest.mark.parametrize(
    "setting",
    [
        {"C": 0},
        {"C": np.nan},
        {"tol": -1},
        {"solver": "sgd"},
        {"kernel": "gauss"},
        {"threads": 0},
        {"max_iter": 0.5},
    ],
)
def test_bad_settings(setting):
    with pytest.raises(HingeboxError, match=next(iter(setting))):
        StructuredSVM(Listed(), **setting).fit(X, y)


def test_a_search_that_needs_a_vector_is_told_about_kernels():
    with pytest.raises(HingeboxError, match=r"w\(x, outputs\)"):
        StructuredSVM(Searched(), kernel="rbf").fit(X, y)
