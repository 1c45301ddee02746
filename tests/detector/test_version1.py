"""Files saved by release 0.1.0, with what that release found in one scene. Never make them again."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from saved_models import FOLDER, SCENE

import hingebox as hb

EXPECTED = json.loads((FOLDER / "detections.json").read_text(encoding="utf-8"))


def version(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["hingebox"])["format_version"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_model_detects_as_it_did_even_when_saved_again(name, tmp_path):
    old, new = FOLDER / f"{name}.safetensors", tmp_path / "again.safetensors"
    hb.load(old).save(new)
    assert (version(old), version(new)) == (1, 2)
    for detector in (hb.load(old), hb.load(new)):
        assert detector.training["images"] == 8
        for mode, expected in EXPECTED[name].items():
            found = detector.detect(SCENE, all=mode == "all")
            assert found.label.tolist() == expected["label"]
            assert np.isnan(found.confidence).all()
            np.testing.assert_allclose(found.score, expected["score"], atol=1e-3)
            np.testing.assert_allclose(found.xyxy.ravel(), np.ravel(expected["xyxy"]), atol=0.05)
            np.testing.assert_allclose(found.parts.ravel(), np.ravel(expected["parts"]), atol=0.05)
