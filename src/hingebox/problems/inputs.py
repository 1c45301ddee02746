"""Checking features and labels, with errors that name the sample."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from hingebox.errors import HingeboxError
from hingebox.svm.blocks import Array


def feature_matrix(rows: Any, sample_of: Callable[[int], int] = int) -> Any:
    """A finite float64 array, or a CSR matrix without repeated entries."""
    if isinstance(rows, list | tuple) or (
        getattr(rows, "dtype", None) == np.dtype(object) and rows.ndim == 1
    ):
        for number, row in enumerate(rows := list(rows)):
            if np.shape(row) != np.shape(rows[0]):
                raise HingeboxError(
                    f"sample {number} has features of shape {np.shape(row)}, "
                    f"but sample 0 has {np.shape(rows[0])}"
                )
        if rows and sparse.issparse(rows[0]):
            rows = sparse.vstack([row.reshape(1, -1) for row in rows])
    try:
        matrix = check_array(
            rows, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False, input_name="X"
        )
    except ValueError as error:
        raise HingeboxError(str(error)) from error
    if sparse.issparse(matrix) and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    values = matrix.data if sparse.issparse(matrix) else matrix.ravel("K")
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values @ values):
            return matrix
        squares = matrix.multiply(matrix) if sparse.issparse(matrix) else matrix**2
        row = int(np.isfinite(np.cumsum(np.asarray(squares.sum(axis=1)))).argmin())
    raise HingeboxError(f"sample {sample_of(row)} has a feature that is NaN, infinity or too large")


def label_array(labels: Any, sample_of: Callable[[int], int] = int) -> Array:
    """Labels as one flat array, with none missing."""
    if isinstance(labels, list | tuple) and np.asarray(labels).dtype.kind == "U":
        label_array(np.array(labels, object), sample_of)  # NumPy would turn NaN among text into "nan"
    labels = np.asarray(labels)
    if labels.dtype.kind == "f":
        missing = ~np.isfinite(labels)
    elif labels.dtype.kind == "O":
        missing = np.array(
            [not isinstance(label, str | int | np.integer) and not _is_number(label) for label in labels],
            bool,
        )
    else:
        return labels
    if missing.any():
        place = int(missing.argmax())
        raise HingeboxError(
            f"sample {sample_of(place)} has the label {labels[place]}; NaN, None and infinity are no labels"
        )
    return labels


def _is_number(label: Any) -> bool:
    return isinstance(label, float | np.floating | np.bool_) and bool(np.isfinite(label))


def chosen_classes(labels: Array, given: Any) -> Array:
    """The classes that the user gave, in that order, or else those among the labels, sorted."""
    if given is not None:
        classes = np.asarray(given)
        if classes.ndim != 1 or len(set(classes.tolist())) != len(classes) or not len(classes):
            raise HingeboxError("classes must list each class once")
        return classes
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise HingeboxError("the labels mix text and numbers; use one or the other") from error
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise HingeboxError(
            f"Unknown label type: continuous values such as {classes[classes % 1 > 0][0]} are no classes"
        )
    return classes


def class_numbers(labels: Array, classes: Array, sample_of: Callable[[int], int] = int) -> Array:
    distinct, inverse = np.unique(labels, return_inverse=True)
    places = {label: number for number, label in enumerate(classes.tolist())}
    numbers = np.array([places.get(label, -1) for label in distinct.tolist()], np.int64)[inverse]
    if (numbers < 0).any():
        place = int(numbers.argmin())
        raise HingeboxError(
            f"sample {sample_of(place)} has the label {labels[place]}, which is not among the classes"
        )
    return numbers
