"""Telling from detections that only some of the objects were labelled.

If objects are labelled at random, a good detector's precision against those labels is flat at the labelled
share (Elkan and Noto 2008), whereas a weak detector's precision falls as its recall rises.
"""

import numpy as np

from hingebox.evaluation.matching import TRUE, Matches
from hingebox.evaluation.precision import precision_recall

CROWDED = 3
"""Labelled objects of a class in an image that has any. People label all of fewer."""
_LEAST_OBJECTS = 30
_EARLY, _LATE = 0.3, 0.6
_HIGHEST_SUSPECT = 0.85
_LOWEST_SHARE = 0.15
_FLATNESS = 0.75


def labelled_share(matches: Matches, stated: bool | None = None) -> float:
    """The share of a class's objects that carry a label: 1 unless the signs are clear, or it is ``stated``."""
    _, precision, recall = precision_recall(matches)
    if stated is False or not len(recall) or recall[-1] < (_EARLY if stated else _LATE):
        return 1.0
    early = np.searchsorted(recall, _EARLY)
    share = float(precision[early])
    if stated:
        return max(share, _LOWEST_SHARE)
    late = np.searchsorted(recall, _LATE)
    images = len(np.unique(matches.image[matches.outcome == TRUE]))
    crowded = matches.objects >= max(CROWDED * images, _LEAST_OBJECTS)
    flat = (recall[late] - recall[early]) * matches.objects >= _FLATNESS * share * (late - early)
    return share if crowded and flat and _LOWEST_SHARE <= share < _HIGHEST_SUSPECT else 1.0
