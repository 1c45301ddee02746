"""What follows suppression, in a graph: context and confidence."""

from dataclasses import replace

import numpy as np

from hingebox.detector.calibration import Calibration
from hingebox.detector.context import ABSENT_SCORE, Context
from hingebox.export.boxes import GraphBoxes, sides
from hingebox.onnx_graph import Tensor


def rescored(found: GraphBoxes, context: Context, width: int, height: int) -> GraphBoxes:
    """`Context.rescored`."""
    graph, classes = found.score.graph, len(context.weights)
    heights = found.label[:, None].equals(np.arange(classes)).astype(np.float32) * (
        found.score[:, None] - ABSENT_SCORE
    )
    best = graph.concatenate([heights, np.zeros((1, classes))]).max(0) + ABSENT_SCORE
    centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / (2 * width, 2 * height)
    shares = (sides(found.xyxy) / (width, height)).clip(0.02, 1).op("Log")
    ones = found.score[:, None] * 0 + 1
    layout = graph.concatenate([ones, centres - 0.5, shares + 1], axis=1)
    first, second = (layout.take(each, axis=1) for each in np.triu_indices(layout.shape[1]))
    terms = graph.concatenate([ones * (2 * best).op("Sigmoid"), first * second], axis=1)
    score = found.score + (terms * graph.constant(context.weights).take(found.label)).sum(1)
    _, order = graph.ops("TopK", 2, score, score.op("Shape"))
    return replace(found, score=score).take(order)


def confidence(found: GraphBoxes, calibration: Calibration | None) -> Tensor:
    if calibration is None:
        return found.score + np.nan
    # The first point again gives even a line of one point a segment.
    scores = np.append(calibration.scores[0] - 1, calibration.scores)
    rises = np.diff(calibration.confidences, prepend=calibration.confidences[:, :1])
    climbed = ((found.score[:, None] - scores[:-1]) / np.diff(scores)).clip(0, 1)
    start, steps = (
        found.score.graph.constant(each).take(found.label) for each in (calibration.confidences[:, 0], rises)
    )
    return (start + (climbed * steps).sum(1)).minimum(1)
