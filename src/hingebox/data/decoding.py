"""Image files to samples: upright, at full depth, as ``(height, width, channels)``.

One or two channels are grey and alpha; three or four are RGB and alpha.
"""

import io
import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from hingebox.boxes import Array
from hingebox.errors import HingeboxError

MAX_PIXELS = 500_000_000
LARGE_PIXELS = 32_000_000
"""A larger image is never held twice."""
_ROWS_AT_ONCE = 64
_DECODED_IN_PLACE = ("JPEG", "PNG", "BMP", "PPM")
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif", ".jp2"}
    | {".pgm", ".ppm", ".pbm", ".pnm"}
)
_ORIENTATION_TAG = 274
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# Pillow's classes are called directly because Image.open applies a process-wide
# pixel limit that is below ours, and is not ours to change.
_PILLOW_KINDS = (
    (0, b"\xff\xd8\xff", "Jpeg"),
    (0, b"\x89PNG", "Png"),
    (0, b"BM", "Bmp"),
    (0, b"GIF8", "Gif"),
    (8, b"WEBP", "WebP"),
    (4, b"ftypavi", "Avif"),
    (4, b"jP  ", "Jpeg2K"),
    *((0, b"P%d" % kind, "Ppm") for kind in range(1, 7)),
)


@dataclass(frozen=True)
class EncodedImage:
    """An image file held in memory, as LabelMe embeds it."""

    name: str
    content: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.name


ImageFile = str | os.PathLike[str] | EncodedImage


def decode(file: ImageFile, page: int | None = None, shrink_to: int | None = None) -> Array:
    """With ``shrink_to``, a JPEG may come reduced, though to no fewer pixels a side than that."""
    with _opened(file) as (stream, head):
        if head.startswith(_TIFF_SIGNATURES):
            return _decode_tiff(stream, page)
        image = _pillow_image(stream, head)
        orientation = _orientation(image)
        image.seek(choose_page(getattr(image, "n_frames", 1), page))
        if head.startswith(b"\x89PNG") and head[24] == 16 and head[25] != 0:
            import imagecodecs  # Pillow keeps only the high byte of 16-bit colour

            stream.seek(0)
            return upright(imagecodecs.png_decode(stream.read()), orientation)
        if shrink_to:
            image.draft(None, (shrink_to, shrink_to))
        large = image.width * image.height > LARGE_PIXELS
        return upright((_large_samples if large else _pillow_samples)(image), orientation)


def read_header(file: ImageFile) -> tuple[int, int, bool]:
    """Width and height as displayed, and whether samples have more than 8 bits."""
    with _opened(file) as (stream, head):
        if head.startswith(_TIFF_SIGNATURES):
            with _tiff_pages(stream) as pages:
                first = pages[0]
                size, deep = (first.imagewidth, first.imagelength), first.bitspersample > 8
                orientation = first.tags.valueof(_ORIENTATION_TAG, 1)
        else:
            image = _pillow_image(stream, head)
            size, orientation = image.size, _orientation(image)
            deep = image.mode[0] in "IF" or (head.startswith(b"\x89PNG") and head[24] == 16)
        check_size(*size)
        return (size[1], size[0], deep) if orientation in (5, 6, 7, 8) else (size[0], size[1], deep)


def from_pillow(image: Image.Image, page: int | None) -> Array:
    """Without ``page``, the frame that the caller has moved the image to."""
    with _naming(getattr(image, "filename", "") or "the PIL image"):
        check_size(*image.size)
        if page is not None:
            image.seek(choose_page(getattr(image, "n_frames", 1), page))
        image.load()  # Pillow turns a TIFF upright here
        return upright(_pillow_samples(image), _orientation(image))


def choose_page(count: int, page: int | None) -> int:
    if page is None and count > 1:
        raise HingeboxError(f"it is a stack of {count} pages; choose one with --page (0 to {count - 1})")
    if not 0 <= (page or 0) < count:
        raise HingeboxError(f"it has no page {page}; choose --page from 0 to {count - 1}")
    return page or 0


def upright(samples: Array, orientation: int) -> Array:
    """Undo an EXIF orientation, 1 to 8."""
    if samples.ndim == 2:
        samples = samples[..., None]
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    return samples[::-1] if orientation in (3, 4, 7, 8) else samples


@contextmanager
def _naming(file: object) -> Iterator[None]:
    try:
        yield
    except HingeboxError as error:
        raise HingeboxError(f"cannot read {file}: {error}") from error
    except FileNotFoundError as error:
        raise HingeboxError(f"cannot read {file}: there is no such file") from error
    except Exception as error:  # decoders raise every type there is on damaged bytes
        reason = getattr(error, "strerror", None) or f"it is truncated or damaged ({error}); replace it"
        raise HingeboxError(f"cannot read {file}: {reason}") from error


@contextmanager
def _opened(file: ImageFile) -> Iterator[tuple[IO[bytes], bytes]]:
    with (
        _naming(file),
        io.BytesIO(file.content) if isinstance(file, EncodedImage) else Path(file).open("rb") as stream,
    ):
        head = stream.read(32)
        stream.seek(0)
        yield stream, head


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise HingeboxError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels; cut it into tiles")
    if width * height == 0:
        raise HingeboxError("it has no pixels")


