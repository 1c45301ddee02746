import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hingebox as hb
from hingebox.evaluation.label_share import labelled_share
from hingebox.evaluation.matching import Matches
from hingebox.training.folds import held_out_folds
from hingebox.training.overlap_rule import choose_suppression
from hingebox.training.thresholds import choose_threshold
from hingebox.training.validation import Validation


@given(st.integers(0, 2**31), st.integers(1, 60), st.integers(1, 4))
def test_folds_keep_groups_whole_and_every_class_in_training(seed, images, classes):
    random = np.random.default_rng(seed)
    groups, counts = random.integers(0, images, images), random.poisson(0.5, (images, classes))
    counts[random.integers(images, size=classes), range(classes)] += 1
    masks = held_out_folds(groups, counts, seed)
    for mask in masks:
        assert not set(groups[mask]) & set(groups[~mask])
        assert counts[~mask].any(axis=0).all() and counts[mask].any()
    assert np.sum(masks, axis=0).max(initial=0) <= 1


@pytest.mark.parametrize(("images", "folds"), [(1, 0), (2, 2), (10, 4), (200, 1)])
def test_few_images_are_cross_validated(images, folds):
    assert len(held_out_folds(np.arange(images), np.ones((images, 1), int), 0)) == folds


def ranked(scores, outcomes, objects):
    order = np.argsort(-scores)
    return Matches(scores[order], outcomes[order].astype(int), np.arange(len(order)) % 5, order, objects)


def test_the_threshold_falls_midway_in_a_gap():
    scores = np.array([0.8, 0.7, 0.6, -0.6, -0.7, -0.9])
    assert choose_threshold(ranked(scores, scores > 0, 3)) == pytest.approx(0, abs=0.05)


def test_the_threshold_keeps_clear_of_a_flood_of_background():
    random = np.random.default_rng(0)
    scores = np.concatenate([random.uniform(-1, 0, 2000), random.normal(-1.05, 0.03, 30000)])
    assert -0.85 < choose_threshold(ranked(scores, np.arange(32000) < 2000, 2000)) < -0.7


@pytest.mark.parametrize(("images", "chosen"), [(2, 1), (200, 2)])
def test_a_narrow_win_counts_only_on_many_images(images, chosen):
    corners = 10 * np.arange(1000 // images)[:, None] + np.array([0, 0, 8, 8])
    truth, held = hb.Boxes(corners, "cell"), Validation(["cell"], [])
    held._truth, held._sizes = [truth] * images, [[6000, 6000]] * images
    held._settings = [{"cell": {"C": C}} for C in (1, 2)]
    # The first setting misses one object in fifty.
    found, seen = truth.replace(score=np.ones(len(truth))), np.arange(1000).reshape(images, -1) % 50 > 0
    held._found = [[[found[own]], [found]] for own in seen]
    assert held.choose()["cell"].setting == {"C": chosen}


def test_flat_precision_means_partial_labels_and_falling_precision_does_not():
    random = np.random.default_rng(0)
    scores = np.concatenate([random.normal(0.5, 0.2, 1000), random.normal(-0.8, 0.1, 1000)])
    labelled = (np.arange(2000) < 1000) & (random.random(2000) < 0.4)
    partial = ranked(scores, labelled, labelled.sum())
    assert labelled_share(partial) == pytest.approx(0.4, abs=0.06)
    assert labelled_share(partial, stated=False) == 1
    assert (scores > choose_threshold(partial, labelled_share(partial))).sum() == pytest.approx(1000, rel=0.1)
    scores = np.concatenate([random.normal(0, 0.3, 300), random.normal(-0.55, 0.3, 3000)])
    assert labelled_share(ranked(scores, np.arange(3300) < 300, 300)) == 1


def test_suppression_follows_the_labels():
    boxes = [[0, 0, 10, 10], [4, 0, 14, 10], [50, 0, 60, 10], [50, 1, 60, 10]]
    rule = choose_suppression(
        [hb.Boxes(boxes, ["cell", "cell", "rider", "horse"])], ["cell", "horse", "rider"], None, 0
    )
    kept = rule.keep(np.array([*boxes, [0, 1, 10, 10], [50, 3, 60, 13]], float), np.array([0, 0, 2, 1, 1, 2]))
    # Touching cells and a rider on a horse stay; a horse on a cell and a second rider go.
    assert kept.tolist() == [True, True, True, True, False, False]
