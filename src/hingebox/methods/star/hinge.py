"""The latent SVM of Felzenszwalb et al. (2010, equation 14): ``½‖β‖² + C Σ max(0, 1 − y f(x))``."""

from collections.abc import Callable, Mapping
from hashlib import blake2b

import numpy as np

from hingebox.boxes import Array
from hingebox.methods.star.objective import Objective, Rows, distinct
from hingebox.methods.star.overlaps import wrong_peaks
from hingebox.methods.star.template import Template, Vector
from hingebox.methods.star.views import View
from hingebox.methods.star.windows import Windows
from hingebox.search.suppression import best_of
from hingebox.svm.dense import Constraints

_MOST_PER_VIEW = 24
_OBJECT_WEIGHT = 2.5
"""An object counts as this many windows, or the many hard negatives press every score down to −1."""
_CUTOFF = -1.02
"""A little under the margin, so that windows about to violate it are already cached."""


class HingeObjective(Objective):
    """An object is a slack with one constraint; a wrong window is a slack with one for each placement seen."""

    entry = np.int8

    def __init__(
        self, template: Template, cost: float, capacity: int, seed: int, negative_overlap: float
    ) -> None:
        super().__init__(template, cost, capacity, seed)
        self._negative_overlap = negative_overlap

    def set_truths(self, truths: Mapping[int, Vector]) -> None:
        rows = Rows()
        for key, vector in truths.items():
            rows.add(key, vector)
        # A labelled object also stands for the unlabelled ones. A copy tells less than a new object would.
        weight = _OBJECT_WEIGHT / self.labelled_share / (1 + self.copies) ** 0.5
        self.working_set.replace(*rows.batches(self.cost * weight))

    def picker(self, view: View, weights: Array) -> Callable[[Array, Array], Array]:
        count = self._quota(view)
        return lambda scores, overlaps: best_of(
            wrong_peaks(scores, overlaps, _CUTOFF, self._negative_overlap), scores, count
        )

    def violators(
        self, view: View, weights: Array, found: Windows, rows: Array, vector: Callable[[int], Vector]
    ) -> list[Constraints]:
        negatives = Rows()
        for row in distinct(found, rows, self._quota(view)):
            name = np.array([view.number, *found.positions[row], found.window(row).frame.angle])
            offset, values = vector(row)
            # Objects have the keys from 0 up.
            key = -1 - int.from_bytes(blake2b(name.tobytes(), digest_size=7).digest())
            negatives.add(key, Vector(offset, -values))
        return [batch.quantised(self.entry) for batch in negatives.batches(self.cost)]

    def _quota(self, view: View) -> int:
        return _MOST_PER_VIEW + 2 * len(view.targets(self.template.label))
