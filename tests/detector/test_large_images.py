"""Tiles, strips and early suppression change nothing."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from saved_models import saved
from scenes import scenes
from star_models import random_image, random_model

import hingebox as hb
from hingebox.data import decoding
from hingebox.data.images import read_image
from hingebox.detector import sweep
from hingebox.features import pyramid_window
from hingebox.features.resize import resize
from hingebox.features.rotation import Frame
from hingebox.methods.star import tiling
from hingebox.parallel import SERIAL


@pytest.fixture
def shrink_tiles(monkeypatch):
    def shrink():
        monkeypatch.setattr(tiling, "_BYTES_PER_TILE", 0)
        monkeypatch.setattr(tiling, "_LEAST_CELLS", 3000)
        monkeypatch.setattr(tiling, "_TILES_WORTH_CUTTING", 0.3)
        monkeypatch.setattr(pyramid_window, "_PIXELS_AT_ONCE", 20_000)
        monkeypatch.setattr(decoding, "LARGE_PIXELS", 0)
        monkeypatch.setattr(sweep, "_MOST_WAITING", 50)

    return shrink


def assert_same(first, second):
    first, second = (each[np.lexsort([each.label, *each.xyxy.round(1).T])] for each in (first, second))
    assert len(first) == len(second) > 20 and (first.label == second.label).all()
    np.testing.assert_allclose(first.score, second.score, atol=1e-4)
    np.testing.assert_allclose(first.xyxy, second.xyxy, atol=0.01)
    np.testing.assert_allclose(first.parts, second.parts, atol=0.01)


@given(st.integers(0, 9999), st.floats(0.3, 2.2), st.sampled_from([0, 30]))
def test_a_window_of_a_resize_is_the_same_to_the_bit(seed, scale, angle):
    random = np.random.default_rng(seed)
    pixels = random_image(random, 70, 120)
    canvas = pyramid_window.Canvas(pixels, Frame(pixels.shape[1], pixels.shape[0], angle))
    first = (np.array(canvas.shape) * scale).astype(int)
    whole = resize(resize(canvas.frame.canvas(pixels), *first), *first // 2)
    top, left = corner = random.integers(0, first // 2 - 7)
    bottom, right = end = random.integers(corner + 8, first // 2 + 1)
    window = canvas.resized([first, first // 2], np.array([corner, end]))
    np.testing.assert_array_equal(window, whole[:, top:bottom, left:right])


@pytest.mark.parametrize(
    ("seed", "parts", "sizes"),
    [
        (0, True, (20, 200)),
        (1, True, (40, 90)),
        (2, False, (15, 400)),
        (3, True, (130, 300)),
        (5, True, (30, 1e6)),
    ],
)
def test_every_candidate_is_the_same_in_tiles(seed, parts, sizes, shrink_tiles):
    random = np.random.default_rng(seed)
    model = replace(random_model(random, parts)[0], size_ranges=(sizes, (sizes[0] * 1.5, sizes[1])))
    pixels = random_image(random, 20 * sizes[0] // 2 + 150, 20 * sizes[0] // 2 + 200)
    arguments = pixels, np.full(2, -np.inf), model.size_ranges, SERIAL
    whole = list(model.sweep(*arguments))
    shrink_tiles()
    tiled = list(model.sweep(*arguments))
    assert len(whole) == 1 and len(tiled) > 3
    for number, (_, frontier) in enumerate(tiled):
        assert all((later.xyxy[:, 1] >= frontier).all() for later, _ in tiled[number + 1 :])
    assert_same(whole[0][0], hb.Boxes.concatenate([found for found, _ in tiled]))


@pytest.mark.parametrize(
    ("name", "slots"), [("parts", (7, 16)), ("truncation", (7, 16)), ("rotations", (4, 3))]
)
def test_a_tiled_search_loses_and_doubles_nothing(name, slots, shrink_tiles):
    detector = saved(name)
    large = scenes(1, ("wedge", "tee"), seed=6, slots=slots).images[0]
    whole = detector.detect(large, all=True)
    shrink_tiles()
    assert_same(whole, detector.detect(large, all=True, threads=2))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *(("a.png", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "I;16")),
        *(("a.jpg", mode) for mode in ("RGB", "L", "CMYK")),
        *((f"a.{suffix}", "RGB") for suffix in ("bmp", "webp", "ppm", "jp2")),
        ("keyed.png", "RGB"),
        ("keyed.png", "P"),
    ],
)
def test_a_large_file_decodes_in_strips_to_the_same_pixels(name, mode, tmp_path, shrink_tiles):
    pixels = random_image(np.random.default_rng(0), 140, 200) // 64 * 64
    picture = Image.fromarray(np.dstack([pixels, pixels[..., 0]])).convert("RGBA" if "A" in mode else "RGB")
    picture = Image.fromarray(pixels[..., 0] * np.uint16(9)) if mode == "I;16" else picture.convert(mode)
    exif = Image.Exif()
    exif[274] = 6
    keyed = {"transparency": picture.getpixel((0, 0))} if name == "keyed.png" else {}
    picture.save(tmp_path / name, exif=exif, **keyed)
    expected = read_image(tmp_path / name)
    shrink_tiles()
    np.testing.assert_array_equal(read_image(tmp_path / name), expected)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:1500])
    with pytest.raises(hb.HingeboxError, match=name):
        read_image(tmp_path / name)
