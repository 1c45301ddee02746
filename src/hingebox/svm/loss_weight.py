"""The slack-rescaled argmax, found with the margin search alone by varying the weight of the loss.

Each output is a point (Δ, h), with ``h = 1 + w·ψ(y) − w·ψ(truth)``, and the aim is the largest ``Δ h``.
The margin search at loss weight λ finds the largest ``h + λΔ = K``, which bounds any Δh by ``K² / 4λ``.
It reaches only corners of the points' convex hull, so the maximiser may stay hidden below that bound.
"""

import math
from collections.abc import Callable

_MOST_SEARCHES = 24


def search_loss_weights(probe: Callable[[float], tuple[float, float]]) -> float:
    """Call ``probe(λ) -> (Δ, h)`` where it can help, and return an upper bound on ``Δ h``."""
    weight, best, bound = 1.0, 0.0, math.inf
    left, right, tried = (0.0, 1.0), None, []  # the corners on either side of the hull's best point
    for _ in range(_MOST_SEARCHES):
        loss, height = probe(weight)
        tried.append(weight)
        best, bound = max(best, loss * height), min(bound, (height + weight * loss) ** 2 / (4 * weight))
        if height > weight * loss:
            left = loss, height
        else:
            right = loss, height
        weight = _next_weight(left, right) if right else height / loss if loss else 4 * weight
        if bound <= best * (1 + 1e-9) or weight <= 0 or any(math.isclose(weight, old) for old in tried):
            break
    return max(bound, best)


def _next_weight(left: tuple[float, float], right: tuple[float, float]) -> float:
    """The slope of the hyperbola through the best point on the line between two corners."""
    if right[0] <= left[0]:  # only an inexact search gets here
        return 0.0
    slope = (left[1] - right[1]) / (right[0] - left[0])
    if slope * right[0] <= right[1]:
        return right[1] / right[0]
    if slope * left[0] >= left[1]:
        return left[1] / left[0]
    return slope
