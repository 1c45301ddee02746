"""Trains dlib's HOG detector on a job read from standard input, and prints its cost and detections as JSON.

It needs only dlib, so that it can run in another environment's Python.
"""

import json
import resource
import sys
import time

import dlib


def fits_window(box: list[float], ratio: float) -> bool:
    """dlib stops at a box whose shape its one window cannot match."""
    return 1 / 1.6 < (box[2] - box[0]) / (box[3] - box[1]) / ratio < 1.6


def main() -> None:
    job = json.load(sys.stdin)
    boxes = [box for each in job["boxes"] for box in each]
    ratio = sum(box[2] - box[0] for box in boxes) / sum(box[3] - box[1] for box in boxes)
    usable = [row for row, each in enumerate(job["boxes"]) if all(fits_window(box, ratio) for box in each)]
    options = dlib.simple_object_detector_training_options()
    options.C, options.num_threads, options.add_left_right_image_flips = job["C"], 1, True
    start = time.process_time()
    images = [dlib.load_rgb_image(job["train"][row]) for row in usable]
    truths = [
        [dlib.rectangle(*(int(v) for v in (x0, y0, x1 - 1, y1 - 1))) for x0, y0, x1, y1 in job["boxes"][row]]
        for row in usable
    ]
    detector = dlib.train_simple_object_detector(images, truths, options)
    seconds, found = time.process_time() - start, []
    for path in job["test"]:
        rectangles, scores, _ = dlib.simple_object_detector.run_multiple(
            [detector], dlib.load_rgb_image(path), 0, -1.0
        )
        found.append(
            [
                [r.left(), r.top(), r.right() + 1, r.bottom() + 1, s]
                for r, s in zip(rectangles, scores, strict=True)
            ]
        )
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"seconds": seconds, "megabytes": megabytes, "found": found, "images": len(usable)}))


if __name__ == "__main__":
    main()
