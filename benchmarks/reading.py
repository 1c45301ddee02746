"""How fast labels are read and detections are scored, beside pycocotools.

    python benchmarks/reading.py [VOC2007_FOLDER]

Times are CPU seconds, the best of three. The sets are generated; their images are empty files.
"""

import contextlib
import gc
import io
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import hingebox as hb

BOXES_AN_IMAGE = 7  # as in COCO
CLASSES = 80


def seconds(work, *arguments, repeats=3):
    times = []
    for _ in range(repeats):
        gc.collect()
        with contextlib.redirect_stdout(io.StringIO()):
            start = time.process_time()
            result = work(*arguments)
            times.append(time.process_time() - start)
        del result
    return min(times)


def make_coco(folder, count, vertices):
    random = np.random.default_rng(0)
    folder.mkdir()
    images = [
        {"id": index, "file_name": f"{index:012}.jpg", "width": 640, "height": 480}
        for index in range(count // BOXES_AN_IMAGE)
    ]
    for image in images:
        (folder / image["file_name"]).touch()
    turns = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    circle = (np.column_stack([np.cos(turns), np.sin(turns)]) + 1) / 2
    annotations = [
        {
            "id": index + 1,
            "image_id": int(random.integers(len(images))),
            "category_id": int(random.integers(CLASSES)),
            "bbox": box.tolist(),
            "area": round(box[2] * box[3], 2),
            "iscrowd": 0,
            "segmentation": [(box[:2] + circle * box[2:]).round(2).ravel().tolist()] if vertices else [],
        }
        for index, box in enumerate(random.uniform(10, 240, (count, 4)).round(2))
    ]
    categories = [{"id": index, "name": f"class{index}"} for index in range(CLASSES)]
    path = folder / "annotations.json"
    path.write_text(
        json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories})
    )
    return path


def make_voc(folder, count):
    corners = "<xmin>48</xmin><ymin>240</ymin><xmax>195</xmax><ymax>371</ymax>"
    flags = "<truncated>0</truncated><difficult>0</difficult>"
    item = f"<object><name>dog</name>{flags}<bndbox>{corners}</bndbox></object>"
    for name in ("Annotations", "JPEGImages"):
        (folder / name).mkdir(parents=True)
    for index in range(count):
        (folder / f"JPEGImages/{index:06}.jpg").touch()
        (folder / f"Annotations/{index:06}.xml").write_text(f"<annotation>{item * 3}</annotation>")
    return folder


def time_reading(scratch):
    for count, vertices in ((10_000, 0), (100_000, 0), (1_000_000, 0), (100_000, 24)):
        path = make_coco(scratch / f"coco-{count}-{vertices}", count, vertices)
        ours, peer = seconds(hb.read_dataset, path), seconds(COCO, str(path))
        print(f"COCO, {count:,} boxes, {vertices} vertices: {ours:.3f} s, pycocotools {peer:.3f} s")
    for count in (5_000, 50_000):
        folder = make_voc(scratch / f"voc-{count}", count)
        print(f"VOC, {count:,} files: {seconds(hb.read_dataset, folder):.2f} s")


def time_scoring(scratch):
    """5,000 images with 100 detections each, a third of them near an object."""
    path = make_coco(scratch / "scoring", 5_000 * BOXES_AN_IMAGE, 0)
    data, random = hb.read_dataset(path), np.random.default_rng(1)
    found, rows = [], []
    for image, truth in enumerate(data.boxes):
        corners = np.tile(random.uniform(10, 240, (100, 2)), 2) + random.uniform(10, 240, (100, 1)) * [
            0,
            0,
            1,
            1,
        ]
        category = random.integers(CLASSES, size=100)
        if len(truth):
            near = truth[random.integers(len(truth), size=33)]
            corners[:33] = near.xyxy + random.uniform(-4, 4, (33, 4))
            category[:33] = [data.classes.index(label) for label in near.label]
        score = random.random(100)
        found.append(hb.Boxes(corners, np.array(data.classes)[category], score))
        rows.append(
            np.column_stack([[image] * 100, corners[:, :2], corners[:, 2:] - corners[:, :2], score, category])
        )
    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO(str(path))
        peer = COCOeval(labels, labels.loadRes(np.concatenate(rows)), "bbox")
    # Only the figure that we compute too.
    peer.params.areaRng, peer.params.maxDets = peer.params.areaRng[:1], [100]
    theirs = seconds(lambda: (peer.evaluate(), peer.accumulate()), repeats=1)
    ours = seconds(hb.evaluate, found, data)
    print(f"Scoring 500,000 detections: {ours:.2f} s, pycocotools {theirs:.1f} s, {theirs / ours:.0f}x")
    print(
        f"  COCO AP {hb.evaluate(found, data).coco_ap:.9f}, pycocotools {peer.eval['precision'].mean():.9f}"
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(f"VOC2007 trainval: {seconds(hb.read_dataset, sys.argv[1], 'trainval'):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        time_reading(Path(folder))
        time_scoring(Path(folder))
