"""Star models trained by voc-release5 (Girshick, Felzenszwalb and McAllester).

Its files hold a grammar. A star model's start symbol has one rule for each component, whose
right-hand side is the root and then the parts, each behind a deformation rule of its own.
"""

import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import MatReadError, loadmat

from hingebox.boxes import Array
from hingebox.detector.detector import Detector
from hingebox.errors import HingeboxError
from hingebox.features.hog import Hog
from hingebox.features.pyramid import CELL, PyramidSpec
from hingebox.methods.star.component import Component
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.state import check
from hingebox.search.suppression import Suppression

_FEATURES = Hog(origin=1)
_EVALUATION_FLOOR = -1.1
"""voc-release5 scores a test set down to this, or to the stored threshold if that is lower."""


def read_release5(path: Path) -> Detector:
    try:
        source = loadmat(path, squeeze_me=True, struct_as_record=False, variable_names=["model"])["model"]
        if source.type == "M":
            model, threshold = _star_model(source), float(source.thresh)
            (name,) = model.classes
            rule = Suppression(overlap=np.ones((1, 1)), cover=np.full((1, 1), 0.5))
            return Detector(model, {name: threshold}, {name: min(threshold, _EVALUATION_FLOOR)}, rule)
    except (
        MatReadError,
        NotImplementedError,
        OSError,
        zlib.error,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise HingeboxError(
            f"{path} is damaged or is not a voc-release5 model ({error}); give a *_final.mat file"
        ) from error
    raise HingeboxError(f"{path} is a grammar model, and only star models can be read; use person_final.mat")


def _star_model(source: Any) -> StarModel:
    if source.sbin != CELL:
        raise ValueError(f"its cells are {source.sbin} pixels wide, not {CELL}")
    octaves = int(source.features.extra_octave)
    interval = int(source.interval)
    components = tuple(
        _component(source, rule, index)
        for index, rule in enumerate(np.atleast_1d(source.rules[source.start - 1]))
    )
    prediction = None
    if np.size(getattr(source, "bboxpred", ())):
        edges = np.array([[p.x1, p.y1, p.x2, p.y2] for p in np.atleast_1d(source.bboxpred)], float)
        # Its constant input comes last, ours first.
        prediction = np.roll(edges.transpose(0, 2, 1), 1, axis=1).copy("C")
    model = StarModel(
        classes=(str(getattr(source, "class")),),
        size_ranges=((max(c.size for c in components) * CELL / 2**octaves, math.inf),),
        components=components,
        spec=PyramidSpec(_FEATURES, interval, finest_cell=2, fewest_cells=5),
        fine_below=(1 - octaves) * interval,
        box_prediction=prediction,
    )
    check(vars(model))
    return model


def _component(source: Any, rule: Any, index: int) -> Component:
    def block(reference: Any) -> Array:
        stored = source.blocks[reference.blocklabel - 1]
        return np.asarray(stored.w, float).reshape(stored.shape, order="F").squeeze()

    filters, costs = [], []
    for symbol in np.atleast_1d(rule.rhs):
        deformation = source.rules[symbol - 1]
        stored = source.filters[source.symbols[deformation.rhs - 1].filter - 1]
        weights = block(stored).reshape(*stored.size, -1).astype(np.float32)
        filters.append(_FEATURES.mirrored(weights) if stored.flip else weights)
        reference = getattr(deformation, "def")
        xx, x, yy, y = block(reference)
        # It measures from the placement to the anchor, we the other way.
        costs.append((x if reference.flip else -x, -y, xx, yy))
    anchors = np.array(list(rule.anchor), int).reshape(-1, 3)[1:]
    height, width, _ = filters[0].shape
    if (anchors[:, 2] != 1).any() or list(rule.detwindow) != [height, width] or np.any(rule.shiftwindow):
        raise ValueError("its parts are not one octave below a root that is the detection window")
    _, fine, coarse = block(rule.loc)
    padding = source.maxsize.astype(int) + 1
    return Component(
        label=0,
        aspect=index // 2,
        root=filters[0],
        parts=np.array(filters[1:], np.float32)
        if len(anchors)
        else np.empty((0, 1, 1, _FEATURES.channels), np.float32),
        anchors=anchors[:, [1, 0]],
        deformation=np.array(costs[1:], np.float32).reshape(-1, 4),
        bias=float(block(rule.offset) * source.features.bias + coarse),
        fine_bias=float(fine - coarse),
        window=np.array([0, 0, width, height]),
        overhang=padding,
        part_overhang=padding,
    )
