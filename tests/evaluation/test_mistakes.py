import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mistaken import CAT, DOG, evaluation

import hingebox as hb
from hingebox.evaluation.matching import match
from hingebox.evaluation.mistakes import find_mistakes


def mistakes_of(result):
    return find_mistakes(
        result, {name: match(result.detections, result.data.boxes, name) for name in result.classes}
    )


def test_each_mistake_gets_its_cause():
    mistakes = mistakes_of(evaluation())
    assert [(each.cause, each.detection, each.object) for each in mistakes.false_alarms[CAT]] == [
        ("likely unlabelled", 0, None),
        ("duplicate", 3, 0),
        ("badly placed", 4, 2),
        ("wrong class", 5, 3),
        ("background", 7, None),
    ]
    assert [(each.cause, each.object) for name in (CAT, DOG) for each in mistakes.misses[name]] == [
        ("badly placed", 2),
        ("below threshold", 4),
        ("not found", 5),
        ("wrong class", 3),
    ]
    assert (mistakes.false_alarms[DOG], mistakes.confusions) == ([], {(DOG, CAT): 1})


def random_boxes(random, count, **columns):
    corners = random.integers(0, 6, (count, 2)) * 4
    return hb.Boxes(np.hstack([corners, corners + 20]), random.choice(["a", "b"], count), **columns)


@given(st.integers(0, 9999))
def test_the_causes_add_up_to_the_figures(seed):
    random = np.random.default_rng(seed)
    truth = []
    for count in random.integers(0, 8, 4):
        kind = random.choice(3, count, p=[0.7, 0.15, 0.15])
        truth.append(random_boxes(random, count, extras={"difficult": kind > 0, "crowd": kind == 2}))
    found = [
        random_boxes(random, count, score=random.normal(size=count)) for count in random.integers(0, 12, 4)
    ]
    result = hb.evaluate(found, hb.Dataset([np.zeros((40, 40))] * 4, truth, "ab"), threshold=-0.3)
    mistakes = mistakes_of(result)
    for name, figures in result.classes.items():
        assert len(mistakes.false_alarms[name]) == figures.false_positives
        assert len(mistakes.misses[name]) == figures.objects - figures.true_positives


def test_counts_and_calibration_error():
    result = evaluation()
    assert [(each.count_error, each.count_bias) for each in result.classes.values()] == [(2, 2), (1, -1)]
    # Only the top tenth holds two detections, one of them right.
    assert result.calibration_error == pytest.approx((abs(0.95 + 0.9 - 1) + 0.2 + 0.7 + 0.6 + 0.5 + 0.4) / 7)
    surest = evaluation(min_confidence=0.8)
    assert (surest.true_positives, surest.false_positives) == (2, 1)


def test_a_comparison_tells_a_real_gap_from_chance():
    def finding(images, count):
        data = hb.Dataset([np.zeros((9, 9))] * count, [hb.Boxes([0, 0, 9, 9])] * count)
        return hb.evaluate([hb.Boxes([0, 0, 9, 9], score=1)[: int(n < images)] for n in range(count)], data)

    # AP is here the share of images with a detection, so the gap is binomial.
    real = hb.compare(finding(300, 400), finding(200, 400))
    assert (real.first, real.second) == (0.75, 0.5)
    assert (real.low, real.high) == pytest.approx((0.25 - 0.0424, 0.25 + 0.0424), abs=0.008)
    assert hb.compare(finding(3, 4), finding(2, 4)).low == 0
    with pytest.raises(hb.HingeboxError, match="same images"):
        hb.compare(finding(3, 4), finding(3, 5))
