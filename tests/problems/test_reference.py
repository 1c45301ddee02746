"""Published data against optima that another program found."""

import json

import numpy as np
import pytest
from sklearn.datasets import load_digits

from hingebox.problems import Binary, Chain, Multiclass
from hingebox.svm import StructuredSVM


def sets(folder, name):
    if name.startswith("digits"):
        X, y = load_digits(return_X_y=True)
        return (Multiclass(), (X / 16, y), None) if name == "digits" else (Binary(), (X / 16, y % 2), None)
    ocr = np.load(folder / "ocr_letters.npz")
    columns = [
        np.split(ocr[key], np.cumsum(ocr["word_lengths"], dtype=int)[:-1]) for key in ("pixels", "labels")
    ]
    training = (ocr["folds"] == 0) == (name == "chain_small")
    splits = [
        [[column[i] for i in np.flatnonzero(mask)] for column in columns] for mask in (training, ~training)
    ]
    if name == "ocr_mc":
        return Multiclass(), *([np.concatenate(column) for column in split] for split in splits)
    return Chain(), *splits


@pytest.mark.parametrize("number", range(10))
def test_reference_optima(shared_data, number):
    reference = json.loads((shared_data / "ssvm/reference.json").read_text())["problems"][number]
    problem, training, test = sets(shared_data / "ssvm", reference["problem"])
    svm = StructuredSVM(problem, reference["C"], tol=1e-4).fit(*training)
    assert reference["dual"] <= svm.objective_ <= reference["primal"] * (1 + 1e-4)
    assert svm.dual_curve_[-1] <= reference["primal"]
    if test:
        assert 1 - svm.score(*test) == pytest.approx(reference["test_error"], abs=0.003)
