"""Learning the cascade's thresholds from how its estimates follow the final score.

The best windows of some images are followed to the end. Each stage's estimate is regressed on their final
scores, and its threshold lies a margin below where a window that ends at `_LEAST_SCORE` should then be.
No labels are needed.
"""

from collections.abc import Iterable

import numpy as np

from hingebox.boxes import Array
from hingebox.features.pyramid import CELL, Pyramid
from hingebox.features.resize import SMALLEST_SIDE, resize
from hingebox.methods.star.cascade import Cascade
from hingebox.methods.star.scan import COMPONENT

_LEAST_SCORE = -1.05
"""Training holds background at about −1, so little that is useful scores lower than this."""
_MARGIN = 0.8
"""In standard deviations of the first estimate. Later ones are surer, and cheap to be generous with."""
_CELLS_TO_MOVE = 22
"""A picture is this much larger than the largest root."""
_BEST_SHARE = 0.2
_LEAST_WINDOWS = 30
_NEVER = -1e30


def learn_pruning(cascade: Cascade, images: Iterable[Array], cell: float = CELL) -> Array:
    """From made-up clutter, and from the middle of each image, with root cells of ``cell`` pixels."""
    components = cascade.scanner.components
    side = CELL * (int(cascade.scanner.root_sizes.max()) + _CELLS_TO_MOVE)
    pictures = [_clutter(side), *(_middle(image, side, cell / CELL) for image in images)]
    samples = [_best_windows(cascade, picture) for picture in pictures]
    owners, sums = (np.concatenate(column) for column in zip(*samples, strict=True))
    # A template and its mirror image pool their windows.
    _, pools = np.unique(
        [(c.label, c.aspect, c.shown, len(c.parts)) for c in components], axis=0, return_inverse=True
    )
    return np.array(
        [_thresholds(sums[pools[owners] == pool]) for pool in range(pools.max() + 1)], np.float32
    )[pools]


def _middle(image: Array, side: int, shrinking: float) -> Array:
    """At most ``side`` pixels square, after it is shrunk."""
    reach = round(side * shrinking)
    top, left = np.maximum(np.subtract(image.shape[:2], reach) // 2, 0)
    crop = image[top : top + reach, left : left + reach]
    height, width = (round(length / shrinking) for length in crop.shape[:2])
    if min(height, width, *crop.shape[:2]) < SMALLEST_SIDE:
        return crop
    return np.moveaxis(resize(crop, height, width), 0, 2)


def _best_windows(cascade: Cascade, picture: Array) -> tuple[Array, Array]:
    """The component of each, and its estimate after each number of parts."""
    scanner = cascade.scanner
    count, stages = scanner.has_part.shape
    pyramid, step = Pyramid(picture, scanner.spec), scanner.spec.levels_per_octave
    everything, levels = np.full((count, 1 + stages), _NEVER, np.float32), np.tile((0, step), (count, 1))
    batches = [(np.empty((0, 4), int), np.empty((0, 1 + stages)))]
    for chain in pyramid.chains(range(-step, step + 1))[:1]:
        batches += [batch[:2] for batch in cascade.follow(pyramid, levels, everything, chain)]
    positions, estimates = (np.concatenate(column) for column in zip(*batches, strict=True))
    owner = positions[:, COMPONENT]
    order, counts = np.lexsort((-estimates[:, -1], owner)), np.bincount(owner, minlength=count)
    ranks = np.arange(len(order)) - (counts.cumsum() - counts).repeat(counts)
    best = order[ranks < _BEST_SHARE * counts.repeat(counts)]
    return owner[best], estimates[best]


def _thresholds(sums: Array) -> Array:
    if len(sums) < _LEAST_WINDOWS or not np.ptp(sums[:, -1]) > 1e-3:
        return np.full(sums.shape[1] - 1, _NEVER)
    means, covariance = sums.mean(axis=0), np.cov(sums.T)
    slopes = covariance[-1] / covariance[-1, -1]
    deviation = np.sqrt(max(covariance[0, 0] - slopes[0] * covariance[-1, 0], 0))
    thresholds = means + slopes * (_LEAST_SCORE - means[-1]) - _MARGIN * deviation
    return thresholds[:-1]


def _clutter(side: int) -> Array:
    """Overlapping shapes of many sizes, whose edges are distributed much as a photograph's are."""
    from PIL import Image, ImageDraw, ImageFilter

    # NumPy keeps this generator's stream the same in every release.
    random, count = np.random.RandomState(0), side * side // 100
    sizes = np.minimum(3 / random.uniform(size=count), side)
    sizes = sizes[np.argsort(-sizes * random.lognormal(0, 0.5, count)), None]
    centres, halves = random.uniform(0, 2 * side, (count, 2)), sizes * random.lognormal(0, 0.6, (count, 2))
    colours = (
        (random.uniform(20, 235, (count, 1)) + random.normal(0, 25, (count, 3))).clip(0, 255).astype(int)
    )
    image = Image.new("RGB", (2 * side, 2 * side), "grey")
    canvas, boxes = ImageDraw.Draw(image), np.hstack([centres - halves, centres + halves])
    for index, (box, colour) in enumerate(zip(boxes.tolist(), colours.tolist(), strict=True)):
        (canvas.ellipse if index % 3 else canvas.rectangle)(box, tuple(colour))
    blurred = image.reduce(2).filter(ImageFilter.GaussianBlur(1.5))
    return (np.asarray(blurred) + random.normal(0, 2, (side, side, 3))).clip(0, 255).astype(np.uint8)
