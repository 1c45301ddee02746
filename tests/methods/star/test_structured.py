"""The most-violated search against enumeration, and CCCP's descent."""

from functools import partial

import numpy as np
import pytest
from star_models import random_image

import hingebox as hb
from hingebox.boxes import clip, iou
from hingebox.features.hog import Hog
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.methods.star.fit import Fit, Tools
from hingebox.methods.star.geometry import window_boxes
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.structured import StructuredObjective
from hingebox.methods.star.template import Aspect, Template
from hingebox.methods.star.view_reader import ViewReader
from hingebox.methods.star.views import labelled_objects, make_views
from hingebox.svm.mining import mine

COST, TOLERANCE = 0.01, 2e-3
FORMS = [(rescaling, loss) for rescaling in ("slack", "margin") for loss in ("hit", "overlap")]


def structured_problem(seed, rescaling, loss, more=1):
    """Noisy images with L shapes: two in the first, one cut by the edge in the second, none in the third."""
    random = np.random.default_rng(seed)
    labels = [[[2, 4, 34, 36], [30, 30, 62, 58]], [[0, 20, 20, 52]], []]
    labels += [[[x, y, x + 34, y + 34]] for x, y in random.integers(0, 30, (more, 2)).tolist()]
    images = [random_image(random, 64, 72) // 8 for _ in labels]
    for image, boxes in zip(images, labels, strict=True):
        for x0, y0, x1, y1 in boxes:
            image[y0:y1, x0 : x0 + 8] = image[y1 - 8 : y1, x0:x1] = 255
    data = hb.Dataset(images, [hb.Boxes(each) for each in labels])
    spec = PyramidSpec(Hog(), 2)
    blank = StarModel(("object",), ((32.0, 46.0),), (), spec)
    template = Template(
        0, spec.features, (Aspect((4, 4)), Aspect((5, 3))), overhang=0.5, counts_hidden=True, occlusion=True
    )
    views = make_views(data.sizes, labelled_objects(data), blank.size_ranges, np.array([4]))
    new_objective = partial(
        StructuredObjective, cost=COST, capacity=1 << 26, seed=0, rescaling=rescaling, loss=loss
    )
    return (
        Fit(blank, [template], Tools(new_objective, ViewReader(data, spec, 0)), seed),
        views,
        data,
    )


def every_window(fit, weights, pixels):
    """The visible box and the score w·ψ of each window there is."""
    model, template = fit.searcher([weights], []).model, fit.templates[0]
    scanner, levels, pyramid = model.scanner, model.levels(model.size_ranges), Pyramid(pixels, model.spec)
    boxes, scores = [], []
    for scanned in (
        each for chain in scanner.chains(pyramid, levels) for each in scanner.scan(pyramid, chain, levels)
    ):
        positions = np.insert(
            np.argwhere(np.isfinite(scanned.scores)) - (0, *scanner.margin), 1, scanned.level, axis=1
        )
        boxes.append(clip(window_boxes(scanner, positions), *pixels.shape[1::-1]))
        scores += [
            template.vector(template.variants[k], scanned.cells, np.array(corner), level < 0, None, None).dot(
                weights
            )
            for k, level, *corner in positions.tolist()
        ]
    boxes, scores = np.concatenate(boxes), np.array(scores)
    seen = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    return boxes[seen], scores[seen]


def slack_by_enumeration(boxes, scores, truth, true_score, rescaling, loss):
    """``true_score`` is None for the term that wants "no object" to win."""
    overlaps = iou(boxes, truth).max(axis=1, initial=0)
    losses = 1 - overlaps if loss == "overlap" and true_score is not None else 1.0 * (overlaps < 0.5)
    if true_score is None:
        return (1 + scores[losses > 0]).max(initial=0)
    losses, scores = np.append(losses, 1), np.append(scores, 0)
    return (losses * (1 + scores - true_score) if rescaling == "slack" else losses + scores - true_score).max(
        initial=0
    )


@pytest.mark.parametrize(("rescaling", "loss"), FORMS)
@pytest.mark.parametrize("seed", range(2))
def test_the_most_violated_constraint_equals_enumeration(seed, rescaling, loss):
    fit, views, data = structured_problem(seed, rescaling, loss)
    fit.start(views)
    fit.relabel(views, fit.weights, 0.7)
    (objective,) = fit.objectives
    weights = np.random.default_rng(seed).normal(0, 0.1, objective.template.layout.size).astype(np.float32)
    search, checked = fit.oracle(views, [weights]), 0
    for view, visit in zip(views, fit.visits(views), strict=True):
        found = {}
        for batch in search(visit)[0]:
            violations = batch.margins - batch.vectors @ weights[batch.offsets :][: batch.vectors.shape[1]]
            for key, violation in zip(batch.keys.tolist(), violations, strict=True):
                found[key] = max(found.get(key, 0), violation)
        boxes, scores = every_window(fit, weights, data.pixels(view.image))
        for key, truth in objective.terms(view).items():
            expected = slack_by_enumeration(
                boxes, scores, view.objects["box"], truth.dot(weights) if key >= 0 else None, rescaling, loss
            )
            assert found.get(key, 0) == pytest.approx(expected, abs=1e-4)
            checked += expected > 0
    assert checked >= 3


def test_each_object_takes_its_best_window_among_those_that_fit():
    fit, views, data = structured_problem(0, "slack", "hit")
    fit.start(views)
    (weights,) = fit.weights
    fit.relabel(views, [weights], 0.7)
    for view in views:
        boxes, scores = every_window(fit, weights, data.pixels(view.image))
        for target in view.objects:
            overlaps = iou(boxes, target["box"][None])[:, 0]
            fitting = overlaps >= min(0.7, overlaps.max() - 1e-7)
            assert fit.objectives[0].truths[target["key"]].dot(weights) == pytest.approx(
                scores[fitting].max(), abs=1e-4
            )


@pytest.mark.parametrize(("rescaling", "loss"), FORMS)
def test_cccp_never_rises_by_more_than_the_inner_gap(rescaling, loss):
    fit, views, data = structured_problem(1, rescaling, loss, more=12)
    # Random first placements leave CCCP something to mend.
    fit.given = [np.random.default_rng(0).normal(0, 1, fit.templates[0].layout.size)]
    objectives = []
    for _ in range(3):
        fit.relabel(views, fit.weights, 0.5)
        sets, visits = [fit.objectives[0].working_set], fit.visits(views)  # both levels of each octave
        mine(sets, partial(fit.oracle, views), visits, batch_size=len(views), passes=100, tol=TOLERANCE)
        objectives.append(fit.objectives[0].working_set.primal)
    assert (np.diff(objectives) <= TOLERANCE * np.array(objectives[1:])).all()
    assert objectives[-1] < objectives[0]
    (objective,), (weights,) = fit.objectives, fit.weights
    slacks = [
        slack_by_enumeration(
            *windows, view.objects["box"], truth.dot(weights) if key >= 0 else None, rescaling, loss
        )
        for view in views
        for windows in [every_window(fit, weights, data.pixels(view.image))]
        for key, truth in objective.terms(view).items()
    ]
    biases = np.array([objective.template.layout.view(weights, f"offsets{k}")[0] for k in range(2)])
    regulariser = (weights @ weights - 0.99 * biases @ biases) / 2
    assert objectives[-1] == pytest.approx(regulariser + COST * sum(slacks), rel=1e-3)
