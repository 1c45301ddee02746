import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from star_models import random_image, random_model, responses

import hingebox as hb
from hingebox.boxes import iou
from hingebox.data.images import read_image
from hingebox.features.hog import Hog
from hingebox.features.pyramid import Pyramid
from hingebox.parallel import SERIAL
from hingebox.search.byte_filters import RUN, ByteFilters, respond
from hingebox.search.suppression import Suppression


@njit
def table(cells, filters, found):
    respond(cells, 0, 0, filters, 0, len(found), found.shape[1] // RUN, (found, 0), found.shape[1])


@given(st.integers(0, 2**31), st.booleans(), st.booleans())
def test_byte_responses_are_near_the_direct_sum_and_never_overflow(seed, colour, extreme):
    random, features = np.random.default_rng(seed), Hog(colour)
    weights = random.normal(size=(*random.integers(1, 20, 2), features.channels))
    cells = random.random((24, 24, features.channels), np.float32)
    if extreme:
        weights, cells = abs(weights), np.ones_like(cells)
    cells *= features.ceilings
    filters, found = (
        ByteFilters([weights], features.outside, features.ceilings),
        np.empty((28, 32), np.float32),
    )
    table(filters.quantise(cells, np.array([2, 2]), 48, 54), filters.arrays, found)
    expected = responses(cells, weights, features.outside, (2, 2))
    np.testing.assert_allclose(found[:, :28], expected, atol=0.1 * np.linalg.norm(weights))


def hits(model, pixels, floor):
    floors = np.full(len(model.classes), floor)
    found = model._hits(Pyramid(pixels, model.spec), model.levels(model.size_ranges), floors, SERIAL)
    return {tuple(position): (score, placed) for position, score, placed in zip(*found, strict=True)}


@pytest.mark.parametrize("displacement", [0, 1, 4, 7])
@settings(max_examples=3)
@given(seed=st.integers(0, 2**31))
def test_a_cascade_that_prunes_nothing_gives_the_exact_scores_and_parts(displacement, seed):
    random = np.random.default_rng(seed)
    model, _, _ = random_model(random, displacement=displacement)
    # Room for every move, which the exact search cuts short at the edge of its margin.
    model = replace(
        model, components=tuple(replace(c, part_overhang=c.part_overhang + 8) for c in model.components)
    )
    model = replace(model, pruning=np.full(model.scanner.has_part.shape, -1e30, np.float32))
    pixels = random_image(random, 70, 110)
    exact, fast = hits(model, pixels, -1e3), hits(model.quicker(True, None), pixels, -1e3)
    shared = exact.keys() & fast.keys()
    assert len(shared) > 0.9 * max(len(fast), 0.7 * len(exact))
    np.testing.assert_allclose([fast[key][0] for key in shared], [exact[key][0] for key in shared], atol=0.25)
    same = [(fast[key][1] == exact[key][1]).all(axis=1)[model.scanner.has_part[key[0]]] for key in shared]
    assert np.concatenate(same).mean() > 0.9


def random_detector(**kind):
    random = np.random.default_rng(5)
    model, _, _ = random_model(random, classes=1, **kind)
    rule = Suppression(np.full((1, 1), 0.5), np.ones((1, 1)))
    return hb.Detector(model, {"a": -1.0}, {"a": -1.0}, rule), random_image(random, 120, 150)


def test_learned_thresholds_survive_saving_and_pickling(tmp_path):
    plain, pixels = random_detector()
    learned = plain.learn_cascade([pixels, pixels[:5]])
    assert not np.array_equal(learned.model.pruning, plain.model._pruning)
    found = learned.detect(pixels, fast=True)
    learned.save(tmp_path / "model.safetensors")
    for copy in (hb.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(learned))):
        np.testing.assert_array_equal(copy.model.pruning, learned.model.pruning)
        np.testing.assert_array_equal(copy.detect(pixels, fast=True, threads=2).score, found.score)
        np.testing.assert_array_equal(copy.detect(pixels).score, plain.detect(pixels).score)
    assert len(found) and not len(learned.detect(pixels[:9, :20], 1e3, fast=True))


@pytest.mark.parametrize("kind", [{"parts": False}, {"displacement": None}], ids=str)
def test_a_model_without_a_cascade_searches_exactly(kind):
    detector, pixels = random_detector(**kind)
    detector.warm_up(fast=True)
    assert detector.learn_cascade([pixels]) is detector
    np.testing.assert_array_equal(detector.detect(pixels, fast=True).score, detector.detect(pixels).score)


def test_a_coarser_pyramid_has_the_scores_of_every_second_level():
    detector, pixels = random_detector()
    model = replace(detector.model, fine_below=1)
    fine, coarse = hits(model, pixels, 0), hits(model.quicker(False, 1), pixels, 0)
    shared = [key for key in coarse if (key[0], 2 * key[1], *key[2:]) in fine]
    assert len(shared) > len(coarse) / 2
    for key in shared:
        assert coarse[key][0] == pytest.approx(fine[key[0], 2 * key[1], *key[2:]][0], abs=1e-4)
    for wrong in (0, 33, 2.5, [2]):
        with pytest.raises(hb.HingeboxError, match="levels an octave"):
            detector.detect(pixels, levels_per_octave=wrong)


@pytest.mark.parametrize(("image", "name"), [("000034", "car"), ("000061", "person"), ("000084", "bicycle")])
def test_an_imported_model_keeps_its_detections_and_skips_most_windows(shared_data, image, name):
    detector = hb.load(shared_data / f"release5/VOC2007/{name}_final.mat")
    path = shared_data / f"release5/golden/{image}.png"
    exact, fast = detector.detect(path, -0.7), detector.detect(path, -0.8, fast=True)
    matches = (iou(exact.xyxy, fast.xyxy) > 0.7) & (abs(exact.score[:, None] - fast.score) < 0.05)
    assert len(exact) and matches.any(axis=1).all()
    pixels = read_image(path)
    lasting = hits(detector.model.quicker(True, None), pixels, -1e3)
    assert len(lasting) < 0.05 * pixels.shape[0] * pixels.shape[1] / 64 * 7
