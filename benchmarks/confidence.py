"""Expected calibration error on a test split, over ten equal bins of confidence.

    python benchmarks/confidence.py DATA [MODEL]

Without MODEL, one is trained on DATA's training split with default settings.
"""

import sys

import numpy as np

import hingebox as hb

path, *model = sys.argv[1:]
detector = hb.load(*model) if model else hb.train(hb.read_dataset(path, "train"))
own = hb.evaluate(detector, hb.read_dataset(path, "test"))
print(f"AP50 {own.ap50:.3f}\n| detections | count | precision | mean confidence | ECE |\n|" + " --- |" * 5)
cuts = {
    "at the default thresholds": lambda found: found.score > [own.thresholds[name] for name in found.label],
    "`--min-confidence 0.5`": lambda found: found.confidence >= 0.5,
    "`--all`": lambda found: slice(None),
}
for name, cut in cuts.items():
    kept = [found[cut(found)] for found in own.detections]
    result = hb.evaluate(kept, own.data)
    count, mean = (
        result.true_positives + result.false_positives,
        np.mean(hb.Boxes.concatenate(kept).confidence),
    )
    print(
        f"| {name} | {count} | {result.true_positives / count:.3f} | {mean:.3f} | {result.calibration_error:.3f} |"
    )
