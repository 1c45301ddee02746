import io
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from mistaken import CAT, evaluation
from PIL import Image
from saved_models import FOLDER, SCENE, saved

import hingebox as hb
from hingebox.cli import main
from hingebox.features.hog import Hog
from hingebox.report.figures import _glyphs


def test_a_score_map_peaks_on_each_detection():
    detector = saved("truncation")
    maps, found = detector.score_maps(SCENE), detector.detect(SCENE)
    assert list(maps) == list(detector.classes) and maps["tee"].shape == (160, 145)
    for name, scores in maps.items():
        best = found[found.label == name][0]
        rows, columns = np.nonzero(scores == scores.max())
        assert scores.max() == pytest.approx(best.score[0])
        np.testing.assert_allclose(
            [columns.mean(), rows.mean()], best.xyxy.reshape(2, 2).mean(axis=0), atol=6
        )
    assert Image.open(io.BytesIO(maps._repr_png_())).width > 300
    assert np.isneginf(detector.score_maps(np.zeros((1, 1), np.uint8))["tee"]).all()


def test_strokes_run_along_the_edges_that_a_filter_favours():
    y, x = np.mgrid[:64, :64]
    stripes = np.stack([128 + 100 * np.sin((x * 0.5 + y * 0.866) / 2)] * 3).astype(np.float32)
    stroke = _glyphs(Hog().grids(stripes, [8])[0][3:4, 3:4], 41)
    rows, columns = np.nonzero(stroke > 0.8 * stroke.max())
    assert np.polyfit(columns, rows, 1)[0] == pytest.approx(-0.5 / 0.866, abs=0.1)


def test_show(tmp_path, monkeypatch):
    def show(name, *options):
        return CliRunner().invoke(main, ["show", str(FOLDER / f"{name}.safetensors"), *options])

    monkeypatch.chdir(tmp_path)
    assert "wedge" in show("parts").stdout
    with Image.open("parts.png") as both:
        height = both.height
    assert show("parts", "--classes", "tee").exit_code == 0
    with Image.open("parts.png") as one:
        assert one.height < height and np.asarray(one).std() > 30
    Image.new("L", (9, 9)).save("truncation.png")
    assert "--overwrite" in show("truncation").stderr and show("truncation", "--overwrite").exit_code == 0
    assert "choose classes" in show("parts", "--classes", "cat").stderr
    assert "filters" in show("subwindow").stderr and not (tmp_path / "subwindow.png").exists()
    with pytest.raises(hb.HingeboxError, match="no score map"):
        saved("subwindow").score_maps(SCENE)


def test_drawing_shows_boxes_and_parts_and_leaves_the_image_alone():
    detector, pixels = saved(), np.array(Image.open(SCENE))
    before = pixels.copy()
    changed = [
        (np.asarray(detector.draw(pixels, parts=parts)) != pixels).any(axis=2) for parts in (False, True)
    ]
    x0, _, x1, y1 = detector.detect(pixels).xyxy[0].astype(int)
    assert changed[0][y1, x0:x1].all() and changed[1].sum() > changed[0].sum() and (pixels == before).all()


def test_notebook_displays_keep_names_as_text():
    model = replace(saved().model, classes=(CAT, "$\\x$"))
    scores = dict.fromkeys(model.classes, 0.0)
    detector, result = replace(saved(), model=model, thresholds=scores, floors=scores), evaluation()
    for shown in (detector, result, result.detections[0], hb.compare(result, result)):
        assert "&lt;img src=x" in shown._repr_html_() and CAT not in shown._repr_html_()
    assert "data:image" in detector._repr_html_() and "data:image" not in saved("subwindow")._repr_html_()
