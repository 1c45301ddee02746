"""The head's weights, from rows: ridge regressions in closed form, and an SVM for each class."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from hingebox.boxes import Array
from hingebox.methods.pooled.examples import Rows
from hingebox.svm.blocks import Block, Layout
from hingebox.svm.dense import Constraints, DenseStore
from hingebox.svm.mining import mine
from hingebox.svm.working_set import WorkingSet

_SHARED_RIDGE, _OWN_RIDGE, _WINDOW_RIDGE, _FIT_RIDGE = 0.5, 15.0, 0.1, 0.3
"""Each for one object; they shrink as the objects grow in number."""
_POSITIVE, _NEGATIVE = 0.6, 0.5
_POSITIVE_WEIGHT = 2.0
_CHUNK = 2048


def _moments(features: Array, targets: Array, rows: Array) -> tuple[Array, Array]:
    gram, moment = np.zeros((features.shape[1],) * 2), np.zeros(features.shape[1])
    for first in range(0, len(rows), _CHUNK):
        chunk = rows[first : first + _CHUNK]
        values = features[chunk].astype(np.float32)
        gram += values.T @ values
        moment += targets[chunk] @ values
    return gram / max(len(rows), 1), moment / max(len(rows), 1)


def _solve(gram: Array, ridge: Array | float, right: Array) -> Array:
    return np.asarray(cho_solve(cho_factor(gram + np.eye(len(gram)) * ridge), right))


def fit_sides(rows: Rows, images: Sequence[int], objects: int) -> Array:
    """``[stage, axis, side, feature]``. A side's weights are ones that all four share, plus a little of its own.

    Sharing turns ten objects into forty edges. With the own parts solved for, the shared one has a linear system.
    """
    chosen, stages = rows.among(images), []
    shared_ridge, own_ridge = (ridge / objects**0.75 for ridge in (_SHARED_RIDGE, _OWN_RIDGE))
    for stage in range(rows.features.shape[1]):
        pulls, fits = [], []
        for side in range(4):
            gram, moment = _moments(rows.features[:, stage, side], rows.targets[:, stage, side], chosen)
            solved = _solve(gram, own_ridge, np.column_stack([gram, moment]))
            pulls.append(solved[:, :-1])
            fits.append(solved[:, -1])
        shared = np.linalg.solve(sum(pulls) + np.eye(len(gram)) * shared_ridge / own_ridge, sum(fits))
        stages.append([shared + fit - pull @ shared for pull, fit in zip(pulls, fits, strict=True)])
    return np.array(stages, np.float32).reshape(len(stages), 2, 2, -1)


def fit_windows(rounds: Sequence[Rows], images: Sequence[int], objects: int) -> Array:
    """Each round of rows has the same say."""
    grams, moments = zip(*(_moments(r.features, r.targets, r.among(images)) for r in rounds), strict=True)
    ridge = np.full(len(moments[0]), _WINDOW_RIDGE / objects**0.5)
    ridge[-2:] *= (0.1, 0.001)  # the prior on shapes, and the bias
    return _solve(np.sum(grams, axis=0), ridge, np.sum(moments, axis=0)).astype(np.float32)


def fit_tightness(rows: Rows, images: Sequence[int], objects: int) -> Array:
    gram, moment = _moments(rows.features, rows.targets, rows.among(images))
    return _solve(gram, _FIT_RIDGE / objects**0.75, moment).astype(np.float32)


def fit_scorers(
    rows: Rows, images: Sequence[int], costs: Sequence[float], memory: int, seed: int
) -> Iterator[Array]:
    """``(features, classes)`` for each cost in turn, each starting from the last.

    The margin follows the overlap, as in a structural SVM: a box must score 1 from IoU 0.85 and −1 up to 0.3,
    and is asked for less the nearer it is to the boundary between right and wrong.
    """
    chosen, classes = rows.among(images), rows.targets.shape[1]
    layout = Layout([Block("box", rows.features.shape[1:])])
    sets = [WorkingSet(DenseStore(layout, np.int16), memory // classes, seed) for _ in range(classes)]
    count = -(-len(chosen) // _CHUNK)
    chunks, cost = [chosen[first::count] for first in range(count)], costs[0]

    def constraints(label: int, keys: Array, vectors: Array, scores: Array | None = None) -> Constraints:
        overlap = rows.targets[keys, label]
        sign = (overlap > _POSITIVE).astype(np.float32) - (overlap < _NEGATIVE)
        margin = 1 - 4 * np.where(sign > 0, 0.85 - overlap, overlap - 0.3).clip(0)
        used = sign != 0 if scores is None else (sign != 0) & (sign * scores < margin)
        weights = np.where(sign[used] > 0, _POSITIVE_WEIGHT, 1)
        return Constraints(keys[used], cost * weights, vectors[used] * sign[used, None], 0, margin[used])

    def oracle(weights: list[Array]) -> Callable[[Array], list[list[Constraints]]]:
        def search(keys: Array) -> list[list[Constraints]]:
            vectors = rows.features[keys].astype(np.float32)
            scores = np.array(weights) @ vectors.T
            return [[constraints(label, keys, vectors, scores[label])] for label in range(classes)]

        return search

    for label, working_set in enumerate(sets):
        keys = np.union1d(chosen[rows.targets[chosen, label] > _POSITIVE][:_CHUNK], chunks[0][::4])
        working_set.add(constraints(label, keys, rows.features[keys].astype(np.float32)))
        working_set.solve(0.1, 20)
    for next_cost in costs:
        for working_set in sets:
            working_set.scale_costs(next_cost / cost)
        cost = next_cost
        mine(sets, oracle, chunks, batch_size=-(-count // 3), passes=2, tol=0.06, max_epochs=60)
        yield np.array([working_set.weights for working_set in sets], np.float32).T.copy()
