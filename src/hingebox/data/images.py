"""Any image, from a file, PIL or an array, as RGB on 0..255."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from PIL import Image

from hingebox.boxes import Array
from hingebox.data import decoding
from hingebox.data.decoding import EncodedImage, ImageFile
from hingebox.data.intensity import Intensity, to_byte_range, value_range, window_for
from hingebox.errors import HingeboxError

_IMAGES_FOR_A_WINDOW = 64


@dataclass(frozen=True)
class StackPage:
    """One page of a file that holds several."""

    file: ImageFile
    page: int

    def __str__(self) -> str:
        return str(self.file)


ImageSource = ImageFile | StackPage | Image.Image | Array


def read_image(source: ImageSource, intensity: Intensity = None, page: int | None = None) -> Array:
    """``(height, width, 3)`` RGB as displayed, contiguous: uint8, or float32 on 0..255 for a deep image.

    ``intensity`` is the model's window for deep images; ``page`` picks from a stack, counting from 0.
    An array that needs no change is not copied.
    """
    return _converted(source, intensity, page)[:]


def open_image(source: ImageSource, intensity: Intensity = None, page: int | None = None) -> Array:
    """`read_image`; but a large one is a `LazyPixels`, to be read only by slicing or ``numpy.asarray``."""
    pixels = _converted(source, intensity, page)
    return pixels[:] if math.prod(pixels.shape[:2]) <= decoding.LARGE_PIXELS else cast(Array, pixels)


@dataclass(frozen=True)
class LazyPixels:
    """Converts the rows and columns that are asked for. As RGB, a whole scan can be six times its samples."""

    samples: Array
    window: tuple[float, float] | None
    """The black and white of deep samples."""
    transparent: bool

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.samples.shape[0], self.samples.shape[1], 3

    def __getitem__(self, place: slice | tuple[slice, slice]) -> Array:
        samples = self.samples[place]
        colours = to_byte_range(_colours(samples), *self.window) if self.window else _colours(samples)
        if self.transparent:
            colours = np.where(samples[..., -1:] == 0, colours.dtype.type(255), colours)
        if colours.shape[2] == 1:
            colours = np.concatenate([colours] * 3, axis=2)
        return np.require(colours, requirements=["C", "W"])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[:], dtype, copy=copy or None)


def _converted(source: ImageSource, intensity: Intensity, page: int | None) -> LazyPixels:
    samples = read_samples(source, page)
    with _naming(source):
        window = None if samples.dtype == np.uint8 else window_for(_colours(samples), intensity)
    # An alpha channel that hides everything is padding.
    transparent = samples.shape[2] in (2, 4) and samples[..., -1].any() and not samples[..., -1].all()
    return LazyPixels(samples, window, bool(transparent))


def read_samples(source: ImageSource, page: int | None = None, shrink_to: int | None = None) -> Array:
    """``(height, width, channels)`` as displayed, with the values as they were stored."""
    if isinstance(source, StackPage):
        page, source = source.page, source.file
    if isinstance(source, str | os.PathLike | EncodedImage):
        samples = decoding.decode(source, page, shrink_to)
    elif isinstance(source, Image.Image):
        samples = decoding.from_pillow(source, page)
    else:
        with _naming(source):
            samples = _from_array(source, page)
    if samples.dtype.kind not in "buif":
        raise HingeboxError(f"cannot read {describe(source)}: its values are {samples.dtype}, not numbers")
    return samples * np.uint8(255) if samples.dtype == bool else samples


def image_size(source: ImageSource) -> tuple[int, int]:
    """Width and height as displayed. Of a file, only the header is read."""
    return _header(source)[:2]


def choose_intensity(images: Sequence[ImageSource]) -> list[float] | None:
    """The window that holds a training set's deep images, or None if it has none."""
    deep, ranges = [], []
    for image in images:
        with suppress(HingeboxError):  # named when training comes to read it
            if _header(image)[2]:
                deep.append(image)
    for image in deep[:: 1 + len(deep) // _IMAGES_FOR_A_WINDOW]:
        with suppress(HingeboxError):
            ranges.append(value_range(_colours(read_samples(image))))
    if not ranges:
        return None
    black, white = min(low for low, _ in ranges), max(high for _, high in ranges)
    return [black, white] if white > black else None


def describe(source: ImageSource) -> str:
    if isinstance(source, str | os.PathLike | EncodedImage | StackPage):
        return str(source)
    return getattr(source, "filename", "") or f"the image given as {type(source).__name__}"


def _header(source: ImageSource) -> tuple[int, int, bool]:
    if isinstance(source, StackPage):
        source = source.file
    if isinstance(source, str | os.PathLike | EncodedImage):
        return decoding.read_header(source)
    samples = read_samples(source)
    return samples.shape[1], samples.shape[0], samples.dtype != np.uint8


def _colours(samples: Array) -> Array:
    return samples[..., : 1 if samples.shape[2] < 3 else 3]


@contextmanager
def _naming(source: ImageSource) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise HingeboxError(f"cannot read {describe(source)}: {error}") from error


def _from_array(source: Any, page: int | None) -> Array:
    samples = np.asarray(source)
    if samples.ndim == 3 and samples.shape[2] > 4 and len(samples) == 3 and page is None:
        raise HingeboxError(
            f"its shape is {samples.shape}; move the channels last, or choose a page if it is a stack"
        )
    if samples.ndim == 4 or (samples.ndim == 3 and samples.shape[2] > 4):
        samples = samples[decoding.choose_page(len(samples), page)]
    else:
        decoding.choose_page(1, page)
    if samples.ndim == 2:
        samples = samples[..., None]
    if samples.ndim != 3 or not 1 <= samples.shape[2] <= 4:
        raise HingeboxError(
            f"its shape is {samples.shape}; give a path, a PIL image, or an array of (height, width) "
            "or (height, width, 3)"
        )
    decoding.check_size(samples.shape[1], samples.shape[0])
    return samples
