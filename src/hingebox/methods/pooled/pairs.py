"""Views of objects side by side, spliced from the cells of real ones, at no cost in network passes.

A set whose objects mostly stand alone never shows that two which touch are not one.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hingebox.boxes import area, clip, intersection
from hingebox.methods.pooled.sheet import DETAIL
from hingebox.methods.pooled.views import View

_PAIRS_A_VIEW, _MOST_PAIRS = 0.8, 200
_CROWDED, _ENOUGH_TOUCHING = 3, 100
"""Objects a view, and objects that touch another of their class, from which a set needs no pairs."""
_HIDDEN = (0.0, 0.3)
"""The share of each object that lies past the seam, and is lost."""


def paired_views(views: Sequence[View], views_an_image: int, seed: int) -> list[View]:
    """Each joins two views of one image, so that it is held out with that image."""
    showing = [view for view in views if not view.ignored.all()]
    touching = sum(
        (((intersection(v.xyxy, v.xyxy) > 0) & (v.labels == v.labels[:, None])).sum(axis=1) > 1).sum()
        for v in showing
    )
    if (
        np.mean([len(view.xyxy) for view in showing]) >= _CROWDED
        or touching >= _ENOUGH_TOUCHING * views_an_image
    ):
        return []
    random, pairs = np.random.default_rng([seed, 2]), []
    for index in random.permutation(len(showing))[: min(int(_PAIRS_A_VIEW * len(showing)), _MOST_PAIRS)]:
        own = [view for view in showing if view.image == showing[index].image]
        halves = showing[index], own[random.integers(len(own))]
        if random.random() < 0.25:
            pairs.append(_transposed(_beside(*map(_transposed, halves), random=random)))
        else:
            pairs.append(_beside(*halves, random=random))
    return pairs


def _beside(*halves: View, random: np.random.Generator) -> View:
    """The first view up to one of its objects' right side, and the second from one's left side."""
    boxes = [view.xyxy[random.choice(np.flatnonzero(~view.ignored))] for view in halves]
    rows = min(len(view.cells) for view in halves)
    pieces = []
    for side, view, box in zip((2, 0), halves, boxes, strict=True):
        seam = round(box[side] + random.uniform(*_HIDDEN) * (box[2 - side] - box[side]))
        columns = view.cells.shape[1]
        left, right = (0, max(seam, 1)) if side else (min(seam, columns - 1), columns)
        top = int(np.clip(round((box[1] + box[3] - rows) / 2), 0, len(view.cells) - rows))
        pieces.append(_cropped(view, left, top, right, top + rows))
    width = pieces[0].cells.shape[1]
    return replace(
        halves[0],
        paired=True,
        cells=np.hstack([piece.cells for piece in pieces]),
        detail=np.hstack([piece.detail for piece in pieces]),
        xyxy=np.vstack([pieces[0].xyxy, pieces[1].xyxy + np.array([width, 0] * 2, np.float32)]),
        labels=np.concatenate([piece.labels for piece in pieces]),
        ignored=np.concatenate([piece.ignored for piece in pieces]),
    )


def _cropped(view: View, left: int, top: int, right: int, bottom: int) -> View:
    xyxy = clip(view.xyxy - np.array([left, top] * 2), right - left, bottom - top).astype(np.float32)
    shown = area(xyxy) / area(view.xyxy)
    return replace(
        view,
        cells=view.cells[top:bottom, left:right],
        detail=view.detail[top * DETAIL : bottom * DETAIL, left * DETAIL : right * DETAIL],
        xyxy=xyxy[shown > 0.05],
        labels=view.labels[shown > 0.05],
        ignored=(view.ignored | (shown < 0.5))[shown > 0.05],
    )


def _transposed(view: View) -> View:
    cells, detail = (np.ascontiguousarray(each.swapaxes(0, 1)) for each in (view.cells, view.detail))
    return replace(view, cells=cells, detail=detail, xyxy=view.xyxy[:, [1, 0, 3, 2]])
