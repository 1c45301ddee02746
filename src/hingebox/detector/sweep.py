"""Suppression of candidates that arrive from the top of a large image down, in bounded memory."""

from collections.abc import Callable, Iterable

import numpy as np

from hingebox.boxes import Array, Boxes, sides
from hingebox.search.suppression import Suppression

_MOST_WAITING = 100_000
_HEIGHTS_CLEAR = 3
"""A new box changes the fate of one this many box heights away only through a chain of removals as long."""


def suppress_sweep(
    pieces: Iterable[tuple[Boxes, float]], labels_of: Callable[[Boxes], Array], rule: Suppression
) -> Boxes:
    """The candidates that no better one removes, best first.

    Each piece comes with a row of the image that no later box reaches above. When many candidates wait, the
    winners well above that row take their votes, and those that they removed are let go.
    """
    waiting: list[Boxes] = []
    settled = np.empty((0, 4))
    """The boxes, after their votes, of the first rows that wait."""
    added, limit = 0, _MOST_WAITING
    for piece, frontier in pieces:
        waiting.append(piece)
        added += len(piece)
        if added > limit and frontier < np.inf:
            candidates, waiting = Boxes.concatenate(waiting), []
            removers, kept, xyxy = _merge(candidates, settled, labels_of(candidates), rule)
            clear = xyxy[:, 3] + _HEIGHTS_CLEAR * sides(xyxy)[:, 1] < frontier
            settled, open_rows = xyxy[clear], np.flatnonzero(~np.isin(removers, kept[clear]))
            waiting = [candidates[np.concatenate([kept[clear], open_rows])]]
            # Waiting for a share of what is held keeps the total work linear.
            added, limit = 0, max(_MOST_WAITING, len(waiting[0]) // 2)
    candidates = waiting[0] if len(waiting) == 1 else Boxes.concatenate(waiting)
    waiting.clear()
    _, kept, xyxy = _merge(candidates, settled, labels_of(candidates), rule)
    return candidates[kept].replace(xyxy=xyxy)


def _merge(candidates: Boxes, settled: Array, labels: Array, rule: Suppression) -> tuple[Array, Array, Array]:
    """Each row's remover, or itself; the rows that survive, best first; and their boxes after the votes."""
    order = np.argsort(-candidates.score, kind="stable")
    xyxy, labels = candidates.xyxy[order], labels[order]
    ranks = rule.removers(xyxy, labels)
    kept, voted = rule.merge(xyxy, labels, candidates.score[order], ranks)
    kept, removers = order[kept], np.empty_like(order)
    removers[order] = order[ranks]
    earlier = kept < len(settled)
    voted[earlier] = settled[kept[earlier]]
    return removers, kept, voted
