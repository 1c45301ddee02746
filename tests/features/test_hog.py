"""Resizing, HOG and the pyramid against voc-release5's outputs and Pillow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hingebox.data.images import read_image
from hingebox.features.hog import Hog
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.features.resize import resize
from hingebox.features.rotation import Frame

RELEASE5 = Hog(origin=1)
sides = st.integers(16, 70)


@pytest.fixture
def golden(shared_data):
    return shared_data / "release5/golden"


@pytest.mark.parametrize("name", ["odd", "grey"])
def test_features_of_given_pixels(golden, name):
    pixels, expected = read_image(golden / f"crop_{name}.png"), np.load(golden / "features.npz")
    coarse, fine = RELEASE5.grids(resize(pixels, *pixels.shape[:2]), [8, 4])
    np.testing.assert_allclose(coarse, expected[f"{name}_sbin8"], atol=1e-6)
    np.testing.assert_allclose(fine, expected[f"{name}_sbin4"], atol=1e-6)
    np.testing.assert_array_equal(RELEASE5.mirrored(expected["odd_sbin8"]), expected["odd_flipfeat8"])


@pytest.mark.parametrize("name", ["odd_087", "odd_050"])
def test_area_resize(golden, name):
    expected = np.load(golden / "resize.npz")[name]
    found = resize(read_image(golden / "crop_odd.png"), *expected.shape[:2])
    np.testing.assert_allclose(found.transpose(1, 2, 0), expected, atol=1e-4)


@pytest.mark.parametrize(("prefix", "first"), [("", -10), ("inria_", -20)])
def test_pyramid_shapes(golden, prefix, first):
    expected = np.load(golden / "pyramid.npz")
    pyramid = Pyramid(read_image(golden / "000084.png"), PyramidSpec(RELEASE5, 10, 2, 5))
    shapes = {
        level: cells.shape[:2]
        for chain in pyramid.chains(range(first, 999))
        for level, cells in pyramid.grids(chain)
    }
    padding = 2 * (np.array([expected[f"{prefix}pady"], expected[f"{prefix}padx"]]).ravel() + 1)
    np.testing.assert_array_equal(
        [shapes[level] for level in sorted(shapes)], expected[f"{prefix}shapes"][:, :2] - padding
    )


@given(sides, sides, st.floats(1, 3))
def test_enlarging_equals_pillows_bilinear(height, width, factor):
    pixels = np.random.default_rng(height).uniform(0, 255, (height, width, 3)).astype(np.float32)
    size = int(width * factor), int(height * factor)
    expected = Image.fromarray(pixels[..., 1]).resize(size, Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resize(pixels, *size[::-1])[1], expected, atol=1e-2)


@given(sides, sides, st.sampled_from([2, 4, 8]))
def test_keeping_the_border_and_adding_colour_leave_the_inner_cells_alone(height, width, cell):
    picture = np.random.default_rng(width).uniform(0, 255, (3, height + 8, width + 8)).astype(np.float32)
    whole, inner = (features.grids(picture, [cell])[0] for features in (Hog(colour=True), RELEASE5))
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(whole[1:-1, 1:-1, :32], inner, atol=1e-6)


def test_colour_channels_tell_hues_apart():
    def channels(rgb):
        return Hog(colour=True).grids(resize(np.full((24, 24, 3), rgb, np.uint8), 24, 24), [8])[0][1, 1, 32:]

    assert [
        channels(rgb)[:5].argmax() for rgb in ((200, 0, 100), (0, 200, 100), (0, 0, 200), (200, 200, 0), 128)
    ] == [0, 1, 2, 3, 4]


@given(sides, sides, st.integers(-12, 6), st.integers(0, 2))
def test_each_level_has_cells_of_its_stated_size(height, width, first, halvings):
    spec = PyramidSpec(Hog(), 4)
    pyramid = Pyramid(np.zeros((2 * height, 2 * width, 3), np.uint8), spec, halvings)
    levels = dict(each for chain in pyramid.chains(range(first, 99)) for each in pyramid.grids(chain))
    assert sorted(levels)[:-1] == list(range(first, max(levels, default=first)))
    assert max(levels, default=first - 1) >= pyramid.last_level - 1
    for level, cells in levels.items():
        np.testing.assert_allclose(
            cells.shape[:2], np.array([height, width]) * 2 / spec.cell_size(level), atol=0.8
        )


def test_a_frame_stands_turned_objects_upright():
    upright = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    turned = np.rot90(upright)  # anticlockwise
    frame = Frame(20, 30, 90)
    np.testing.assert_allclose(frame.canvas(turned), upright, atol=1e-3)
    np.testing.assert_allclose(
        frame.image_boxes(np.array([[0.0, 0, 10, 4]]), 0.5), [[0, 20, 4, 30]], atol=1e-9
    )
