"""The report's galleries: a small picture of each of the worst mistakes, by cause."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
from PIL import Image, ImageDraw

from hingebox.boxes import Array, Boxes, area, sides
from hingebox.errors import HingeboxError, warn
from hingebox.evaluation import mistakes as causes
from hingebox.evaluation.evaluate import Evaluation
from hingebox.evaluation.mistakes import Mistake, Mistakes
from hingebox.report.drawing import data_address
from hingebox.report.tables import number

DETECTION_COLOUR, LABEL_COLOUR = "#FF9500", "#00D0FF"
_SIDE = 160
_SURROUNDINGS = 1.7
_CARDS, _CARDS_A_CLASS = 48, 3
"""A gallery shows about this many mistakes, but never fewer of a class than that."""
_FALSE_ALARMS = {
    causes.LIKELY_UNLABELLED: (
        "No label is here, yet these score above half of the right detections of their class. They are likely "
        "missing labels: if so, label them, in the training set too."
    ),
    causes.BADLY_PLACED: "They overlap an object of their class, but at an IoU under 0.5.",
    causes.DUPLICATE: "A better detection already has the object. Training with a lower --overlap removes more.",
    causes.WRONG_CLASS: "They lie on an object of another class. With a high score, check that label.",
    causes.BACKGROUND: "No object is near. Images of such places, given to train with --negatives, help.",
}
_MISSES = {
    causes.TOO_WEAK: "They were found, and a lower threshold would keep them.",
    causes.BADLY_PLACED: "A detection of their class overlaps them, but too little to count.",
    causes.WRONG_CLASS: "They were taken for another class.",
    causes.NOT_FOUND: "Nothing was found here. Are they within the model's sizes, and like its training objects?",
}


@dataclass
class Card:
    label: int
    """The class's place in the evaluation."""
    caption: str
    file: str
    box: str
    picture: str = ""


@dataclass(frozen=True)
class Gallery:
    cause: str
    advice: str
    counts: list[int]
    """For each class."""
    cards: list[Card]
    """All of them if they are likely missing labels, which users go on to mend. Only the first have pictures."""


def galleries(result: Evaluation, mistakes: Mistakes) -> tuple[list[Gallery], list[Gallery]]:
    """Those of false alarms, and those of misses."""
    wanted: dict[int, list[tuple[Card, Mistake]]] = defaultdict(list)

    def gallery(by_class: Mapping[str, list[Mistake]], cause: str, advice: str, missed: bool) -> Gallery:
        groups = [
            [
                (label, each)
                for each in sorted((m for m in own if m.cause == cause), key=lambda m: _rank(result, m))
            ]
            for label, own in enumerate(by_class.values())
        ]
        in_turn = list(filter(None, chain.from_iterable(zip_longest(*groups))))
        shown = max(_CARDS, sum(min(len(group), _CARDS_A_CLASS) for group in groups))
        listed = in_turn if cause == causes.LIKELY_UNLABELLED else in_turn[:shown]
        cards = [_card(result, label, mistake, missed) for label, mistake in listed]
        for card, (_, mistake) in zip(cards[:shown], listed, strict=False):
            wanted[mistake.image].append((card, mistake))
        return Gallery(cause, advice, [len(group) for group in groups], cards)

    false_alarms = [gallery(mistakes.false_alarms, *item, missed=False) for item in _FALSE_ALARMS.items()]
    misses = [gallery(mistakes.misses, *item, missed=True) for item in _MISSES.items()]
    for image, cards in wanted.items():
        try:
            pixels = result.data.pixels(image)
        except HingeboxError as error:
            warn(f"{error} (its mistakes have no pictures)")
            continue
        for card, mistake in cards:
            card.picture = data_address(_close_up(pixels, *_boxes(result, mistake)), "jpeg")
    return false_alarms, misses


def _boxes(result: Evaluation, mistake: Mistake) -> tuple[Boxes, Boxes]:
    """Its detection and its object; either may be empty."""
    found, truth = result.detections[mistake.image], result.data.boxes[mistake.image]
    return (
        found[[] if mistake.detection is None else mistake.detection],
        truth[[] if mistake.object is None else mistake.object],
    )


def _rank(result: Evaluation, mistake: Mistake) -> float:
    """The surest detections come first, or else the largest objects."""
    if mistake.detection is None:
        return -float(area(result.data.boxes[mistake.image].xyxy[mistake.object]))
    return -float(result.detections[mistake.image].score[mistake.detection])


def _card(result: Evaluation, label: int, mistake: Mistake, missed: bool) -> Card:
    found, truth = _boxes(result, mistake)
    own = truth if missed else found
    words = [own.label[0]]
    if mistake.cause == causes.WRONG_CLASS:
        words.append(f"taken for {found.label[0]}" if missed else f"on {truth.label[0]}")
    if len(found) and not np.isnan(found.score[0]):
        words.append(number(found.score[0], ".2f"))
    if len(found) and not np.isnan(found.confidence[0]):
        words.append(f"({found.confidence[0]:.0%})")
    box = ", ".join(f"{value:.0f}" for value in own.xyxy[0])
    return Card(label, " ".join(words), result.data.names[mistake.image], box)


def _close_up(pixels: Array, found: Boxes, truth: Boxes) -> Image.Image:
    both = np.concatenate([found.xyxy, truth.xyxy])
    bounds = np.concatenate([both[:, :2].min(axis=0), both[:, 2:].max(axis=0)])
    size = np.array(pixels.shape[1::-1])
    side = np.ceil(np.clip(_SURROUNDINGS * sides(bounds).max(), 24, size.max()))
    corner = np.clip(
        (bounds[:2] + bounds[2:] - side) / 2,
        np.minimum((size - side) / 2, 0),
        np.maximum(size - side, (size - side) / 2),
    )
    (x0, y0), (x1, y1) = np.clip([corner, corner + side], 0, size).astype(int)
    zoom = _SIDE / side
    # Skipping pixels first keeps a close-up of a huge scan cheap.
    step = max(int(side) // (4 * _SIDE), 1)
    piece = Image.fromarray(pixels[y0:y1:step, x0:x1:step].astype(np.uint8))
    piece = piece.resize((max(round((x1 - x0) * zoom), 1), max(round((y1 - y0) * zoom), 1)))
    left, top = (_SIDE - piece.width) // 2, (_SIDE - piece.height) // 2
    picture = Image.new("RGB", (_SIDE, _SIDE), "#777")
    picture.paste(piece, (left, top))
    pen = ImageDraw.Draw(picture)
    for boxes, colour in ((truth, LABEL_COLOUR), (found, DETECTION_COLOUR)):
        for box in (boxes.xyxy - (x0, y0, x0, y0)) * zoom + (left, top, left, top):
            pen.rectangle([*box[:2], *np.maximum(box[2:], box[:2])], outline=colour, width=2)
    return picture
