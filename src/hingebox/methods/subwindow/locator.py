"""One class of a subwindow model: where its boxes may lie, and the repeated search for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from hingebox.boxes import Array, area, sides
from hingebox.features.descriptors import STEP
from hingebox.features.words import NO_WORD, merge_cells
from hingebox.methods.model import SizeRange
from hingebox.methods.subwindow.scorers import Scorer
from hingebox.search.box_sets import BoxLimits, Range
from hingebox.search.branch_and_bound import Found, best_boxes

# Training holds background to −1, so a floor near that would return the whole image in pieces.
_BACKGROUND = -0.75


@dataclass(frozen=True)
class OutputSpace:
    steps: int
    """A cell's side, in descriptor steps. Box edges lie between cells."""
    sizes: SizeRange
    aspects: Range
    guesses: int
    """How many boxes that score like background a search takes, before it stops."""

    @classmethod
    def around(cls, boxes: list[Array], zoom: float, cells: int) -> Self:
        """From each image's true boxes, with a margin that is wider when they are few."""
        xyxy = np.concatenate(boxes)
        sizes, (widths, heights) = np.sqrt(area(xyxy)), sides(xyxy).T
        steps = max(round(float(np.median(sizes)) * zoom / STEP / cells), 1)
        margin = 1.15 + 0.5 / len(xyxy) ** 0.5
        # Half a cell either way keeps a box within the limits once its edges are on the grid.
        half = steps * STEP / zoom / 2
        narrow, low = np.maximum(widths - half, half), np.maximum(heights - half, half)
        wide, high = np.maximum(widths + half, 2 * half), np.maximum(heights + half, 2 * half)
        return cls(
            steps,
            (float(sizes.min() / margin), float(max(sizes.max() * margin, np.sqrt(wide * high).max()))),
            (float((narrow / high).min() / margin), float((wide / low).max() * margin)),
            max(map(len, boxes)) + 1,
        )

    def cell(self, zoom: float) -> float:
        """A cell's side in the image's own pixels."""
        return self.steps * STEP / zoom

    def limits(self, zoom: float, sizes: SizeRange | None = None) -> BoxLimits:
        least, greatest = (min(size / self.cell(zoom), 1e9) ** 2 for size in sizes or self.sizes)
        return BoxLimits(area=(least, greatest), aspect=self.aspects)


@dataclass(frozen=True, eq=False)
class Locator:
    space: OutputSpace
    scorer: Scorer
    ranker: Scorer | None = None

    def locate(self, words: Array, limits: BoxLimits, floor: float) -> Iterator[Found]:
        """Boxes, in this class's cells, that score above ``floor``."""
        words, bias = merge_cells(words, self.space.steps), self.scorer.bias
        guesses = self.space.guesses
        search_floor = -np.inf if self.ranker else floor - bias
        for box, score in best_boxes(self.scorer.scores(words), limits, floor=search_floor):
            final = score + bias
            if self.ranker:
                final = self.ranker.score(words, box)
                words[box[1] : box[3], box[0] : box[2]] = NO_WORD  # as the search does
            if final > floor:
                yield Found(box, final)
            guesses -= score <= max(_BACKGROUND - bias, 0)
            if not guesses:
                return
