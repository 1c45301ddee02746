import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import resnet_weights, save_tiny_network
from safetensors.numpy import save_file

from hingebox.features.network import cells
from hingebox.features.network.backbone import Backbone
from hingebox.features.network.tiles import cuts


def random_cells(backbone):
    inputs = sum(layer.channels for layer in backbone.layers)
    projection = np.random.default_rng(0).standard_normal((inputs, 8), np.float32)
    return cells.NetworkCells(backbone, projection, np.zeros(8, np.float32))


@given(st.integers(1, 500), st.integers(1, 6), st.integers(0, 40))
def test_cores_cover_an_axis_once_and_keep_their_margins(length, half_margin, spare):
    margin = 2 * half_margin
    pieces = cuts(length, 4 * margin + spare, margin, 2)
    assert [cell for piece in pieces for cell in piece.core] == list(range(length))
    for whole, core in pieces:
        assert len(whole) <= 4 * margin + spare + 2 and whole.start % 2 == 0
        assert whole.start == max(core.start - margin, 0) and whole.stop == min(core.stop + margin, length)


def test_tiles_give_the_whole_pictures_cells(tmp_path, monkeypatch):
    save_file(resnet_weights(), tmp_path / "model.safetensors")
    features = random_cells(Backbone.open(tmp_path))
    picture = np.random.default_rng(0).uniform(0, 255, (3, 16 * 5, 16 * 101)).astype(np.float32)
    monkeypatch.setattr(cells, "_TILE_PIXELS", (10**6,) * 2)
    whole = features.grid(picture)
    monkeypatch.setattr(cells, "_TILE_PIXELS", (0, 0))
    assert len(cells.tiles(features.backbone, picture)[0]) > 2
    np.testing.assert_allclose(features.grid(picture), whole, atol=2e-3)


def test_a_cell_is_centred_on_its_own_pixels(tmp_path):
    features = random_cells(Backbone.open(save_tiny_network(tmp_path / "tiny.onnx")))
    flat = np.full((3, 64, 96), 100, np.float32)
    effects = []
    for x in range(96):
        picture = flat.copy()
        picture[:, :, x] = 200
        effects.append(abs(features.grid(picture) - features.grid(flat))[4, 5].max() > 1e-5)
    assert np.flatnonzero(effects).mean() == pytest.approx(5.5 * 8, abs=0.6)


def test_the_projection_keeps_the_strongest_components_first(tmp_path):
    backbone, random = Backbone.open(save_tiny_network(tmp_path / "tiny.onnx")), np.random.default_rng(0)
    samples = (random.normal(1, np.linspace(0.1, 1, 72), (4000, 72))).astype(np.float32)
    features = cells.learn_projection(backbone, [samples], 80)
    projected = samples @ features.projection - features.centre
    covariance = projected.T @ projected / len(samples)
    np.testing.assert_allclose(covariance, np.diag(np.sort(covariance.diagonal())[::-1]), atol=1e-4)
    assert covariance.trace() == pytest.approx(1, abs=0.01) and not projected[:, 72:].any()
