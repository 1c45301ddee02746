"""Parity with the outputs of voc-release5 itself."""

import numpy as np
import pytest

import hingebox as hb
from hingebox.boxes import iou
from hingebox.data.images import read_image
from hingebox.features.pyramid import Pyramid
from hingebox.methods.star.geometry import part_boxes, window_boxes

CASES = [(image, name) for image in ("000034", "000061", "000084") for name in ("bicycle", "car", "person")]
CASES.append(("000061", "inriaperson"))
ONE_BASED = np.array([1, 1, 0, 0])


def open_case(shared_data, image, name):
    folder = shared_data / "release5"
    detector = hb.load(folder / ("INRIA" if name == "inriaperson" else "VOC2007") / f"{name}_final.mat")
    golden = np.load(folder / "golden" / f"det_{image}_{name}.npz")
    return detector, read_image(folder / "golden" / f"{image}.png"), golden


@pytest.mark.parametrize(("image", "name"), CASES)
def test_scores_and_parts_at_the_raw_positions(shared_data, image, name):
    detector, pixels, golden = open_case(shared_data, image, name)
    model = detector.model
    scanner, levels, pyramid = model.scanner, model.levels(model.size_ranges), Pyramid(pixels, model.spec)
    column, row, level = golden["raw_xyl"].astype(int).T - 1
    pad_y, pad_x = model.components[0].overhang
    first_level = -20 if name == "inriaperson" else -10
    component = golden["raw"][:, 4].astype(int) - 1
    positions = np.column_stack([component, level + first_level, row - pad_y, column - pad_x])
    scores, parts = np.full(200, np.nan), np.full((200, 8, 4), np.nan)
    for chain in scanner.chains(pyramid, levels):
        for scanned in scanner.scan(pyramid, chain, levels):
            here = positions[:, 1] == scanned.level
            scores[here] = scanned.scores[component[here], row[here], column[here]]
            parts[here] = part_boxes(scanner, positions[here], scanner.place(scanned, positions[here]))
    errors = abs(scores - golden["raw"][:, 5])
    print(f"median score error {np.median(errors):.5f}, largest {errors.max():.4f}")
    assert np.median(errors) < 0.005
    # Levels of the image as given have no rounding to move a tied gradient to another bin.
    assert (errors[np.isin(positions[:, 1], (-10, 0))] < 1e-4).all()
    np.testing.assert_allclose(window_boxes(scanner, positions), golden["raw"][:, :4] - ONE_BASED, atol=1e-3)
    same_place = (abs(parts - (golden["raw_parts"][:, 1:] - ONE_BASED)) < 1e-3).all(axis=2)
    assert same_place.mean() > 0.97


@pytest.mark.parametrize(("image", "name"), CASES)
def test_final_detections(shared_data, image, name):
    detector, pixels, golden = open_case(shared_data, image, name)
    found = detector.detect(pixels, threshold=-0.55)
    final = golden["final"]
    overlaps = iou(final[:, :4] - ONE_BASED, found.xyxy)
    matches = (overlaps >= 0.9) & (abs(final[:, [5]] - found.score) < 0.05)
    assert matches[final[:, 5] > -0.5].any(axis=1).all()
    assert matches[:, found.score > -0.45].any(axis=0).all()


def test_every_star_model_opens_and_survives_saving(shared_data, tmp_path):
    paths = [path for path in (shared_data / "release5").glob("*/*_final.mat") if "grammar" not in path.name]
    assert len(paths) == 21
    pixels = read_image(shared_data / "release5/golden/crop_odd.png")
    for path in paths:
        detector = hb.load(path)
        detector.save(tmp_path / "model.safetensors")
        before, after = (
            d.detect(pixels, threshold=-2.5) for d in (detector, hb.load(tmp_path / "model.safetensors"))
        )
        assert len(before) and set(before.label) == {path.name.removesuffix("_final.mat")}
        np.testing.assert_array_equal(before.xyxy, after.xyxy)
        np.testing.assert_array_equal(before.score, after.score)


def test_the_grammar_model_is_refused(shared_data):
    with pytest.raises(hb.HingeboxError, match="grammar model"):
        hb.load(shared_data / "release5/VOC2007/person_grammar_final.mat")
