"""Labelled images as examples that each have one right output, for one class."""

from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array, area
from hingebox.features.words import NO_WORD, merge_cells
from hingebox.methods.subwindow.word_cache import Undescribed, WordCache, mirrorings
from hingebox.search.box_sets import Box, BoxLimits


@dataclass(frozen=True, eq=False)
class Scene:
    """One view of an image, with boxes in cells."""

    source: Array | Undescribed
    """Its words before they are merged into cells; see `words_of`."""
    image: int
    mirrored: bool
    steps: int
    objects: Array
    """Largest first."""
    difficult: Array


def scenes_of(cache: WordCache, image: int, label: str, steps: int, mirror: bool) -> list[Scene]:
    width, height = cache.dataset.sizes[image].tolist()
    cell = steps * cache.features.describer.step_size(width, height)
    grid = np.ceil(np.array([width, height]) / cell[:2] - 1e-9)
    boxes = cache.dataset.boxes[image]
    boxes = boxes[boxes.label == label]
    views = []
    for mirrored in mirrorings(boxes, mirror):
        xyxy = boxes.xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0) if mirrored else boxes.xyxy
        edges = np.rint(xyxy / cell)
        first = np.clip(edges[:, :2], 0, grid - 1)
        cells = np.hstack([first, np.clip(edges[:, 2:], first + 1, grid)]).astype(int)
        objects = cells[~boxes.difficult]
        objects = objects[np.argsort(-area(objects), kind="stable")]
        views.append(
            Scene(cache.source(image, mirrored), image, mirrored, steps, objects, cells[boxes.difficult])
        )
    return views


@dataclass(frozen=True, eq=False)
class Example:
    """What a repeated search sees once it has found, and emptied, the scene's first ``rank`` objects.

    The right output is the next object, or "no object" after the last. Difficult boxes are always empty.
    """

    scene: Scene
    rank: int

    @property
    def has_object(self) -> bool:
        return self.rank < len(self.scene.objects)

    def view(self, whole: Array, limits: BoxLimits) -> tuple[Array, Array]:
        """From the scene's unmerged words: the cells to search, and the objects left in them, the right one first."""
        scene = self.scene
        rows, columns = (-(-side // scene.steps) for side in whole.shape[:2])
        left, top, right, bottom = 0, 0, columns, rows
        remaining = scene.objects[self.rank :]
        if self.has_object:
            # An object competes with the boxes around it; the last example covers the rest of a large image.
            tallest, widest = limits.longest_sides(rows, columns)
            left, top, right, bottom = np.maximum(remaining[0] + (-widest, -tallest, widest, tallest), 0)
        steps, corner = scene.steps, (left, top, left, top)
        words = merge_cells(whole[top * steps : bottom * steps, left * steps : right * steps], steps)
        remaining = remaining - corner
        own = words[_cells(remaining[0])].copy() if self.has_object else None
        emptied = np.maximum(np.vstack([scene.objects[: self.rank], scene.difficult]) - corner, 0)
        for box in emptied[_meet(emptied, words)]:
            words[_cells(box)] = NO_WORD
        if own is not None:
            words[_cells(remaining[0])] = own
        return words, remaining[_meet(remaining, words)]


def _cells(box: Box) -> tuple[slice, slice]:
    return slice(box[1], box[3]), slice(box[0], box[2])


def _meet(boxes: Array, words: Array) -> Array:
    return np.asarray(((boxes[:, 2:] > 0) & (boxes[:, :2] < words.shape[1::-1])).all(axis=1))
