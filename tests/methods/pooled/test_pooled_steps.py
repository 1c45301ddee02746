"""Each step of the pooled method against a plainer statement of it."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from hingebox.methods.pooled import view_store
from hingebox.methods.pooled.algebra import NUMPY
from hingebox.methods.pooled.examples import Rows
from hingebox.methods.pooled.fitting import _OWN_RIDGE, _SHARED_RIDGE, fit_sides
from hingebox.methods.pooled.pairs import paired_views
from hingebox.methods.pooled.scale import octaves
from hingebox.methods.pooled.sheet import CHANNELS, DETAIL, DETAIL_CHANNELS, MAPS, Sheet
from hingebox.methods.pooled.views import View
from hingebox.methods.pooled.windows import WINDOW_FEATURES, best_windows, window_features


def random_sheet(rows, columns, random):
    shapes = (
        (rows, columns, CHANNELS),
        (rows * DETAIL, columns * DETAIL, DETAIL_CHANNELS),
        (CHANNELS + 1, 3, MAPS),
    )
    return Sheet(NUMPY, *(random.normal(0, 0.2, shape).astype(np.float32) for shape in shapes))


@given(st.integers(2, 9), st.integers(2, 9), st.integers(1, 19), st.integers(0, 1))
def test_a_lattice_interpolates(rows, columns, channels, axis):
    random = np.random.default_rng(0)
    grids, which = random.normal(size=(2, rows, columns, channels)), np.array([1, 0, 1])
    across, along = random.uniform(-2, 11, (3, 4)), random.uniform(-2, 11, (3, 5))
    samples = NUMPY.lattice(grids, which, across, along, axis)
    for box in range(3):
        places = np.meshgrid(across[box], along[box])[:: 1 if axis else -1]
        expected = map_coordinates(grids[which[box], ..., -1], places, order=1, mode="nearest")
        np.testing.assert_allclose(samples[:, box, :, -1], expected, atol=1e-5)


def test_bins_sum_the_cells_that_they_cover():
    sheet = random_sheet(6, 7, np.random.default_rng(0))
    sums = sheet.bins(sheet.integral, np.array([[-1, 2.5, 9]]), np.array([[1, 4]]), 0)[0, 0]
    fine = sheet.cells[1:4].sum(axis=0).repeat(2, axis=0) / 2
    np.testing.assert_allclose(sums, [fine[:5].sum(axis=0), fine[5:].sum(axis=0)], atol=1e-5)


@given(st.integers(2, 14), st.integers(2, 14))
def test_a_windows_score_is_the_weights_times_its_features(rows, columns):
    random = np.random.default_rng(rows)
    sheet, weights = (
        random_sheet(rows, columns, random),
        random.normal(0, 0.1, WINDOW_FEATURES).astype(np.float32),
    )
    shapes, sizes = np.float32([[1, 0, 0.3, 0.3], [1.5, 0.5, 0.2, 0.4]]), np.float32([[1, 6], [2, 9]])
    xyxy, labels, scores = best_windows(sheet, weights, shapes, sizes)
    assert len(xyxy) and (xyxy >= 0).all() and (xyxy[:, 2:] <= np.add((columns, rows), 1e-5)).all()
    np.testing.assert_allclose(window_features(sheet, xyxy, labels, shapes) @ weights, scores, atol=1e-4)


def test_shared_and_own_side_weights_are_the_joint_ridge_solution():
    random = np.random.default_rng(0)
    features, targets = random.normal(size=(50, 1, 4, 6)), random.normal(size=(50, 1, 4))
    images = np.arange(50) % 5
    ours = fit_sides(Rows(features, targets, images), [0, 1, 2, 3], objects=1).reshape(4, 6)
    design = np.vstack([np.kron([1, *np.eye(4)[side]], features[images < 4, 0, side]) for side in range(4)])
    ridge = np.diag(np.repeat([_SHARED_RIDGE, *[_OWN_RIDGE] * 4], 6))
    joint = np.linalg.solve(design.T @ design / 40 + ridge, design.T @ targets[images < 4, 0].T.ravel() / 40)
    np.testing.assert_allclose(ours, joint[:6] + joint[6:].reshape(4, 6), atol=1e-5)


def test_other_sizes_add_or_move_octaves():
    extents, usual = np.array([[20.0, 100.0]]), [(25.0, 90.0)]
    assert octaves(extents, usual, usual) == range(1)
    assert octaves(extents, [(5, 90)], usual) == range(-2, 1)
    assert octaves(extents, [(25, 400)], usual) == range(3)
    assert octaves(extents, [(200, 400)], usual) == range(2, 3)
    assert octaves(extents, [(25, 40)], usual) == octaves(extents, [(60, 90)], usual) == range(1)


def test_views_beyond_the_memory_come_back_from_disk(monkeypatch):
    monkeypatch.setattr(view_store, "_BUNDLE_BYTES", 0)
    store, arrays = (
        view_store.ViewStore(1000),
        np.random.default_rng(0).normal(size=(4, 2, 150)).astype(np.float16),
    )
    for cells, detail in arrays:
        store.add(View(0, cells, detail, *[np.empty(0)] * 3, b""))
    np.testing.assert_array_equal([(view.cells, view.detail) for view in store.views()], arrays)
    assert [np.shares_memory(view.cells, arrays) for view in store.views()] == [True, False, False, False]


@given(st.integers(0, 1000))
def test_a_pairs_boxes_touch_and_lie_on_their_objects(seed):
    views = []
    for image, (x0, y0, x1, y1) in enumerate([(2, 1, 6, 5), (0, 3, 5, 9), (4, 0, 12, 4)]):
        cells = np.zeros((9, 12, 1))
        cells[y0:y1, x0:x1] = image + 1
        fine, box = np.kron(cells, np.ones((DETAIL, DETAIL, 1))), np.float32([[x0, y0, x1, y1]])
        views.append(View(image, cells, fine, box, np.zeros(1, int), np.zeros(1, bool), b""))
    pairs = paired_views(views, 1, seed)
    assert pairs
    for pair in pairs:
        painted, (first, second) = np.zeros_like(pair.cells), pair.xyxy.astype(int)
        for x0, y0, x1, y1 in (first, second):
            painted[y0:y1, x0:x1] = pair.image + 1
        assert (first[2:] == second[:2]).any() and (painted == pair.cells).all()
        assert (pair.detail[::DETAIL, ::DETAIL] == pair.cells).all()
