from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from star_models import brute_force_score, random_image, random_model, scanned_levels

from hingebox.parallel import SERIAL

KINDS = [
    {"parts": True, "displacement": 4},
    {"parts": True, "displacement": 1},
    {"parts": True, "displacement": None},
    {"parts": False},
    {"parts": False, "counts_hidden": True, "occlusion": True},
]


def sampled_positions(random, model, scanned):
    """Some allowed positions, always with the first and the last, which hang out of the image."""
    allowed = np.argwhere(np.isfinite(scanned.scores))
    chosen = allowed[[0, -1, *random.integers(len(allowed), size=4)]] if len(allowed) else allowed
    positions = np.insert(chosen - (0, *model.scanner.margin), 1, scanned.level, axis=1)
    return positions, scanned.scores[tuple(chosen.T)]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@settings(max_examples=6)
@given(st.integers(0, 2**31))
def test_scores_equal_brute_force_and_w_dot_psi(kind, seed):
    random = np.random.default_rng(seed)
    model, templates, weights = random_model(random, **kind)
    variants = [variant for template in templates for variant in template.variants]
    checked = 0
    for scanned in scanned_levels(model, random_image(random)):
        positions, scores = sampled_positions(random, model, scanned)
        for position, score, placed in zip(
            positions, scores, model.scanner.place(scanned, positions), strict=True
        ):
            component = model.components[position[0]]
            assert score == pytest.approx(
                brute_force_score(model, component, scanned, *position[2:]), abs=1e-4
            )
            psi = templates[component.label].vector(
                variants[position[0]],
                scanned.cells,
                position[2:],
                scanned.level < 0,
                scanned.part_cells,
                placed,
            )
            assert score == pytest.approx(psi.dot(weights[component.label]), abs=1e-4)
            checked += 1
    assert checked


@settings(max_examples=5)
@given(st.integers(0, 2**31))
def test_search_returns_each_class_best_component_wherever_it_beats_the_floor(seed):
    random = np.random.default_rng(seed)
    model, _, _ = random_model(random)
    pixels = random_image(random, 80, 100)
    found = model.search(pixels, [-1.0, 0.5], model.size_ranges, SERIAL)
    for label, floor in enumerate([-1.0, 0.5]):
        own = model.scanner.labels == label
        best = np.concatenate(
            [each.scores[own].max(axis=0).ravel() for each in scanned_levels(model, pixels)]
        )
        np.testing.assert_array_equal(
            np.sort(found.score[found.label == model.classes[label]]), np.sort(best[best > floor])
        )


def test_a_mirrored_image_gets_the_mirrored_scores():
    random = np.random.default_rng(3)
    model, _, _ = random_model(random)
    # Noise in floats leaves no exactly vertical gradient, whose bin is not symmetric.
    pixels = random.uniform(0, 255, (96, 128, 3)).astype(np.float32)
    plain, mirrored = (
        [each.scores for each in scanned_levels(model, image) if each.level == 0]
        for image in (pixels, pixels[:, ::-1])
    )
    for k in range(0, len(model.components), 2):
        first, second = plain[0][k], mirrored[0][k + 1]
        first, second = (
            scores[np.ix_(*(np.isfinite(scores).any(axis) for axis in (1, 0)))] for scores in (first, second)
        )
        np.testing.assert_allclose(first, second[:, ::-1], atol=1e-3)


def test_a_limit_on_hits_keeps_each_class_best():
    random = np.random.default_rng(0)
    (model, _, _), pixels, most = random_model(random), random_image(random), np.array([3, 7])
    whole, limited = (
        each.search(pixels, [-np.inf] * 2, model.size_ranges, SERIAL)
        for each in (model, replace(model, most_hits=most))
    )
    for name, count in zip(model.classes, most, strict=True):
        scores = np.sort(whole.score[whole.label == name])
        assert len(scores) > count
        np.testing.assert_array_equal(np.sort(limited.score[limited.label == name]), scores[-count:])
