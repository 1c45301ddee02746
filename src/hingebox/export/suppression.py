"""`search.suppression` in a graph. NonMaxSuppression knows no cover, rules between classes, or votes."""

from dataclasses import replace

import numpy as np

from hingebox.export.boxes import GraphBoxes, area
from hingebox.onnx_graph import Tensor
from hingebox.search.suppression import BACKGROUND_SCORE, LEAST_VOTING_OVERLAP, Suppression

_GONE = -1e30
_ROUNDING = 1e-5
"""Boxes on one grid often overlap by exactly a limit, and float32 must not tip them over it."""


def suppress(candidates: GraphBoxes, rule: Suppression, lowest: float) -> GraphBoxes:
    """The survivors that score above ``lowest``, best first. Each turn of the loop keeps one."""
    graph, label, score = candidates.score.graph, candidates.label, candidates.score
    x0, y0, x1, y1 = (candidates.xyxy[:, edge] for edge in range(4))
    areas = area(candidates.xyxy)
    overlaps = graph.constant(rule.overlap + _ROUNDING).take(label, axis=1)
    covers = graph.constant(rule.cover + _ROUNDING).take(label, axis=1) * areas
    rows = graph.op("Range", 0, score.op("Shape")[0], 1)

    def any_left(scores: Tensor) -> Tensor:
        return graph.concatenate([scores, [_GONE]]).max(0) > max(lowest, _GONE)

    def keep_best(left: Tensor) -> list[Tensor]:
        best = left.argmax(0)
        own = label.take(best)
        across, down = (
            (end.minimum(end.take(best)) - start.maximum(start.take(best))).op("Relu")
            for start, end in ((x0, x1), (y0, y1))
        )
        shared = across * down
        union = areas + areas.take(best) - shared
        removed = (shared > (overlaps.take(own) * union).minimum(covers.take(own))) | rows.equals(best)
        box = candidates.xyxy.take(best)
        if rule.voting:
            voters, top = removed.flatnonzero(), score.take(best)
            votes = rule.voting * (top - BACKGROUND_SCORE).maximum(0.1) - (top - left.take(voters))
            near = shared.take(voters) >= LEAST_VOTING_OVERLAP * union.take(voters)
            votes = votes.op("Relu") * (near & label.take(voters).equals(own)).astype(np.float32)
            box = (votes[:, None] * candidates.xyxy.take(voters)).sum(0) / votes.sum(0)
        left = left.minimum((removed.astype(np.float32) * 2 - 1) * _GONE)
        return [any_left(left), left, best, box]

    kept, xyxy = graph.repeat_while(any_left(score), score, keep_best)
    return replace(candidates.take(kept), xyxy=xyxy)
