"""However a picture is stored, a detector finds the same things in it."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import hingebox as hb
from hingebox.boxes import iou


def save_copy(photo, kind, folder):
    """Without loss: JPEG noise alone can swap two placements that score almost alike."""
    pixels, path = np.array(photo), folder / "copy.tif"
    if kind in ("16-bit", "12-bit"):
        top = 2 ** int(kind[:2]) - 1
        tifffile.imwrite(path, np.rint(pixels * (top / 255)).astype(np.uint16), photometric="rgb")
    elif kind == "float":
        tifffile.imwrite(path, pixels / np.float32(255), photometric="rgb")
    elif kind == "alpha":
        Image.fromarray(np.dstack([pixels, np.full(pixels.shape[:2], 200, np.uint8)])).save(
            path := folder / "copy.png"
        )
    elif kind == "CMYK":
        photo.convert("CMYK").save(path)
    else:
        exif = Image.Exif()
        exif[274] = 6
        photo.transpose(Image.Transpose.ROTATE_90).save(path := folder / "copy.png", exif=exif)
    return path


@pytest.mark.parametrize("kind", ["16-bit", "12-bit", "float", "alpha", "CMYK", "rotated"])
def test_copies_of_a_photo(shared_data, tmp_path, kind):
    detector = hb.load(shared_data / "release5/VOC2007/person_final.mat")
    with Image.open(shared_data / "release5/000061.jpg") as photo:
        own, path = detector.detect(photo, threshold=-0.5), save_copy(photo, kind, tmp_path)
    found = detector.detect(path, threshold=-0.7)
    overlaps = iou(own.xyxy, found.xyxy)
    assert len(own) > 0
    assert overlaps.max(1).min() > 0.99
    np.testing.assert_allclose(found.score[overlaps.argmax(1)], own.score, atol=0.02)


def field(random, cells):
    """Rings of 12-bit counts on a noisy dark ground, with a hot pixel."""
    counts = random.normal(300, 25, (160, 160))
    y, x = np.indices(counts.shape)
    centres = random.permutation([(40, 40), (40, 120), (120, 40), (120, 120)])[:cells] + random.integers(
        -9, 9, (cells, 2)
    )
    for cx, cy in centres:
        counts += random.uniform(1200, 3000) * np.exp(-(((np.hypot(x - cx, y - cy) - 14) / 3) ** 2))
    counts[tuple(random.integers(0, 160, 2))] = 65535
    return counts.astype(np.uint16), hb.Boxes(np.hstack([centres - 20, centres + 20]), "cell")


def test_training_on_deep_images(tmp_path):
    random = np.random.default_rng(0)
    images, boxes = zip(*(field(random, 3) for _ in range(10)), strict=True)
    hb.train(hb.Dataset(images, boxes), method="rigid").save(tmp_path / "model.safetensors")
    detector = hb.load(tmp_path / "model.safetensors")
    assert 2000 < detector.intensity[1] < 4096

    counts, truth = field(random, 3)
    tifffile.imwrite(tmp_path / "field.tif", counts)
    found = detector.detect(tmp_path / "field.tif")
    assert len(found) == 3
    assert iou(truth.xyxy, found.xyxy).max(1).min() > 0.7
    for array in (counts, counts.astype(np.float32)):
        np.testing.assert_allclose(detector.detect(array).score, found.score, atol=1e-4)
    assert len(detector.detect(counts[:5, :5])) == 0
    for _ in range(5):
        assert len(detector.detect(field(random, 0)[0])) == 0
