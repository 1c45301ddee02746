from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from saved_models import SCENE, calibrated, saved
from scenes import scenes
from scipy.special import expit

import hingebox as hb
from hingebox.detector.calibration import Calibration
from hingebox.detector.context import LAYOUT_TERMS, Context
from hingebox.evaluation.matching import Matches
from hingebox.evaluation.precision import counts_at
from hingebox.training.confidence import fit_calibration
from hingebox.training.thresholds import Goal, threshold_for


def drawn(random, count, chance):
    scores = -np.sort(-random.uniform(-1.1, 1.5, count))
    right = (random.random(count) < chance(scores)).astype(np.int8)
    return Matches(scores, right, np.zeros(count, int), np.arange(count), int(right.sum()) + 2)


def test_the_fit_finds_each_classs_curve_and_lends_to_rare_ones():
    random = np.random.default_rng(0)
    chances = {"clean": lambda s: expit(5 * s), "half labelled": lambda s: 0.5 * expit(8 * (s + 0.3))}
    matches = {name: drawn(random, 4000, chance) for name, chance in chances.items()}
    fitted = fit_calibration(
        matches | {"rare": drawn(random, 3, chances["clean"])}, [*chances, "rare", "unseen"]
    )
    scores = np.linspace(-1, 1.4, 30)
    curves = [fitted.confidence(scores, np.full(30, label)) for label in range(4)]
    for curve, chance in zip(curves, chances.values(), strict=False):
        assert abs(curve - chance(scores)).mean() < 0.02
    for curve in curves[2:]:
        assert curve[0] < 0.05 and 0.6 < curve[-1] < 0.99 and (np.diff(curve) > 0).all()


def test_few_objects_give_no_certainty_and_fewer_no_confidence():
    def separated(right):
        scores = np.append(np.full(right, 0.5), np.full(20, -1.0))
        return {"a": Matches(scores, (scores > 0).astype(np.int8), *np.zeros((2, len(scores)), int), right)}

    assert 0.8 < fit_calibration(separated(8), ["a"]).confidence(np.array([0.5]), np.array([0]))[0] < 0.95
    assert fit_calibration(separated(2), ["a"]) is None and fit_calibration({}, ["a"]) is None


@given(st.integers(0, 999), st.floats(0.05, 1), st.sampled_from(["precision", "recall"]))
def test_a_goal_is_met_at_the_least_cost_of_any_threshold(seed, rate, measure):
    matches = drawn(np.random.default_rng(seed), 40, lambda s: expit(3 * s))

    def rates(threshold):
        true, false = counts_at(matches, threshold)
        return {"precision": true / max(true + false, 1), "recall": true / matches.objects}

    threshold, reached = threshold_for(Goal(**{measure: rate}), matches)
    every = [rates(score - 1e-9) for score in matches.score]
    needed = min(rate, max(each[measure] for each in every))
    assert rates(threshold)[measure] == pytest.approx(reached) and reached >= needed
    if measure == "precision":
        assert rates(threshold)["recall"] == max(each["recall"] for each in every if each[measure] >= needed)
    else:
        fewest = min(
            counts_at(matches, score - 1e-9)[1]
            for score, each in zip(matches.score, every, strict=True)
            if each[measure] >= needed
        )
        assert counts_at(matches, threshold)[1] == fewest


def test_training_calibrates_and_says_when_a_goal_rests_on_little():
    with pytest.warns(hb.HingeboxWarning, match="cannot promise recall 0.95"):
        detector = hb.train(scenes(4), method="rigid", recall=0.95, C=0.03, colour=False)
    assert detector.training["classes"]["wedge"]["recall"] == 1
    found = detector.detect(scenes(1, seed=3).images[0], min_confidence=0.5)
    assert len(found) == 2
    for wrong in ({"precision": 95}, {"precision": 0.9, "recall": 0.9}, {"recall": 0.9, "val": False}):
        with pytest.raises(hb.HingeboxError, match=r"precision|recall"):
            hb.train(scenes(1), **wrong)


@pytest.mark.parametrize("context", [False, True])
def test_a_least_confidence_only_cuts_the_list(context, tmp_path):
    weights = np.random.default_rng(0).normal(0, 0.1, (2, 2 + LAYOUT_TERMS))
    replace(calibrated(), context=Context(weights) if context else None).save(tmp_path / "model")
    detector = hb.load(tmp_path / "model")
    everything = detector.detect(SCENE, all=True)
    assert len(everything) == len(saved().detect(SCENE, all=True))
    assert context != np.allclose(everything.score, saved().detect(SCENE, all=True).score)
    first = everything[everything.label == detector.classes[0]]
    np.testing.assert_allclose(first.confidence, np.interp(first.score, [-1, 0, 1], [0, 0.6, 1]))
    for least in (0, 0.1, 0.15, everything.confidence[1], 1):
        kept = detector.detect(SCENE, min_confidence=least)
        np.testing.assert_array_equal(kept.xyxy, everything.xyxy[everything.confidence >= least])
    thresholds = np.array([detector.thresholds[name] for name in everything.label])
    np.testing.assert_array_equal(detector.detect(SCENE).xyxy, everything.xyxy[everything.score > thresholds])


def test_what_cannot_give_a_confidence_is_refused(tmp_path):
    with pytest.raises(hb.HingeboxError, match="no confidences"):
        saved().detect(SCENE, min_confidence=0.5)
    replace(saved(), calibration=Calibration(np.array([0.0, 1]), np.array([[0.9, 0.1]] * 2))).save(
        tmp_path / "model"
    )
    with pytest.raises(hb.HingeboxError, match="not a rising probability"):
        hb.load(tmp_path / "model")
