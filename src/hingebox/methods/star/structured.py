"""The latent structural SVM of Vedaldi and Zisserman (2009).

Each object has a slack ``ξ = max_y Δ(y) · [1 + w·ψ(y) − w·ψ*]₊``, where ψ* is the
object at its latent placement and ψ is 0 for "no object". Margin rescaling has ``Δ(y) + w·ψ(y) − w·ψ*`` instead.
Each view also has a slack whose truth is "no object", over the windows that hit no label. For an empty image that
is the paper's term; for a labelled one it keeps scores comparable between images, as users' sets have few empty ones.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.star.objective import Objective, Rows, distinct
from hingebox.methods.star.overlaps import wrong_peaks
from hingebox.methods.star.template import Template, Vector
from hingebox.methods.star.views import NO_SIZES, View
from hingebox.methods.star.windows import Windows
from hingebox.search.suppression import best_of
from hingebox.svm.dense import Constraints

HIT_OVERLAP = 0.5
_PER_SLACK = 4
"""Constraints cached from one search: the most violated, and rivals that are likely to be so next."""
_NO_OBJECT = Vector(0, np.empty(0, np.float32))


class StructuredObjective(Objective):
    def __init__(
        self, template: Template, cost: float, capacity: int, seed: int, rescaling: str, loss: str
    ) -> None:
        super().__init__(template, cost, capacity, seed)
        self._slack_rescaled, self._graded = rescaling == "slack", loss == "overlap"
        self.truths: dict[int, Vector] = {}

    @staticmethod
    def losses(overlaps: Array, graded: bool) -> Array:
        """Δ of windows, from their best IoU with a labelled box."""
        return 1 - overlaps if graded else (overlaps < HIT_OVERLAP).astype(np.float32)

    def violations(self, losses: Array, scores: Array, true_score: float) -> Array:
        return losses * (1 + scores - true_score) if self._slack_rescaled else losses + scores - true_score

    def set_truths(self, truths: Mapping[int, Vector]) -> None:
        """Cached constraints keep their wrong window and take the new ψ*, so the next solve starts warm."""
        working_set, rows = self.working_set, Rows()
        for key, truth in truths.items():
            old = self.truths.get(key, _NO_OBJECT)
            if old.offset == truth.offset and np.array_equal(old.values, truth.values):
                continue
            self.truths[key] = truth
            cached = working_set.rows[slice(*np.searchsorted(working_set.rows["key"], [key, key + 1]))]
            for row in cached[(cached["alpha"] > 0)]:
                scale = float(row["margin"]) if self._slack_rescaled else 1.0
                stored = Vector(int(row["offset"]), self.store.read(row))
                rows.add(key, _combine((1.0, stored), (scale, truth), (-scale, old)), row["margin"])
            rows.add(key, truth, 1.0)  # against "no object"
        working_set.replace(*rows.batches(self.cost))

    def searching(self, views: Sequence[View]) -> Self:
        light = super().searching(views)
        light.truths = {key: truth for view in views for key, truth in self.terms(view).items() if key >= 0}
        return light

    def set_aside(self, key: int) -> None:
        super().set_aside(key)
        self.truths.pop(key, None)

    def terms(self, view: View) -> dict[int, Vector]:
        """The view's slacks, by key, each with its ψ*."""
        targets = view.targets(self.template.label)["key"].tolist()
        if view.sizes[self.template.label] == NO_SIZES:
            return {}
        return {key: self.truths[key] for key in targets if key in self.truths} | {
            -1 - view.number: _NO_OBJECT
        }

    def picker(self, view: View, weights: Array) -> Callable[[Array, Array], Array]:
        cutoff = min((truth.dot(weights) for truth in self.terms(view).values()), default=np.inf) - 1.02

        def pick(scores: Array, overlaps: Array) -> Array:
            peaks = best_of(wrong_peaks(scores, overlaps, cutoff, HIT_OVERLAP), scores, 2 * _PER_SLACK)
            if self._slack_rescaled and not self._graded:
                return peaks
            # A violation grows with both score and loss, so its maximiser is unbeaten in one of them.
            above = np.flatnonzero(scores > cutoff)
            above = above[np.argsort(-scores.flat[above], kind="stable")]
            _, firsts = np.unique(
                np.maximum.accumulate(self.losses(overlaps.flat[above], self._graded)), return_index=True
            )
            return np.union1d(peaks, above[firsts])

        return pick

    def violators(
        self, view: View, weights: Array, found: Windows, rows: Array, vector: Callable[[int], Vector]
    ) -> list[Constraints]:
        violated = Rows()
        rivals = distinct(found, rows[found.overlaps[rows] < HIT_OVERLAP], _PER_SLACK)
        for key, truth in self.terms(view).items():
            losses = self.losses(found.overlaps, graded=self._graded and key >= 0)
            violations = self.violations(losses, found.scores, truth.dot(weights))
            # Where "no object" is the truth, a window on a label is no evidence either way.
            outputs = rows if key >= 0 else rivals
            worst = outputs[violations[outputs].argmax()][None] if len(outputs) else outputs
            for row in np.union1d(worst, rivals):
                if violations[row] > -0.02 and (losses[row] > 0 or violations[row] > 0):
                    scale = float(losses[row]) if self._slack_rescaled else 1.0
                    violated.add(key, _combine((scale, truth), (-scale, vector(row))), float(losses[row]))
            if key >= 0 and truth.dot(weights) < 1:
                violated.add(key, truth, 1.0)
        return violated.batches(self.cost)


def _combine(*terms: tuple[float, Vector]) -> Vector:
    """A weighted sum, on the least span that covers its terms."""
    present = [(factor, vector) for factor, vector in terms if len(vector.values)]
    start = min(vector.offset for _, vector in present)
    total = np.zeros(max(vector.offset + len(vector.values) for _, vector in present) - start, np.float32)
    for factor, (offset, values) in present:
        total[offset - start :][: len(values)] += factor * values
    return Vector(start, total)
