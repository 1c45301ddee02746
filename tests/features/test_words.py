import numpy as np
import pytest
from scipy import ndimage

from hingebox.features import descriptors
from hingebox.features.codebook import Codebook, learn_codebook
from hingebox.features.descriptors import SCALES, STEP, describe, descriptor_length, grid_shape
from hingebox.features.words import NO_WORD, Describer, WordFeatures, merge_cells


def texture(height, width, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(height, width, 3)), (2, 2, 0))
    return np.clip(128 + 400 * noise, 0, 255).astype(np.uint8)


def descriptor_grid(pixels, style, colour=False):
    grid = np.full((*grid_shape(pixels), len(SCALES), descriptor_length(style, colour)), np.nan)
    for places, values in describe(pixels, style, colour):
        grid.reshape(-1, grid.shape[-1])[places] = values
    return grid


def slow_descriptor(pixels, row, column, scale, style):
    """From sums of pixels, one wavelet at a time."""
    grey = np.pad(pixels @ [0.299, 0.587, 0.114], 40, mode="edge")
    blocks = np.zeros((4 * scale + 2, 4 * scale + 2, 4 if style == "surf" else 8))
    top, left = (40 + STEP * (index - 2 * scale - 1) + STEP // 2 for index in (row, column))
    for down, across in np.ndindex(2 * len(blocks), 2 * len(blocks)):
        y, x = top + 2 * down + 1, left + 2 * across + 1
        patch = grey[y - scale : y + scale, x - scale : x + scale]
        dx, dy = patch[:, scale:].sum() - patch[:, :scale].sum(), patch[scale:].sum() - patch[:scale].sum()
        away = np.abs((np.arctan2(dy, dx) * 4 / np.pi - np.arange(8) + 4) % 8 - 4)
        sift = np.hypot(dx, dy) * np.maximum(1 - away, 0)
        blocks[down // 2, across // 2] += [dx, dy, abs(dx), abs(dy)] if style == "surf" else sift
    pooling = np.zeros((4, len(blocks)))
    for index in range(4):
        gaussian = np.exp(-((index - 1.5) ** 2) / 8)
        pooling[index, index * scale :][: scale + 2] = gaussian * np.array([0.25, *[1] * scale, 0.25])
    vector = np.einsum("ay,bx,yxc->abc", pooling, pooling, blocks).ravel()
    if style == "sift":
        vector = np.minimum(vector / np.linalg.norm(vector), 0.2)
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(("style", "tolerance"), [("surf", 1e-5), ("sift", 3e-3)])
def test_descriptors_match_sums_of_pixels(style, tolerance):
    pixels = texture(45, 58)
    grid = descriptor_grid(pixels, style)
    for row, column in [(0, 0), (5, 7), (11, 14), (11, 0)]:
        for index, scale in enumerate(SCALES):
            expected = slow_descriptor(pixels, row, column, scale, style)
            np.testing.assert_allclose(grid[row, column, index], expected, atol=tolerance)


def test_bands_do_not_show(monkeypatch):
    pixels = texture(70, 30)
    whole = descriptor_grid(pixels, "sift", True)
    monkeypatch.setattr(descriptors, "_BAND_CELLS", 5)
    np.testing.assert_allclose(descriptor_grid(pixels, "sift", True), whole, atol=1e-5)


def test_colour_is_the_mean_of_opponent_channels():
    pixels = (texture(60, 60)[..., :1] // 2 + np.array([100, 50, 0])).astype(np.uint8)
    colours = descriptor_grid(pixels, "surf", True)[..., 64:].reshape(-1, 2)
    np.testing.assert_allclose(colours, np.broadcast_to([0.5, 0.75], colours.shape), atol=1e-5)


@pytest.mark.parametrize("branches", [2, 8, 11])
def test_quantising_goes_to_the_nearest_child(branches):
    random = np.random.default_rng(0)
    centres = random.normal(size=(1 + branches + branches**2, branches, 12)).astype(np.float32)
    points, codebook = random.normal(size=(100, 12)).astype(np.float32), Codebook(centres)
    for point, word in zip(points, codebook.quantise(points), strict=True):
        path = 0
        for first in (0, 1, 1 + branches):
            path = path * branches + np.linalg.norm(centres[first + path] - point, axis=1).argmin()
        assert word == path
    assert [len(set(level)) for level in codebook.paths().T] == [branches**3, branches**2, branches, 1]
    assert len(np.unique(codebook.paths())) == len(centres) + codebook.words


def test_a_codebook_finds_nested_clusters():
    corners = np.array([[100 * a, 10 * b, c, 0] for a, b, c in np.ndindex(2, 2, 2)], np.float32)
    points = np.repeat(corners, 20, axis=0) + np.random.default_rng(0).normal(0, 0.02, (160, 4)).astype(
        np.float32
    )
    words = learn_codebook(points, 8, seed=0).quantise(points).reshape(8, 20)
    assert (words == words[:, :1]).all()
    assert sorted(words[:, 0]) == list(range(8))


def test_a_codebook_from_fewer_descriptors_than_words():
    points = np.eye(4, dtype=np.float32)[[0, 0, 0, 0, 1, 2]]
    assert len(set(learn_codebook(points, 27, seed=0).quantise(points))) == 3


@pytest.mark.parametrize("zoom", [1, 0.3, 2])
def test_flat_places_have_no_words(zoom):
    features = WordFeatures(Describer("surf", False, zoom), Codebook(np.zeros((7, 2, 64), np.float32)))
    for size in [(1, 1), (3, 90), (64, 64)]:
        assert (features.words(np.full((*size, 3), 200, np.uint8)) == NO_WORD).all()
    assert (features.words(texture(40, 40).astype(np.float32)) >= 0).all()


def test_merged_cells_hold_the_same_words():
    words = np.random.default_rng(0).integers(-1, 9, (7, 8, 3))
    merged = merge_cells(words, 3)
    assert merged.shape == (3, 3, 27)
    cell = merged[1, 2]
    assert sorted(cell[cell >= 0]) == sorted(word for word in words[3:6, 6:].ravel() if word >= 0)
