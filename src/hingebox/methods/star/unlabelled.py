"""Finding objects that nobody labelled, so that mining does not call them background."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hingebox.boxes import Boxes, iou
from hingebox.evaluation.label_share import labelled_share
from hingebox.evaluation.matching import FALSE, TRUE, Matcher
from hingebox.methods.star.views import NO_SIZES, OBJECT, View
from hingebox.methods.star.windows import Searcher
from hingebox.parallel import SERIAL
from hingebox.search.suppression import keep_distinct

_FLOOR = -1.0
_SURPLUS = 1.3
"""Shields for each unlabelled object expected: a missed one does more harm than a spare one."""
_APART = 0.3
"""The IoU below which two boxes are of different objects."""
_RECALL = 0.98
"""Unlabelled detections are shielded down to the score that finds this share of the labelled objects."""


def survey(searcher: Searcher, labels: Sequence[int], view: View) -> Boxes:
    """A view's detections of these classes."""
    model, pixels = searcher.model, searcher.reader.pixels(view)
    sizes = [size if label in labels else NO_SIZES for label, size in enumerate(view.sizes)]
    found = (
        model.search(pixels, np.full(len(sizes), _FLOOR), sizes, SERIAL)
        .replace(parts=None, extras=None)
        .best_first()
    )
    by_class = [found[found.label == model.classes[label]] for label in labels]
    return Boxes.concatenate([each[keep_distinct(each.xyxy, _APART, 0.7)] for each in by_class])


def shielded(
    views: Sequence[View],
    found: Sequence[Boxes],
    classes: Sequence[str],
    stated: Mapping[int, bool | None],
    certain: bool,
) -> tuple[list[View], dict[int, float]]:
    """The views with a shield on each likely unlabelled object, and the labelled share of each class that has some.

    In a small set, trained objects outscore unlabelled ones and so hide them. If the user is ``certain`` that
    there are some, more are shielded, and from a lower score.
    """
    truth = [
        Boxes(
            v.objects["box"],
            np.array(classes)[v.objects["label"]],
            extras={"difficult": ~v.objects["target"]},
        )
        for v in views
    ]
    matcher, shares, added = Matcher(found, truth), {}, [[view.objects] for view in views]
    for label in stated:
        matches = matcher.voc(classes[label])
        share = min(labelled_share(matches, stated[label]), 0.5 if certain else 1)
        hits = matches.score[matches.outcome == TRUE][: math.ceil(_RECALL * matches.objects)]
        if share == 1 or not len(hits):
            continue
        shares[label] = share
        cutoff = min(hits[-1], (np.median(hits) + _FLOOR) / 2) if certain else hits[-1]
        likely = np.flatnonzero((matches.outcome == FALSE) & (matches.score >= cutoff))
        likely = likely[: round(_SURPLUS * matches.objects * (1 / share - 1))]
        for image in np.unique(matches.image[likely]):
            boxes = found[image].xyxy[matches.row[likely[matches.image[likely] == image]]]
            # What lies on a labelled object, of any class, is a mistake and stays one.
            boxes = boxes[iou(boxes, truth[image].xyxy).max(axis=1, initial=0) < _APART]
            shields = np.zeros(len(boxes), OBJECT)
            shields["label"], shields["box"], shields["key"] = label, boxes, -1
            added[image].append(shields)
    return [
        replace(view, objects=np.concatenate(tables, dtype=OBJECT))
        for view, tables in zip(views, added, strict=True)
    ], shares
