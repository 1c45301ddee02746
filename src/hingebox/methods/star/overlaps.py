"""Comparing every window of a scanned level with the labelled objects."""

import numpy as np

from hingebox.boxes import Array
from hingebox.features.rotation import Frame
from hingebox.jit import kernel
from hingebox.methods.star.scan import ScannedLevel, Scanner

PLACEMENT = np.dtype([("fit", float), ("score", float), ("position", np.int64, 4)], align=True)
"""An object's best window. ``fit`` is its IoU, capped at what counts as good enough; it outranks the score."""


def compare(
    scanner: Scanner,
    scanned: ScannedLevel,
    frame: Frame,
    roundness: Array,
    objects: Array,
    wanted: Array,
    enough: Array,
) -> tuple[Array, Array]:
    """Each window's greatest IoU with an object of its class, on visible parts, shaped like the scores.

    Also ``[object, cap]``: each wanted object's best `PLACEMENT`, for each cap in ``enough``.
    """
    cell, windows = scanner.spec.cell_size(scanned.level), scanner.windows
    centres = (windows[:, :2] + windows[:, 2:]) / 2 + scanner.spec.features.origin - scanner.margin[::-1]
    halves = frame.extents(windows[:, 2:] - windows[:, :2], roundness[scanner.labels, None]) * (cell / 2)
    overlaps = np.zeros_like(scanned.scores)
    best = np.zeros((len(objects), len(enough)), PLACEMENT)
    to_image = frame.to_image * (cell, cell, 1)
    _compare(
        scanned.scores,
        scanner.labels,
        centres,
        halves,
        to_image,
        frame.width,
        frame.height,
        objects,
        wanted,
        enough,
        overlaps,
        best,
    )
    best["position"] += (0, scanned.level, *-scanner.margin)
    return overlaps, best


@kernel
def _compare(
    scores: Array,
    labels: Array,
    centres: Array,
    halves: Array,
    to_image: Array,
    width: int,
    height: int,
    objects: Array,
    wanted: Array,
    enough: Array,
    overlaps: Array,
    best: Array,
) -> None:
    count, rows, columns = scores.shape
    a, b, shift_x, c, d, shift_y = (
        to_image[0, 0],
        to_image[0, 1],
        to_image[0, 2],
        to_image[1, 0],
        to_image[1, 1],
        to_image[1, 2],
    )
    norm = a * a + b * b
    for index in range(len(objects)):
        box = objects[index]["box"]
        x0, y0, x1, y1 = box[0], box[1], box[2], box[3]
        middle_x, middle_y = (x0 + x1) / 2 - shift_x, (y0 + y1) / 2 - shift_y
        for k in range(count):
            if labels[k] != objects[index]["label"]:
                continue
            # Only positions whose window can touch the object.
            reach_x, reach_y = halves[k, 0] + (x1 - x0) / 2, halves[k, 1] + (y1 - y0) / 2
            column, wide = (
                (a * middle_x + c * middle_y) / norm - centres[k, 0],
                (abs(a) * reach_x + abs(c) * reach_y) / norm,
            )
            row, tall = (
                (b * middle_x + d * middle_y) / norm - centres[k, 1],
                (abs(b) * reach_x + abs(d) * reach_y) / norm,
            )
            for y in range(max(int(row - tall), 0), min(int(row + tall) + 1, rows)):
                for x in range(max(int(column - wide), 0), min(int(column + wide) + 1, columns)):
                    if scores[k, y, x] == -np.inf:
                        continue
                    u, v = x + centres[k, 0], y + centres[k, 1]
                    centre_x, centre_y = a * u + b * v + shift_x, c * u + d * v + shift_y
                    left, right = max(centre_x - halves[k, 0], 0.0), min(centre_x + halves[k, 0], width)
                    top, bottom = max(centre_y - halves[k, 1], 0.0), min(centre_y + halves[k, 1], height)
                    shared = max(min(right, x1) - max(left, x0), 0.0) * max(
                        min(bottom, y1) - max(top, y0), 0.0
                    )
                    if shared == 0:
                        continue
                    own = (right - left) * (bottom - top)
                    overlap = shared / (
                        own if objects[index]["crowd"] else own + (x1 - x0) * (y1 - y0) - shared
                    )
                    overlaps[k, y, x] = max(overlaps[k, y, x], overlap)
                    for cap in range(len(enough) * wanted[index]):
                        # Rounded, so that windows that fit equally well compete on score.
                        fit, held = np.floor(min(overlap, enough[cap]) * 1e6 + 0.5) / 1e6, best[index, cap]
                        if fit > held["fit"] or (fit == held["fit"] and scores[k, y, x] > held["score"]):
                            held["fit"], held["score"] = fit, scores[k, y, x]
                            held["position"][0], held["position"][2], held["position"][3] = k, y, x


@kernel
def wrong_peaks(scores: Array, overlaps: Array, cutoff: float, limit: float) -> Array:
    """Flat indices of windows with overlap under ``limit`` that beat the cutoff and such neighbours."""
    count, rows, columns = scores.shape
    peaks = np.empty(scores.size, np.int64)
    found = 0
    for k in range(count):
        for y in range(rows):
            for x in range(columns):
                score = scores[k, y, x]
                if score > cutoff and overlaps[k, y, x] < limit:
                    beaten = False
                    for v in range(max(y - 1, 0), min(y + 2, rows)):
                        for u in range(max(x - 1, 0), min(x + 2, columns)):
                            beaten |= scores[k, v, u] > score and overlaps[k, v, u] < limit
                    peaks[found] = (k * rows + y) * columns + x
                    found += not beaten
    return peaks[:found]
