"""Context, and the choices made on held-out images that it depends on."""

import numpy as np

import hingebox as hb
from hingebox.evaluation.precision import average_precision
from hingebox.methods.model import Trial
from hingebox.parallel import SERIAL
from hingebox.training import validation
from hingebox.training.context_fit import fit_context
from hingebox.training.overlap_rule import choose_suppression, rules_to_try


def test_context_learns_that_riders_come_with_horses():
    def riding(seed):
        """Every image has a doubtful rider, who is real only beside a horse."""
        random, found, truth = np.random.default_rng(seed), [], []
        for horse in random.random(300) < 0.5:
            boxes = hb.Boxes(
                [[0, 0, 9, 9], [10, 10, 19, 19]],
                ["horse", "rider"],
                random.normal([2 * horse - 1, 0.4 * horse - 0.5], 0.3),
            )
            found.append(boxes.best_first())
            truth.append(boxes if horse else hb.Boxes())
        return found, hb.Dataset([np.zeros((20, 20), np.uint8)] * 300, truth, ["horse", "rider"])

    (seen, labelled), (found, data) = riding(0), riding(1)
    context = fit_context(seen, labelled.boxes, labelled.sizes, data.classes)
    rescored = [context.rescored(each, data.classes, 20, 20) for each in found]
    before, after = (hb.evaluate(each, data).classes["rider"].ap50 for each in (found, rescored))
    assert before < 0.9 and after > 0.97


class Replaying:
    """A model whose candidates for an image are looked up by its one pixel value."""

    classes, size_ranges = ("cat", "dog"), ()

    def __init__(self, candidates):
        self.candidates = candidates

    def search(self, pixels, *_):
        return self.candidates[pixels[0, 0, 0]]


def test_validation_parts_classes_that_hide_each_other_and_rescores_its_matches(monkeypatch):
    monkeypatch.setattr(validation, "ENOUGH_IMAGES", 30)
    random, box, names = np.random.default_rng(0), [2, 2, 12, 12], Replaying.classes
    dogs = random.random(200) < 0.5
    # Dogs always score below the cat in their place, which is itself lower there than on a real cat.
    candidates = [hb.Boxes([box, box], names, random.normal([0.5 - dog, 0.2 * dog - 1], 0.1)) for dog in dogs]
    data = hb.Dataset(
        [np.full((20, 20), k, np.uint8) for k in range(200)], [hb.Boxes(box, names[int(d)]) for d in dogs]
    )
    rules = rules_to_try(choose_suppression(data.boxes, names, None, 0), None)
    held = validation.Validation(names, rules)
    trials = [Trial({name: {"C": C} for name in names}, Replaying(candidates)) for C in (1, 2)]
    list(held.adding(trials, data, SERIAL))
    held.choose_rule()
    assert held.rule == 1
    choices = held.choose()
    assert choices["dog"].setting == {"C": 1} and choices["dog"].matches.objects == dogs.sum()
    _, rescored = held.context(choices)
    assert (
        average_precision(choices["dog"].matches) < 0.96 < 0.99 < average_precision(rescored["dog"].matches)
    )
