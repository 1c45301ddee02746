"""`export_onnx`: the steps of `Detector.detect`, written as one graph."""

import json
import math
import os
from dataclasses import replace
from importlib import import_module
from numbers import Integral

from hingebox.detector.detector import Detector
from hingebox.detector.search_plan import plan_search
from hingebox.errors import HingeboxError, needing
from hingebox.storage import check_writable, replacing

with needing("deep", "Export to ONNX"):
    from hingebox.export.boxes import Request, area
    from hingebox.export.pictures import input_picture
    from hingebox.export.rescoring import confidence, rescored
    from hingebox.export.suppression import suppress
    from hingebox.onnx_graph import Graph

_SEARCHES = {"StarModel": "hingebox.export.star", "PooledModel": "hingebox.export.pooled"}
"""For each class of model, the module whose ``search(model, request)`` writes its `Model.search`."""


def export_onnx(
    detector: Detector,
    path: str | os.PathLike[str],
    size: tuple[int, int],
    *,
    threshold: float | None = None,
    all: bool = False,
    min_confidence: float | None = None,
    min_size: float | None = None,
    max_size: float | None = None,
    levels_per_octave: int | None = None,
) -> None:
    """Write one ONNX file that gives ``detector.detect(image, ...)`` for images of this width and height.

    Its input is ``image``, ``(height, width, 3)`` RGB. Its outputs are ``boxes``, ``labels``, ``scores`` and
    ``confidences``, best first; its metadata names the ``classes``. The keywords are those of `Detector.detect`.
    """
    if not isinstance(detector, Detector):
        raise HingeboxError("export_onnx takes a Detector; open one with hingebox.load(path)")
    if (
        not isinstance(size, tuple | list)
        or [isinstance(side, Integral) and side > 0 for side in size] != [True] * 2
    ):
        raise HingeboxError(
            f"size must be a width and a height in whole pixels, such as (640, 480), not {size!r}"
        )
    if (module := _SEARCHES.get(type(detector.model).__name__)) is None:
        raise HingeboxError(
            "a subwindow model cannot be exported: its branch-and-bound search runs on a priority queue, "
            "which ONNX lacks; train with another method"
        )
    plan = plan_search(
        detector,
        threshold,
        all=all,
        min_confidence=min_confidence,
        min_size=min_size,
        max_size=max_size,
        levels_per_octave=levels_per_octave,
    )
    check_writable(path)

    graph, (width, height) = Graph(), map(int, size)
    request = Request(input_picture(graph, width, height, detector.intensity), plan.floors, plan.sizes)
    found = import_module(module).search(plan.model, request)
    if min_size is not None or max_size is not None:
        across = area(found.xyxy).sqrt()
        found = found.where((across >= (min_size or 0)) & (across <= (max_size or math.inf)))
    found = suppress(found, detector.suppression, plan.cuts.min()).above(plan.cuts)
    if detector.context:
        found = rescored(found, detector.context, width, height).above(plan.thresholds)
    found = replace(found, extras={"confidences": confidence(found, detector.calibration), **found.extras})
    if min_confidence is not None:
        found = found.where(found.extras["confidences"] >= min_confidence)
    outputs = {"boxes": found.xyxy, "labels": found.label, "scores": found.score, **found.extras}
    written = graph.model(outputs, {"classes": json.dumps(detector.classes)})
    with replacing(path) as scratch:
        scratch.write_bytes(written.SerializeToString())
