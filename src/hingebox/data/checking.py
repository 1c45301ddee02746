"""What a dataset holds, and what is wrong with it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hingebox.boxes import Array, Boxes, area, clip, iou, sides
from hingebox.data.dataset import Dataset, Size
from hingebox.data.identity import content_keys, equal_pairs
from hingebox.data.images import describe, image_size, read_samples
from hingebox.data.near_copies import find_near_copies
from hingebox.data.problems import UNREADABLE_IMAGES, Problem, some_of, summarise
from hingebox.data.splits import in_order
from hingebox.errors import HingeboxError
from hingebox.parallel import Threads
from hingebox.progress import Progress

SMALLEST_SIDE = 8
LEAST_USABLE_SIDE = 2
"""Pixels. A thinner box is a slip of the mouse."""
_EMPTY, _OUTSIDE, _THIN = "empty boxes", "boxes outside their image", "boxes too thin to train on"
_OTHER_SIZES = "image sizes that differ from their labels'"
_NAMED_BY_TRAINING = (_EMPTY, _OUTSIDE, _THIN, _OTHER_SIZES, UNREADABLE_IMAGES)
_SAME_PLACE = 0.95
_ROWS_AT_ONCE = 128
Splits = Sequence[frozenset[str]]


def short_report(data: Dataset) -> list[str]:
    """A line of counts and one for each kind of problem that training does not name itself. It reads only headers."""
    counts = Counter(label for boxes in data.boxes for label in boxes.label.tolist())
    classes = some_of([f"{name} {count}" for name, count in counts.most_common()], 8)
    backgrounds = sum(not len(boxes) for boxes in data.boxes)
    first = f"{len(data)} images" + (f" ({backgrounds} background)" if backgrounds else "")
    first += f", {counts.total()} boxes" + (f": {classes}" if counts else "")
    found = [problem for problem in find_problems(data) if problem.kind not in _NAMED_BY_TRAINING]
    return [first, *summarise(data.problems + found)]


def find_problems(
    data: Dataset, decode: bool = False, threads: int | None = 1, progress: Progress | None = None
) -> list[Problem]:
    """With ``decode``, each image is read to its end, which finds truncated files."""

    def inspect(index: int) -> list[Problem]:
        image, name, boxes = data.images[index], data.names[index], data.boxes[index]
        try:
            if decode:
                read_samples(image, shrink_to=1)
            size = image_size(image)
        except HingeboxError as error:
            cause = str(error).removeprefix(f"cannot read {describe(image)}: ")
            return [Problem(UNREADABLE_IMAGES, describe(image), cause), *_box_problems(name, boxes, None)]
        return [*_size_problems(name, size, data.stated_sizes[index]), *_box_problems(name, boxes, size)]

    progress = progress or Progress()
    progress.expect(len(data))
    problems = list(data.problems)
    for found in Threads(threads).map(inspect, range(len(data))):
        problems += found
        progress.advance("checking images")
    return problems + list(_class_problems(data))


def find_copies(data: Dataset, splits: Splits, threads: int | None = None) -> list[Problem]:
    """Identical images, and images that are the same or nearly so in two splits."""
    apart = [each - {"trainval"} or each for each in splits]
    shown = [
        f"{name} ({', '.join(sorted(each))})" if each else name
        for name, each in zip(data.names, apart, strict=True)
    ]
    problems = [
        Problem("the same image in two splits", shown[index])
        for index, each in enumerate(apart)
        if len(each) > 1
    ]
    identical = set(equal_pairs(content_keys(data.images)))
    pairs = set(identical)
    if len(set(apart) - {frozenset()}) > 1:
        pairs |= {(pair.first, pair.second) for pair in find_near_copies(data, threads)}
    for first, second in sorted(pairs):
        if (
            apart[first]
            and apart[second]
            and not splits[first] & splits[second] - {"trainval"}
            and apart[first] != apart[second]
        ):
            kind = "the same image" if (first, second) in identical else "nearly the same image"
            problems.append(Problem(f"{kind} in two splits", shown[first], shown[second]))
        elif (first, second) in identical:
            problems.append(Problem("duplicate images", shown[first], shown[second]))
    return problems


def describe_contents(data: Dataset, splits: Splits) -> dict[str, Any]:
    """Counts by split and class, and the spread of box sizes, as plain values."""
    boxes = Boxes.concatenate(data.boxes)
    image = np.repeat(np.arange(len(data)), [len(each) for each in data.boxes])
    members = {
        split: np.array([split in each for each in splits]) for split in in_order(set().union(*splits))
    }
    classes = {}
    for name in data.classes:
        rows = boxes.label == name
        width, height = sides(boxes.xyxy[rows]).T
        classes[name] = {
            "boxes": int(rows.sum()),
            "difficult": int(boxes.difficult[rows].sum()),
            "images": len(np.unique(image[rows])),
            "splits": {split: int(member[image[rows]].sum()) for split, member in members.items()},
            "width": _spread(width),
            "height": _spread(height),
        }
    return {
        "images": len(data),
        "boxes": len(boxes),
        "background_images": sum(not len(each) for each in data.boxes),
        "splits": {
            split: {"images": int(member.sum()), "boxes": int(member[image].sum())}
            for split, member in members.items()
        },
        "classes": classes,
    }


def _spread(values: Array) -> dict[str, float] | None:
    if not len(values):
        return None
    return dict(
        zip(("min", "median", "max"), np.percentile(values, (0, 50, 100)).round(1).tolist(), strict=True)
    )


def _size_problems(name: str, size: Size, stated: Size | None) -> Iterator[Problem]:
    if stated not in (None, size) and stated:
        cause = "; were they drawn without the EXIF rotation?" if stated[::-1] == size else ""
        detail = f"the labels say {stated[0]}x{stated[1]}, but it is displayed at {size[0]}x{size[1]}{cause}"
        yield Problem(_OTHER_SIZES, name, detail)


def _box_problems(name: str, boxes: Boxes, size: Size | None) -> Iterator[Problem]:
    if not len(boxes):
        return
    corners = boxes.xyxy
    visible = clip(corners, *size) if size else corners
    empty = area(corners) == 0
    outside = ~empty & (area(visible) == 0)
    thin = ~empty & ~outside & (sides(visible).min(axis=1) < LEAST_USABLE_SIDE)
    fine = ~empty & ~outside & ~thin
    kinds = {
        _EMPTY: empty,
        _OUTSIDE: outside,
        _THIN: thin,
        "boxes partly outside their image": fine & (np.abs(corners - visible).max(1) > 1),
        "objects too small to find": fine & ~boxes.difficult & (area(corners) < SMALLEST_SIDE**2),
    }
    for kind, rows in kinds.items():
        for row in np.flatnonzero(rows):
            yield Problem(kind, name, _box(boxes, row))
    for first, second in _coinciding(corners):
        if boxes.label[first] == boxes.label[second]:
            yield Problem("duplicate boxes", name, _box(boxes, first))
        elif not (boxes.difficult[first] and boxes.difficult[second]):
            yield Problem("boxes with two classes", name, f"{_box(boxes, first)} and {boxes.label[second]}")


def _coinciding(corners: Array) -> Iterator[tuple[int, int]]:
    """Each box that repeats an earlier one, with that one. A sweep, since an image may hold 100,000."""
    order = np.argsort(corners[:, 0], kind="stable")
    ordered = corners[order]
    for start in range(0, len(ordered), _ROWS_AT_ONCE):
        some = ordered[start : start + _ROWS_AT_ONCE]
        reach = some[:, 0] - sides(some)[:, 0] * (1 / _SAME_PLACE - 1)
        begin = int(np.searchsorted(ordered[:, 0], reach.min()))
        same = np.tril(iou(some, ordered[begin : start + len(some)]) > _SAME_PLACE, start - begin - 1)
        for row in np.flatnonzero(same.any(1)):
            yield order[begin + same[row].argmax()], order[start + row]


def _box(boxes: Boxes, row: int | np.integer) -> str:
    return f"{boxes.label[row]} [{', '.join(f'{round(value, 1):g}' for value in boxes.xyxy[row].tolist())}]"


def _class_problems(data: Dataset) -> Iterator[Problem]:
    first_seen: dict[str, str] = {}
    for name, boxes in zip(data.names, data.boxes, strict=True):
        for label in set(boxes.label.tolist()):
            first_seen.setdefault(label, name)
    labels = sorted(first_seen)
    for first, second in equal_pairs([label.casefold() for label in labels]):
        one, other = labels[first], labels[second]
        detail = f"{other!r}, but {one!r} in {first_seen[one]}"
        yield Problem("class names that differ only by case", first_seen[other], detail)
