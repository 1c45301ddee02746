"""Results as rows of text, the first being the header, for a terminal or a notebook."""

import math
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from hingebox.boxes import Boxes

if TYPE_CHECKING:
    from hingebox.detector.detector import Detector
    from hingebox.evaluation.comparison import Comparison, Difference
    from hingebox.evaluation.evaluate import Evaluation, Figures

Rows = list[list[str]]
_MOST_BOXES = 30
_ANY_SIZE = 100_000


def number(value: float, style: str = ".3f") -> str:
    return format(value, style) if math.isfinite(value) else "-"


def evaluation_rows(result: "Evaluation") -> Rows:
    def row(name: str, each: "Figures", threshold: float) -> list[str]:
        shares = (each.ap50, each.ap50_11point, each.ap75, each.coco_ap, each.precision, each.recall)
        counts = [number(each.count_error, ".2f"), number(each.count_bias, "+.2f")]
        return [name, str(each.objects), *map(number, (*shares, threshold)), *counts]

    header = ["class", "objects", "AP50", "11-point", "AP75", "COCO AP", "precision", "recall", "threshold"]
    rows = [row(name, figures, result.thresholds[name]) for name, figures in result.classes.items()]
    return [
        [*header, "count error", "bias"],
        *rows,
        *([row("mean", result, math.nan)] if len(rows) > 1 else []),
    ]


def comparison_rows(comparison: "Comparison", first: str, second: str) -> Rows:
    def row(name: str, each: "Difference") -> list[str]:
        better = first if each.low > 0 else second if each.high < 0 else "unclear"
        gap, interval = f"{each.first - each.second:+.3f}", f"{each.low:+.3f} to {each.high:+.3f}"
        return [name, number(each.first), number(each.second), gap, interval, better]

    rows = [row(*item) for item in comparison.classes.items()]
    header = ["AP50", first, second, "difference", "95% interval", "better"]
    return [header, *rows, *([row("mean", comparison)] if len(rows) > 1 else [])]


def detector_rows(detector: "Detector") -> Rows:
    def row(name: str, sizes: tuple[float, float]) -> list[str]:
        outcome = detector.training.get("classes", {}).get(name, {})
        reach = f"{sizes[0]:.0f} to {sizes[1]:.0f}" if sizes[1] < _ANY_SIZE else f"from {sizes[0]:.0f}"
        held_out = [number(outcome.get("ap50", math.nan)), str(outcome.get("held_out_objects", "-"))]
        return [name, reach, number(detector.thresholds[name]), *held_out]

    header = ["class", "sizes, px", "threshold", "held-out AP50", "on objects"]
    return [header, *map(row, detector.classes, detector.model.size_ranges)]


def box_rows(boxes: Boxes) -> Rows:
    shown = boxes[:_MOST_BOXES]
    rows = [
        [label, number(score), number(confidence), *(number(value, ".1f") for value in box)]
        for label, score, confidence, box in zip(
            shown.label, shown.score, shown.confidence, shown.xyxy, strict=True
        )
    ]
    rest = [[f"and {len(boxes) - len(shown)} more"]] if len(boxes) > len(shown) else []
    return [["label", "score", "confidence", "x0", "y0", "x1", "y1"], *rows, *rest]


def as_html(rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    head, body = line("th", rows[0]), "".join(line("td", row) for row in rows[1:])
    # Those classes keep a notebook from setting a name with dollar signs as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{body}</tbody></table>'
