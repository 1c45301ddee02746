import numpy as np
import pytest
from PIL import Image
from saved_models import FOLDER, SCENE, saved

import hingebox as hb


def test_a_model_without_a_network_takes_no_weights():
    with pytest.raises(hb.HingeboxError, match="no pretrained network"):
        hb.load(FOLDER / "parts.safetensors", weights=SCENE)


def test_a_cascade_learns_the_same_from_one_image_in_any_form():
    pixels = np.array(Image.open(SCENE))
    listed, *single = (
        saved().learn_cascade(each) for each in ([SCENE], SCENE, pixels, Image.fromarray(pixels))
    )
    for each in single:
        np.testing.assert_array_equal(each.model.pruning, listed.model.pruning)


def test_a_subwindow_model_warms_up_and_has_no_pyramid():
    saved("subwindow").warm_up(fast=True)
    with pytest.raises(hb.HingeboxError, match="no pyramid"):
        saved("subwindow").detect(SCENE, levels_per_octave=3)
