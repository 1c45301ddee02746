import numpy as np
import pytest
from toy_problems import Hidden, Listed, Searched, listed_samples

from hingebox.errors import HingeboxError
from hingebox.svm import check_problem

X, y = listed_samples(0, outputs=8)
MISTAKES = [
    ("argmax", lambda _, x, w: int(np.argmin(x @ w))),
    ("argmax", lambda _, x, w: int(np.argmax(x[:-1] @ w))),
    ("loss_augmented_argmax", lambda _, x, truth, w: int(np.argmax(x @ w))),
    ("loss_augmented_argmax", lambda _, x, truth, w: int(np.argmax(x @ w + np.abs(np.arange(8) - truth)))),
    ("slack_rescaled_argmax", Searched.loss_augmented_argmax),
]


@pytest.mark.parametrize("listing", [{}, {"outputs": Listed.outputs}])
@pytest.mark.parametrize(("name", "method"), MISTAKES)
def test_the_wrong_method_is_named(name, method, listing):
    with pytest.raises(HingeboxError, match=rf"sample \d+: {name} is wrong"):
        check_problem(type("Mine", (Searched,), {name: method, **listing})(), X, y)


def test_right_problems_pass_and_approximate_ones_may_miss():
    approximate = type("Mine", (Searched,), {"approximate": True, "argmax": MISTAKES[1][1]})()
    for problem in (Listed(), Searched(), approximate):
        assert check_problem(problem, X, y, samples=3) is None


def test_a_wrong_latent_search_is_named():
    hidden = X.reshape(10, 4, 2, 5)
    assert check_problem(Hidden(), hidden, y % 4) is None
    with pytest.raises(HingeboxError, match="latent_argmax is wrong"):
        check_problem(type("Mine", (Hidden,), {"latent_argmax": lambda *_: 0})(), hidden, y % 4)
