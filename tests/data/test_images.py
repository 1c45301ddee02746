import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from label_files import texture
from PIL import Image, ImageOps

from hingebox import HingeboxError
from hingebox.data.images import choose_intensity, image_size, read_image

PHOTO = np.array(texture())
GREY = np.array(texture().convert("L"))
TWELVE_BIT = np.rint(PHOTO * (4095 / 255)).astype(np.uint16)


def assert_near(pixels, expected, slack=0.0):
    expected = expected if expected.ndim == 3 else np.dstack([expected] * 3)
    assert pixels.shape == expected.shape
    assert pixels.flags.c_contiguous
    assert pixels.flags.writeable
    assert np.abs(pixels.astype(float) - expected).mean() <= slack


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_as_pillow_displays_it(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    texture().save(path := tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as image:
        shown = ImageOps.exif_transpose(image)
    assert_near(read_image(path), np.array(shown))
    assert image_size(path) == shown.size
    with Image.open(path) as image:
        assert_near(read_image(image), np.array(shown))


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, suffix) for mode in ("1", "L", "LA", "P", "RGBA") for suffix in ("png", "tif")]
    + [("CMYK", "jpg"), ("CMYK", "tif"), ("YCbCr", "tif"), ("P", "gif"), ("RGB", "bmp"), ("L", "pgm")],
)
def test_modes(tmp_path, mode, suffix):
    image = texture().convert(mode)
    image.save(path := tmp_path / f"é 猫.{suffix.upper()}", **({"quality": 98} if suffix == "jpg" else {}))
    assert_near(
        read_image(path.rename(tmp_path / "wrong.jpeg")),
        np.array(image.convert("RGB")),
        2 * (suffix == "jpg"),
    )


@pytest.mark.parametrize("compression", ["tiff_lzw", "jpeg", "packbits"])
def test_compressed_tiff(tmp_path, compression):
    texture().save(tmp_path / "a.tif", compression=compression)
    assert_near(read_image(tmp_path / "a.tif"), PHOTO, 5 * (compression == "jpeg"))


def test_what_is_transparent_is_white():
    alpha = np.full(GREY.shape, 128, np.uint8)
    alpha[:10] = 0
    pixels = read_image(np.dstack([PHOTO, alpha]))
    assert (pixels[:10] == 255).all()
    assert_near(pixels[10:], PHOTO[10:])


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        (PHOTO.astype(np.uint16) * 257, PHOTO),
        (TWELVE_BIT, PHOTO),
        (TWELVE_BIT[..., 0], PHOTO[..., 0]),
        (PHOTO.astype(np.int64), PHOTO),
        (GREY / np.float32(255), GREY),
        (PHOTO * np.float32(0.999), PHOTO),
    ],
)
def test_deep_files_and_arrays_are_alike(tmp_path, samples, expected):
    assert_near(pixels := read_image(samples), expected, 0.2)
    assert pixels.dtype == np.float32
    tifffile.imwrite(
        tmp_path / "a.tif", samples, photometric="rgb" if samples.ndim == 3 else None, byteorder=">"
    )
    assert_near(read_image(tmp_path / "a.tif"), pixels)
    if samples.dtype == np.uint16:
        (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(samples)))
        assert_near(read_image(tmp_path / "a.png"), pixels)


def test_planar_tiff(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.moveaxis(TWELVE_BIT, 2, 0), photometric="rgb", planarconfig="separate"
    )
    assert_near(read_image(tmp_path / "a.tif"), PHOTO, 0.1)


def test_hot_pixel_changes_nothing_else():
    hot = TWELVE_BIT.copy()
    hot[0, 0] = 65535
    window = choose_intensity([hot, PHOTO])
    assert window[1] <= 4095
    for intensity in (None, window):
        assert_near(read_image(hot, intensity)[1:], read_image(TWELVE_BIT, intensity)[1:])


def test_window_widens_but_never_narrows():
    field = np.random.default_rng(0).normal(300, 5, (64, 64)).astype(np.uint16)
    assert read_image(field, [100, 4000]).std() < 0.5
    assert_near(read_image(PHOTO.astype(np.uint16) * 257, [0, 4000]), PHOTO, 2)
    assert choose_intensity([PHOTO]) is None


@pytest.mark.parametrize(
    ("samples", "intensity", "cause"),
    [
        (PHOTO / 127.5 - 1, None, "neither"),
        (PHOTO / 64, None, "neither"),
        (PHOTO * 9.9, None, "neither"),
        (PHOTO * np.nan, None, "NaN"),
        (PHOTO / 255, [0, 4000], "unscaled"),
        (np.moveaxis(PHOTO, 2, 0), None, "channels last"),
        (PHOTO[:0], None, "no pixels"),
        (None, None, "shape"),
    ],
)
def test_ambiguous_arrays(samples, intensity, cause):
    with pytest.raises(HingeboxError, match=cause):
        read_image(samples, intensity)


def test_odd_arrays():
    assert_near(read_image(PHOTO[::2, ::-1]), PHOTO[::2, ::-1])
    assert_near(read_image(GREY[:1, :1]), GREY[:1, :1])
    assert_near(read_image(GREY > 99), (GREY > 99) * 255)


def test_stack_needs_a_page(tmp_path):
    stack = np.array([GREY + page for page in range(5)])
    tifffile.imwrite(tmp_path / "a.tif", stack)
    for source in (tmp_path / "a.tif", stack):
        assert_near(read_image(source, page=3), stack[3])
        for page in (None, 5):
            with pytest.raises(HingeboxError, match="--page"):
                read_image(source, page=page)


def test_second_picture_of_a_phone_jpeg_is_no_stack(tmp_path):
    texture().save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[texture(1)])
    assert_near(read_image(tmp_path / "a.jpg"), PHOTO, 8)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp"])
def test_truncated_file_is_named_and_untouched(tmp_path, suffix):
    texture().save(path := tmp_path / f"cut.{suffix}")
    path.write_bytes(content := path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(HingeboxError, match=f"cut.{suffix}.*truncated"):
        read_image(path)
    assert path.read_bytes() == content


def test_tiff_whose_pages_run_in_a_circle(tmp_path):
    texture().save(path := tmp_path / "a.tif")
    content = bytearray(path.read_bytes())
    (first,) = struct.unpack_from("<I", content, 4)
    struct.pack_into("<I", content, first + 2 + 12 * struct.unpack_from("<H", content, first)[0], first)
    path.write_bytes(content)
    assert image_size(path) == (100, 80)


@pytest.mark.filterwarnings("error")
def test_pixel_limit(tmp_path):
    def claiming(side):
        texture().save(path := tmp_path / "a.png")
        content = path.read_bytes()
        header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
        path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
        return path

    assert image_size(claiming(20_000)) == (20_000, 20_000)
    with pytest.raises(HingeboxError, match="past the limit"):
        read_image(claiming(30_000))
