"""Which detections found an object, by PASCAL VOC's rule and by COCO's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array, Boxes
from hingebox.errors import HingeboxError
from hingebox.jit import inline, kernel

FALSE, TRUE, IGNORED = 0, 1, -1
_PLAIN, _DIFFICULT, _CROWD = 0, 1, 2


@dataclass(frozen=True)
class Matches:
    """One class's detections over all images, best first."""

    score: Array
    outcome: Array  # TRUE, FALSE or IGNORED
    image: Array  # the index of the detection's image
    row: Array  # its row in that image's Boxes
    objects: int  # labelled objects, without the difficult ones

    def counted(self, threshold: float) -> Array:
        """Which detections are true or false, and score above ``threshold``. Unscored ones all do."""
        return ~(self.score <= threshold) & (self.outcome != IGNORED)


class _Table:
    """The boxes of all images as flat columns, with the rows of each class."""

    def __init__(self, groups: Sequence[Boxes]) -> None:
        counts = np.array([len(group) for group in groups], int)
        groups = [group for group in groups if len(group)] or [Boxes()]
        self.image = np.repeat(np.arange(len(counts)), counts)
        self.starts = counts.cumsum() - counts
        self.row = np.arange(counts.sum()) - self.starts[self.image]
        self.xyxy = np.concatenate([group.xyxy for group in groups])
        self.score = np.concatenate([group.score for group in groups])
        self.confidence = np.concatenate([group.confidence for group in groups])
        label = np.concatenate([group.label for group in groups])
        order = np.argsort(label, kind="stable")
        names, starts = np.unique(label[order], return_index=True)
        self._rows = dict(zip(names.tolist(), np.split(order, starts[1:]), strict=False))

    def rows(self, label: str) -> Array:
        return self._rows.get(label, np.empty(0, int))


class Matcher:
    """Matches ``found`` to ``truth``, which hold one ``Boxes`` for each image."""

    def __init__(self, found: Sequence[Boxes], truth: Sequence[Boxes]) -> None:
        if len(found) != len(truth):
            raise HingeboxError(f"{len(found)} sets of detections for {len(truth)} images; give one for each")
        self._found, self._truth, self._images = _Table(found), _Table(truth), len(truth)
        self._kind = np.concatenate([np.empty(0, np.int8), *map(_kinds, truth)])

    def voc(self, label: str, overlap: float = 0.5) -> Matches:
        """A detection takes the object it overlaps most, and is false if that one is taken."""
        return self._match(label, np.array([overlap]), False, None)[0]

    def coco(self, label: str, overlaps: Array, max_detections: int | None = None) -> list[Matches]:
        """A detection takes the best object still free. One result for each overlap."""
        return self._match(label, overlaps, True, max_detections)

    def confidences(self, matches: Matches) -> Array:
        return self._found.confidence[self._found.starts[matches.image] + matches.row]

    def objects_by_image(self, label: str) -> Array:
        """How many objects of the class each image has, without the difficult ones."""
        rows = self._truth.rows(label)
        return np.bincount(self._truth.image[rows[self._kind[rows] == _PLAIN]], minlength=self._images)

    def _match(self, label: str, overlaps: Array, free_only: bool, most: int | None) -> list[Matches]:
        found, truth = self._found, self._truth
        rows, objects = found.rows(label), truth.rows(label)
        rows = rows[np.argsort(-found.score[rows], kind="stable")]
        if most is not None:
            by_image = np.argsort(found.image[rows], kind="stable")
            image = found.image[rows[by_image]]
            rows = rows[np.sort(by_image[np.arange(len(rows)) - np.searchsorted(image, image) < most])]
        score, image, row, kind = found.score[rows], found.image[rows], found.row[rows], self._kind[objects]
        starts = np.searchsorted(truth.image[objects], np.arange(self._images + 1))
        outcomes = np.zeros((len(overlaps), len(rows)), np.int8)
        taken = np.zeros((len(overlaps), len(objects)), np.bool_)
        _assign(
            (found.xyxy[rows], image),
            (truth.xyxy[objects], kind, starts),
            overlaps.astype(float),
            free_only,
            (taken, np.empty(len(objects))),
            outcomes,
        )
        return [Matches(score, outcome, image, row, int((kind == _PLAIN).sum())) for outcome in outcomes]


def match(found: Sequence[Boxes], truth: Sequence[Boxes], label: str, overlap: float = 0.5) -> Matches:
    """VOC matching of one class. For several classes, make one ``Matcher``."""
    return Matcher(found, truth).voc(label, overlap)


def _kinds(boxes: Boxes) -> Array:
    kinds = boxes.difficult.astype(np.int8)
    if "crowd" in boxes.extras:
        kinds[boxes.extras["crowd"].astype(bool)] = _CROWD
    return kinds


@inline
def _overlap(box: Array, other: Array, crowd: bool) -> float:
    width = min(box[2], other[2]) - max(box[0], other[0])
    height = min(box[3], other[3]) - max(box[1], other[1])
    if width <= 0 or height <= 0:
        return 0.0
    shared, area = width * height, (box[2] - box[0]) * (box[3] - box[1])
    return shared / (area if crowd else area + (other[2] - other[0]) * (other[3] - other[1]) - shared)


@kernel
def _assign(
    found: tuple[Array, Array],
    truth: tuple[Array, Array, Array],
    overlaps: Array,
    free_only: bool,
    scratch: tuple[Array, Array],
    outcomes: Array,
) -> None:
    (boxes, image), (objects, kind, starts), (taken, shares) = found, truth, scratch
    for d in range(len(boxes)):
        first, last = starts[image[d]], starts[image[d] + 1]
        largest = 0.0
        for o in range(first, last):
            shares[o] = _overlap(boxes[d], objects[o], kind[o] == _CROWD)
            largest = max(largest, shares[o])
        for t in range(len(overlaps)):
            if largest < overlaps[t]:
                continue
            # The best object, and the best region that excuses the detection if it takes none.
            best = excuse = -1
            for o in range(first, last):
                if shares[o] < overlaps[t] or (free_only and taken[t, o]):
                    continue
                if kind[o] == _CROWD or (free_only and kind[o] == _DIFFICULT):
                    if excuse < 0 or shares[o] >= shares[excuse]:
                        excuse = o
                # Of equal overlaps, COCO's code takes the last and VOC's the first.
                elif best < 0 or shares[o] > shares[best] or (free_only and shares[o] == shares[best]):
                    best = o
            if best >= 0 and kind[best] == _DIFFICULT:
                outcomes[t, d] = IGNORED
            elif best >= 0 and not taken[t, best]:
                outcomes[t, d], taken[t, best] = TRUE, True
            elif excuse >= 0:
                outcomes[t, d], taken[t, excuse] = IGNORED, kind[excuse] != _CROWD
