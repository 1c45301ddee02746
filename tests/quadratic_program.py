"""The SVM's quadratic program with every constraint written out, solved by Clarabel."""

import clarabel
import numpy as np
from scipy import sparse


def optimum(keys, costs, vectors, margins, layout=None):
    """The least ``½‖w‖² + Σ cost·ξ`` with ``w·vector ≥ margin − ξ[key]``. Infinite costs allow no slack."""
    vectors, costs = np.asarray(vectors, float), np.broadcast_to(costs, len(keys))
    _, firsts, slack = np.unique(keys, return_index=True, return_inverse=True)
    size, slacks = vectors.shape[1], len(firsts)
    factor, lower, upper = (
        np.full(size, default) if layout is None else layout.spread(field)
        for field, default in (("regularisation", 1.0), ("lower", -np.inf), ("upper", np.inf))
    )
    hard = np.isinf(costs[firsts])
    lower, upper = np.r_[lower, np.zeros(slacks)], np.r_[upper, np.where(hard, 0, np.inf)]
    identity = np.eye(size + slacks)
    left = np.vstack([-np.hstack([vectors, np.eye(slacks)[slack]]), -identity, identity])
    right = np.r_[-np.asarray(margins, float), -lower, upper]
    left, right = left[np.isfinite(right)], right[np.isfinite(right)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        sparse.diags(np.r_[factor, np.zeros(slacks)], format="csc"),
        np.r_[np.zeros(size), np.where(hard, 0, costs[firsts])],
        sparse.csc_matrix(left),
        right,
        [clarabel.NonnegativeConeT(len(right))],
        settings,
    ).solve()
    assert "Solved" in str(solution.status)
    return solution.obj_val