def _pillow_image(stream: IO[bytes], head: bytes) -> Any:
    for offset, signature, kind in _PILLOW_KINDS:
        if head.startswith(signature, offset):
            image = getattr(import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(stream)
            check_size(*image.size)
            return image
    what = "it is not JPEG, PNG, TIFF, BMP, GIF, WebP, AVIF, JPEG 2000 or PNM" if head else "it is empty"
    raise HingeboxError(f"{what}; save the image as PNG, JPEG or TIFF")


def _orientation(image: Image.Image) -> int:
    if not image.info.get("exif"):
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        return exif.get(_ORIENTATION_TAG, 1)
    except (SyntaxError, ValueError, struct.error):  # viewers show such a file unturned
        return 1


def _pillow_samples(image: Image.Image) -> Array:
    if image.mode == "CMYK" and image.info.get("icc_profile", b"")[16:20] == b"CMYK":
        from PIL import ImageCms

        profile, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, profile, screen, outputMode="RGB") or image
    if image.mode[0] not in "IF":
        mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    return np.array(image)


def _large_samples(image: Image.Image) -> Array:
    """`_pillow_samples` of a file not yet loaded. Pillow's own way to an array holds an image three times."""
    width, height = image.size
    strips = [(top, min(top + _ROWS_AT_ONCE, height)) for top in range(0, height, _ROWS_AT_ONCE)]
    # Pillow keeps these in four bytes a pixel. It decodes them into the array, which is then closed up.
    shared = image.mode in ("RGB", "RGBA") and image.format in _DECODED_IN_PLACE and not image.tell()
    memory = np.zeros(4 * width * height * shared, np.uint8)
    if shared:
        layout = "RGBX" if image.mode == "RGB" else "RGBA"
        image.im = Image.frombuffer(layout, image.size, memory, "raw", layout, 0, 1).im
    for top, bottom in strips:
        part = image.crop((0, top, width, bottom))
        rows = _pillow_samples(part.convert("RGB") if part.mode == "RGBX" else part)
        if not top:
            whole = (height, *rows.shape[1:])
            samples = memory[: math.prod(whole)].reshape(whole) if shared else np.empty(whole, rows.dtype)
        samples[top:bottom] = rows
    if not shared:
        return samples
    del samples
    image.close()
    memory.resize(math.prod(whole), refcheck=False)
    return memory.reshape(whole)


@contextmanager
def _tiff_pages(stream: Any) -> Iterator[list[Any]]:
    import tifffile

    with tifffile.TiffFile(stream) as tiff:
        # Counting the pages first is what finds a damaged chain that runs in a circle.
        pages = [tiff.pages[index].aspage() for index in range(len(tiff.pages))]
        yield [page for page in pages if not (page.is_reduced or page.is_mask)] or pages


def _decode_tiff(stream: IO[bytes], page: int | None) -> Array:
    with _tiff_pages(stream) as pages:
        chosen = pages[choose_page(len(pages), page)]
        check_size(chosen.imagewidth, chosen.imagelength)
        if chosen.imagedepth > 1 or not 1 <= chosen.samplesperpixel <= 5:
            raise HingeboxError(f"its shape is {chosen.shape}; save one grey or RGB plane of it")
        if max(np.add(chosen.dataoffsets, chosen.databytecounts)) > chosen.parent.filehandle.size:
            raise HingeboxError("it is truncated; replace it")
        planes = chosen.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
        return upright(_tiff_colours(samples, chosen), chosen.tags.valueof(_ORIENTATION_TAG, 1))


def _tiff_colours(samples: Array, page: Any) -> Array:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    top = 2**page.bitspersample - 1 if samples.dtype.kind in "ub" else 1
    if page.photometric == PHOTOMETRIC.PALETTE and page.bitspersample <= 8:
        palette = page.colormap.reshape(3, -1).T >> (8 if page.colormap.max() > 255 else 0)
        return palette.astype(np.uint8)[samples[..., 0].astype(np.uint8)]
    if page.bitspersample < 8:
        samples, top = samples.astype(np.uint8) * np.uint8(255 // top), 255
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return top - samples[..., :1]
    if page.photometric == PHOTOMETRIC.SEPARATED:
        if samples.shape[2] < 4:
            raise HingeboxError("its inks are not CMYK; save it as RGB or grey")
        return ((top - samples[..., :3]) * (1 - samples[..., 3:4] / np.float32(top))).astype(samples.dtype)
    if page.photometric == PHOTOMETRIC.YCBCR and not page.jpegtables and page.compression != 7:
        return np.array(Image.frombytes("YCbCr", samples.shape[1::-1], samples.tobytes()).convert("RGB"))
    if page.photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.CFA):
        raise HingeboxError(f"its colours are {page.photometric.name}; save it as RGB or grey")
    if samples.shape[2] == 2 and EXTRASAMPLE.UNSPECIFIED in page.extrasamples:
        return np.dstack([samples, np.zeros_like(samples[..., 0])])  # two stains, not grey and alpha
    return samples[..., :3] if EXTRASAMPLE.UNSPECIFIED in page.extrasamples else samples[..., :4]
