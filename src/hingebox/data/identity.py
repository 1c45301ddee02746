"""Which images are byte for byte the same."""

import hashlib
import os
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from hingebox.data.decoding import EncodedImage
from hingebox.data.images import ImageSource, StackPage


def content_keys(images: Sequence[ImageSource]) -> list[Hashable]:
    """Equal keys for equal files. Only files that share their length with another are read."""
    lengths = [_length(image) for image in images]
    counts = Counter(lengths)
    keys: list[Hashable] = []
    for image, length in zip(images, lengths, strict=True):
        if length is None:
            keys.append(str(image) if isinstance(image, str | os.PathLike) else id(image))
        else:
            keys.append(length if counts[length] == 1 else _digest(image))
    return [(length is None, key) for length, key in zip(lengths, keys, strict=True)]


def equal_pairs(keys: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """The index of each key that repeats, after that of its first appearance."""
    firsts: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        if firsts.setdefault(key, index) != index:
            yield firsts[key], index


def _length(image: ImageSource) -> int | None:
    if isinstance(image, StackPage):
        return _length(image.file)
    if isinstance(image, EncodedImage):
        return len(image.content)
    if isinstance(image, str | os.PathLike) and os.access(image, os.R_OK) and Path(image).is_file():
        return Path(image).stat().st_size
    return None


def _digest(image: ImageSource) -> Hashable:
    if isinstance(image, StackPage):
        return _digest(image.file), image.page
    if isinstance(image, EncodedImage):
        return hashlib.sha256(image.content).digest()
    with Path(str(image)).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
