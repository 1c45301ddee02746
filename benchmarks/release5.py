"""voc-release5's own models, run by hingebox, against the figures that its authors published.

python benchmarks/release5.py voc VOC2007 ../shared/data/release5 [--keep DIR]
python benchmarks/release5.py inria INRIA ../shared/data/release5 [--keep DIR]

Its evaluation suppresses windows, predicts their boxes and suppresses again. Its one-call detector, which
`hb.load` follows, predicts first and suppresses once. One search serves both orders here.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pascal import PUBLISHED, in_chunks, inria, precisions, print_table, release5_together

import hingebox as hb
from hingebox.boxes import clip
from hingebox.data.images import read_image
from hingebox.detector.detector import suppress
from hingebox.features.pyramid import Pyramid
from hingebox.features.rotation import Frame
from hingebox.methods.star.geometry import window_boxes
from hingebox.parallel import SERIAL


def both_orders(detector: hb.Detector, image: Path) -> hb.Boxes:
    model, rule, pixels = detector.model, detector.suppression, read_image(image)
    frame, floors = Frame(*pixels.shape[1::-1]), np.array([detector.floors[name] for name in model.classes])
    hits = model._hits(Pyramid(pixels, model.spec), model.levels(model.size_ranges), floors, SERIAL)
    positions, scores, placed = (column[np.argsort(-hits[1], kind="stable")] for column in hits)
    windows = clip(window_boxes(model.scanner, positions), frame.width, frame.height)
    kept = rule.keep(windows, model.scanner.labels[positions[:, 0]])
    orders = [
        suppress(model._boxes(frame, positions[rows], scores[rows], placed[rows]), model.classes, rule)
        for rows in (slice(None), kept)
    ]
    return hb.Boxes.concatenate(
        [each.replace(parts=None, extras={"twice": bool(twice)}) for twice, each in enumerate(orders)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=("voc", "inria"))
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for the detections, from which a run goes on")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    if arguments.set == "voc":
        data, detector = hb.read_dataset(arguments.data, "test"), release5_together(arguments.models)
        published = {name: figures[0] for name, figures in PUBLISHED.items()}
    else:
        data, published = inria(arguments.data, "Test"), {"person": 88.0}
        detector = hb.load(arguments.models / "INRIA" / "inriaperson_final.mat")
        detector = replace(
            detector,
            model=replace(detector.model, classes=("person",)),
            floors={"person": detector.floors["inriaperson"]},
        )
    found = in_chunks(data, partial(both_orders, detector), arguments.keep, arguments.threads)
    twice, once = (precisions([each[each.extras["twice"] == k] for each in found], data) for k in (1, 0))
    print_table({"published": published, "suppressed twice": twice, "suppressed once": once})


if __name__ == "__main__":
    main()
