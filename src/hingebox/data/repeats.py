"""Which labels count where several describe one image in one split."""

import os
from dataclasses import replace

import numpy as np

from hingebox.boxes import Boxes
from hingebox.data.discovery import Found, label_stem
from hingebox.data.entries import Entry
from hingebox.data.problems import Problem
from hingebox.data.splits import is_split_word
from hingebox.data.tree import shared_parts, stem_key
from hingebox.errors import HingeboxError


def without_repeats(entries: list[Entry], found: Found) -> list[Entry]:
    groups: dict[object, list[Entry]] = {}
    for entry in entries:
        groups.setdefault((entry.identity, entry.splits), []).append(entry)
    if len(groups) == len(entries):
        return entries
    return [entry for group in groups.values() for entry in (_settle(group, found) if group[1:] else group)]


def _settle(group: list[Entry], found: Found) -> list[Entry]:
    fits = [_fit(entry, found.format.per_image) for entry in group]
    best = max(fits)
    # These lost their own image, and fell back on one with a similar name.
    lost = [replace(entry, image=None) for entry, fit in zip(group, fits, strict=True) if fit < best]
    by_file: dict[str, list[Entry]] = {}
    for entry, fit in zip(group, fits, strict=True):
        if fit == best:
            by_file.setdefault(entry.file, []).append(entry)
    first, *others = sorted((_joined(same, found) for same in by_file.values()), key=_usual, reverse=True)
    for other in others:
        one, two = found.tree.shown(first.file), found.tree.shown(other.file)
        if _usual(first) > _usual(other):
            found.note(f"Using {one}, not {two}, for the images in both.")
        elif not _same(first.record.boxes, other.record.boxes):
            raise HingeboxError(
                f"{first.file} and {other.file} label {first.record.name} differently; "
                "give the file or folder that you mean as DATA"
            )
    return [first, *lost]


def _fit(entry: Entry, per_image: bool) -> tuple[bool, bool]:
    """Whether the image's name, and its folders too, are those that the label gives."""
    parts = str(entry.image).lower().split(os.sep)[::-1]
    if per_image:
        return stem_key(label_stem(entry.file)) == stem_key(parts[0]), True
    written = entry.record.name.lower().replace("\\", "/").split("/")[::-1]
    shared = shared_parts(parts, written)
    return shared > 0, shared == len(written) or written[shared] in ("", ".", "..")


def _joined(same: list[Entry], found: Found) -> Entry:
    first = same[0]
    if len(same) == 1:
        return first
    found.problems.append(Problem("images listed twice, boxes joined", first.record.name))
    record = replace(first.record, boxes=Boxes.concatenate([entry.record.boxes for entry in same]))
    return replace(first, record=record)


def _usual(entry: Entry) -> bool:
    """``training.xml`` goes before ``training_with_landmarks.xml``, and COCO's boxes before its keypoints."""
    stem = label_stem(entry.file)
    return is_split_word(stem) or stem.startswith("instances_")


def _same(first: Boxes, second: Boxes) -> bool:
    return np.array_equal(first.xyxy, second.xyxy) and np.array_equal(first.label, second.label)
