"""Stretched copies: their geometry against Pillow's, and their part in training."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import scenes

import hingebox as hb
from hingebox.features.hog import Hog
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.methods.star.copies import copy_count, stretched_copies
from hingebox.methods.star.hinge import HingeObjective
from hingebox.methods.star.views import OBJECT, View


@pytest.mark.parametrize("halvings", [0, 1])
@pytest.mark.parametrize("size", [(372, 232), (316, 276)])
def test_a_stretched_pyramid_is_that_of_the_stretched_image(size, halvings):
    pixels, spec = scenes(1, slots=(4, 3)).images[0], PyramidSpec(Hog(), 2)
    resized = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
    ours, theirs = Pyramid(pixels, spec, halvings, size), Pyramid(resized, spec, halvings)
    assert ours.chains(range(2, 6)) == theirs.chains(range(2, 6)) != []
    for chain in ours.chains(range(2, 6)):
        for (_, cells), (_, wanted) in zip(ours.grids(chain), theirs.grids(chain), strict=True):
            assert np.linalg.norm(cells - wanted) < 0.1 * np.linalg.norm(wanted)


@given(st.integers(10, 3000), st.integers(10, 3000), st.lists(st.integers(0, 3), min_size=2, max_size=2))
def test_copies_keep_their_place_in_the_view_under_keys_of_their_own(width, height, counts):
    shares, objects = np.array([[0, 0, 0.5, 1], [0.2, 0.3, 0.9, 0.6]]), np.zeros(2, OBJECT)
    objects["key"], objects["label"], objects["box"] = (0, 1), (0, 1), shares * ((width, height) * 2)
    objects["sides"] = objects["box"][:, 2:] - objects["box"][:, :2]
    view, keys = View(0, 0, (5, 7, 5 + width, 7 + height), objects.copy(), ()), [0, 1]
    for copy in stretched_copies(view, counts, 5, np.random.default_rng(width)):
        frame, boxes = copy.frame(), copy.objects["box"]
        assert copy.region == view.region
        assert np.allclose(boxes / ((frame.width, frame.height) * 2), shares[copy.objects["label"]])
        assert np.allclose(copy.objects["sides"], boxes[:, 2:] - boxes[:, :2])
        keys += copy.objects["key"].tolist()
    assert len(set(keys)) == len(keys) == 2 + sum(counts)
    assert np.array_equal(view.objects, objects)


@given(st.integers(1, 10**6))
def test_copies_add_a_bounded_number_of_examples(objects):
    assert 0 <= objects * copy_count(objects) <= 2400


@pytest.mark.parametrize(("method", "each"), [("parts", 4), ("rigid", 1)])
def test_every_object_ends_with_its_copies_though_it_was_held_out(method, each, monkeypatch):
    copies, set_truths = {}, HingeObjective.set_truths

    def noting(objective, truths):
        set_truths(objective, truths)
        copies.update(dict.fromkeys(truths, objective.copies))

    monkeypatch.setattr(HingeObjective, "set_truths", noting)
    monkeypatch.setattr("hingebox.training.folds._ENOUGH", ((1, 1),))
    hb.train(scenes(8), method=method)
    assert len(copies) == 16 * each
    assert set(copies.values()) == {each - 1}
