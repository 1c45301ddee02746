"""What users of scikit-learn expect, saving, and bad input."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from toy_problems import Listed, listed_samples

from hingebox.errors import HingeboxError, HingeboxWarning
from hingebox.problems import Binary, Chain, Hierarchy, Multiclass, Multilabel, overlap_loss
from hingebox.svm import RBF, StructuredSVM

X, NUMBERS = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[NUMBERS]
TAXONOMY = {"versicolor": "tall", "virginica": "tall", "setosa": "short"}
INDICATORS = np.c_[NUMBERS == 0, X[:, 1] > 3, NUMBERS > 0, NUMBERS == 2].astype(int)
WORDS, LETTERS = np.split(X, 30), np.split(NAMES, 30)


@pytest.mark.filterwarnings(
    "ignore::hingebox.errors.HingeboxWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)
@pytest.mark.parametrize("problem", [Binary(bias=True), Multiclass(), Hierarchy({0: "a", 1: "a"})])
def test_check_estimator(problem):
    reason = "the solver stops at tol, and visits samples in a random order"
    expected = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    check_estimator(StructuredSVM(problem), expected_failed_checks=expected)


def test_grid_search_in_a_pipeline_with_text_labels():
    pipeline = make_pipeline(StandardScaler(), StructuredSVM(Multiclass(), kernel=RBF()))
    grid = {"structuredsvm__kernel__gamma": [1e-4, 0.2], "structuredsvm__problem__bias": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, NAMES)
    assert search.best_params_["structuredsvm__kernel__gamma"] == 0.2
    assert search.score(X, NAMES) > 0.9


def test_folds_that_lack_labels_train():
    scores = cross_val_score(StructuredSVM(Chain(), 1), WORDS, LETTERS, cv=3, error_score="raise")
    assert list(scores) == [0, 0, 0]  # each held-out fold is the class that training lacks
    costs = 1 - np.eye(3)
    assert StructuredSVM(Multiclass(costs)).fit(X[:100], NUMBERS[:100]).weights_["unary"].shape == (3, 4)
    with pytest.warns(HingeboxWarning, match="classes="):
        StructuredSVM(Multiclass(costs)).fit(X[50:], NUMBERS[50:])
    for problem in (Multiclass(), Binary(), Hierarchy(TAXONOMY)):
        assert set(StructuredSVM(problem).fit(X[:9], NAMES[:9]).predict(X)) == {"setosa"}


def test_empty_sequences():
    svm = StructuredSVM(Chain(), 1).fit([X[:0], *WORDS], [[], *LETTERS])
    assert [len(labels) for labels in svm.predict([X[:2], X[:0]])] == [2, 0]


def test_the_learnt_tree_links_labels_that_go_together():
    links = Multilabel("tree").fitted(X, INDICATORS).links_
    assert len(links) == 3 and [0, 2] in links.tolist()


@pytest.mark.parametrize(
    ("svm", "inputs", "labels"),
    [
        (StructuredSVM(Multiclass(1 - np.eye(3), bias=True), lower={"bias": 0}), X, NAMES.astype(object)),
        (StructuredSVM(Binary(), kernel="rbf"), sparse.csr_array(X), NUMBERS > 0),
        (StructuredSVM(Hierarchy(TAXONOMY), kernel=RBF(0.5)), X, NAMES),
        (StructuredSVM(Multilabel("tree"), 1), X, INDICATORS),
        (StructuredSVM(Chain(), 1), WORDS, LETTERS),
    ],
)
def test_saving(svm, inputs, labels, tmp_path):
    svm.fit(inputs, labels).save(tmp_path / "model.safetensors")
    loaded = StructuredSVM.load(tmp_path / "model.safetensors")
    assert np.array_equal(loaded.predict(inputs), svm.predict(inputs))
    assert loaded.objective_ == svm.objective_ == loaded.fit(inputs, labels).objective_


def test_what_cannot_be_saved_or_loaded(tmp_path):
    with pytest.raises(HingeboxError, match="Listed of your own"):
        StructuredSVM(Listed()).fit(*listed_samples(0)).save(tmp_path / "model")
    with pytest.raises(HingeboxError, match="cannot read"):
        StructuredSVM.load(tmp_path / "model")
    (tmp_path / "model").write_text("not a model")
    with pytest.raises(HingeboxError, match="not a model that"):
        StructuredSVM.load(tmp_path / "model")


def spoilt(samples, value):
    return [value if number == 7 else sample for number, sample in enumerate(samples)]


@pytest.mark.parametrize(
    ("problem", "inputs", "labels", "message"),
    [
        (Multiclass(), np.array(spoilt(X, X[0] * np.nan)), NAMES, "sample 7 .* NaN"),
        (Multiclass(), sparse.csr_array(spoilt(X, X[0] * np.inf)), NAMES, "sample 7 .* infinity"),
        (Multiclass(), spoilt(X, [1, 2]), NAMES, "sample 7 has features of shape"),
        (Multiclass(), X, spoilt(NAMES, None), "sample 7 has the label None"),
        (Multiclass(), X, spoilt(NAMES, np.nan), "sample 7 has the label nan"),
        (Multiclass(), X, NAMES[1:], "150 inputs and 149"),
        (Multiclass(classes=[0, 1]), X, NUMBERS, "sample 100 has the label 2"),
        (Multiclass(-1 + np.eye(3)), X, NUMBERS, "never negative"),
        (Binary(), X, NAMES, "use Multiclass"),
        (Hierarchy({0: 1, 1: 0}), X, NUMBERS, "cycle"),
        (Multilabel([(0, 1), (1, 2), (2, 0)]), X, INDICATORS, "cycle"),
        (Multilabel(), X, spoilt(INDICATORS, [0, 2, 0, 0]), "sample 7"),
        (Chain(), spoilt(WORDS, WORDS[0] * np.nan), LETTERS, "sample 7 .* NaN"),
        (Chain(), spoilt(WORDS, WORDS[0][:, 1:]), LETTERS, "sample 7 has 3 features"),
        (Chain(), spoilt(WORDS, [[1, 2], [3]]), LETTERS, "sample 7"),
        (Chain(), WORDS, spoilt(LETTERS, LETTERS[0][1:]), "sample 7 has 5 positions"),
    ],
)
def test_bad_input_names_the_sample(problem, inputs, labels, message):
    with pytest.raises(HingeboxError, match=message):
        StructuredSVM(problem).fit(inputs, labels)


def test_overlap_loss():
    assert overlap_loss([0, 0, 2, 2], [1, 0, 3, 2]) == pytest.approx(2 / 3)
    assert list(overlap_loss([0, 0, 2, 2], [[0, 0, 2, 2], [2, 2, 3, 3]])) == [0, 1]
    assert (overlap_loss(None, None), overlap_loss(None, [0, 0, 1, 1]), overlap_loss([0, 0, 1, 1], None)) == (
        0,
        1,
        1,
    )
