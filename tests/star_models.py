"""Small random star models, and their scores by brute force."""

from itertools import product

import numpy as np

from hingebox.features.hog import Hog
from hingebox.features.pyramid import Pyramid, PyramidSpec
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.template import Aspect, Template


def random_template(random, label, features, parts, **switches):
    aspects = []
    for _ in range(random.integers(1, 3)):
        box, context = tuple(random.integers(3, 8, 2).tolist()), int(random.integers(2))
        anchors = random.integers(0, 2 * (np.add(box, 2 * context)) - 5, (random.integers(1, 4) * parts, 2))
        aspects.append(Aspect(box, context, anchors))
    template = Template(label, features, tuple(aspects), overhang=0.4, **switches)
    weights = random.normal(0, 0.1, template.layout.size)
    for index in range(len(aspects)):
        stiffness = template.layout.view(weights, f"deformation{index}")[:, 2:]
        stiffness[:] = random.uniform(0.002, 0.1, stiffness.shape)
    return template, weights.astype(np.float32)


def random_model(random, parts=True, displacement=4, classes=2, **switches):
    """The model, its templates and their weights."""
    features = Hog(colour=bool(random.integers(2)), origin=int(random.integers(2)))
    templates, weights = zip(
        *(random_template(random, k, features, parts, **switches) for k in range(classes)), strict=True
    )
    components = tuple(
        c for template, w in zip(templates, weights, strict=True) for c in template.components(w)
    )
    names = tuple("abcdef"[:classes])
    model = StarModel(names, ((40.0, 120.0),) * classes, components, PyramidSpec(features, 2), displacement)
    return model, templates, weights


def random_image(random, low=48, high=90):
    height, width = random.integers(low, high, 2)
    coarse = random.integers(0, 200, (height // 5 + 1, width // 5 + 1, 3)).repeat(5, 0).repeat(5, 1)
    return (coarse[:height, :width] + random.integers(0, 56, (height, width, 3))).astype(np.uint8)


def scanned_levels(model, pixels):
    levels, pyramid = model.levels(model.size_ranges), Pyramid(pixels, model.spec)
    return [
        each
        for chain in model.scanner.chains(pyramid, levels)
        for each in model.scanner.scan(pyramid, chain, levels)
    ]


def responses(cells, weights, outside, margin):
    """The direct correlation, at top-left cells from ``-margin`` to ``size + margin - 1``."""
    height, width, _ = weights.shape
    rows, columns = np.add(cells.shape[:2], 2 * np.asarray(margin))
    padded = np.tile(outside.astype(float), (rows + height, columns + width, 1))
    padded[margin[0] : rows - margin[0], margin[1] : columns - margin[1]] = cells
    return sum(
        padded[y : y + rows, x : x + columns] @ weights[y, x] for y, x in product(range(height), range(width))
    )


def brute_force_score(model, component, scanned, row, column):
    margin, features = model.scanner.margin, model.spec.features
    score = component.bias + component.fine_bias * (scanned.level < model.fine_below)
    score += responses(scanned.cells, component.root, features.outside, margin)[
        row + margin[0], column + margin[1]
    ]
    for part, anchor, cost in zip(component.parts, component.anchors, component.deformation, strict=True):
        table = responses(scanned.part_cells, part, features.outside, margin)
        rest = 2 * np.array([row, column]) + features.origin + anchor + margin
        dy, dx = np.indices(table.shape) - rest[:, None, None]
        allowed = np.maximum(abs(dy), abs(dx)) <= (
            np.inf if model.displacement is None else model.displacement
        )
        score += (table - np.stack([dx, dy, dx**2, dy**2], axis=2) @ cost)[allowed].max()
    return score
