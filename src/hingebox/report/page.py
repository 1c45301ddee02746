"""The evaluation report: one HTML page that needs no other file and no network."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from hingebox.boxes import Array
from hingebox.evaluation.evaluate import Evaluation, finite, verdicts
from hingebox.evaluation.matching import IGNORED, TRUE, Matcher, Matches
from hingebox.evaluation.mistakes import LIKELY_UNLABELLED, Mistakes, find_mistakes
from hingebox.evaluation.precision import precision_recall
from hingebox.evaluation.reliability import reliability
from hingebox.report.drawing import class_colour
from hingebox.report.galleries import DETECTION_COLOUR, LABEL_COLOUR, galleries
from hingebox.report.saving import MARK
from hingebox.report.tables import number
from hingebox.storage import replacing

_MOST_STEPS = 1500
_CONFIDENCES = np.arange(101) / 100
_CURVE_RESOLUTION = 400


def save_report(result: Evaluation, path: str | os.PathLike[str], title: str) -> None:
    matcher = Matcher(result.detections, result.data.boxes)
    matches = {name: matcher.voc(name) for name in result.classes}
    mistakes = find_mistakes(result, matches)
    false_alarms, misses = galleries(result, mistakes)
    templates = Environment(
        loader=PackageLoader("hingebox.report"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["number"] = number
    page = templates.get_template("report.html").render(
        mark=MARK,
        title=title,
        result=result,
        colours=[class_colour(index) for index in range(len(matches))],
        curves=[_curve(each) for each in matches.values()],
        reliability=list(zip(*reliability(*verdicts(matcher, matches, result.thresholds)), strict=True)),
        confusions=_confusions(result, mistakes),
        false_alarms=false_alarms,
        misses=misses,
        unlabelled=next(each for each in false_alarms if each.cause == LIKELY_UNLABELLED),
        key={"detection": DETECTION_COLOUR, "label": LABEL_COLOUR},
        data=_slider_data(result, matcher, matches),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _curve(matches: Matches) -> str:
    """SVG points on a square of 100, without those that no screen could tell from the one before."""
    _, precision, recall = precision_recall(matches)
    if not (len(recall) and matches.objects):
        return ""
    points = np.column_stack([np.append(0, recall), 1 - np.append(precision[0], precision)])
    moved = np.diff(np.rint(points * _CURVE_RESOLUTION), axis=0, prepend=-1).any(axis=1)
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in (100 * points[moved]).tolist())


def _slider_data(result: Evaluation, matcher: Matcher, matches: Mapping[str, Matches]) -> dict[str, Any]:
    """Each class's right and false detections at each stop of the slider, so that the page only divides."""

    def counts(each: Matches, values: Array, stops: Array, side: Any) -> dict[str, list[int]]:
        kinds = {"right": each.outcome == TRUE, "wrong": (each.outcome != TRUE) & (each.outcome != IGNORED)}
        return {
            kind: (rows.sum() - np.searchsorted(np.sort(values[rows]), stops, side)).tolist()
            for kind, rows in kinds.items()
        }

    scales = {}
    scores = np.concatenate([np.empty(0), *(each.score for each in matches.values())])
    if len(scores) and np.isfinite(scores).all():
        digits = -int(np.ceil(np.log10(max(np.ptp(scores), 1e-3) / _MOST_STEPS)))
        ends = np.ceil(np.array([scores.min(), scores.max()]) * 10.0**digits)
        stops = (np.arange(ends[0] - 1, ends[1] + 1) / 10.0**digits).round(digits)
        classes = [counts(each, each.score, stops, "right") for each in matches.values()]
        scales["score"] = {"flag": "--threshold", "stops": stops.tolist(), "classes": classes}
    confidences = [matcher.confidences(each) for each in matches.values()]
    if scales and all(np.isfinite(each).all() for each in confidences):
        classes = [
            counts(*pair, _CONFIDENCES, "left") for pair in zip(matches.values(), confidences, strict=True)
        ]
        scales["confidence"] = {
            "flag": "--min-confidence",
            "stops": _CONFIDENCES.tolist(),
            "classes": classes,
        }
    own = [
        finite({"threshold": result.thresholds[name]})
        | {"objects": each.objects, "right": each.true_positives, "wrong": each.false_positives}
        for name, each in result.classes.items()
    ]
    return {"classes": own, "scales": scales}


def _confusions(result: Evaluation, mistakes: Mistakes) -> list[dict[str, Any]]:
    """A row for each labelled class, and a last one, with no name, for the false alarms that remain."""
    names, confused = list(result.classes), mistakes.confusions
    rows: list[dict[str, Any]] = []
    for name in dict.fromkeys([*names, *(labelled for labelled, _ in confused)]):
        own = result.classes.get(name)
        cells = [own.true_positives if own and other == name else confused[name, other] for other in names]
        rows.append({"name": name, "cells": cells, "missed": len(mistakes.misses[name]) if own else None})
    rest = [
        each.false_positives - sum(confused[row["name"], name] for row in rows)
        for name, each in result.classes.items()
    ]
    return [*rows, {"name": None, "cells": rest, "missed": None}]
