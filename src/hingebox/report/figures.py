"""Pictures of a model: its filters, and its scores over an image. No window is opened, nor a backend chosen."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from hingebox.boxes import Array
from hingebox.data.problems import some_of
from hingebox.errors import HingeboxError, warn
from hingebox.features.hog import Hog
from hingebox.methods.model import Model
from hingebox.methods.star.component import Component
from hingebox.methods.star.model import StarModel
from hingebox.report.drawing import class_colour

if TYPE_CHECKING:
    from hingebox.detector.score_maps import ScoreMaps

_MOST_TEMPLATES = 60
_GLYPH = 21
"""Pixels across a part's cell."""
_INCHES = 2.6
_COSTLIEST = 0.5
"""The cost that is drawn white."""


def draw_filters(model: Model, classes: Sequence[str]) -> Image.Image:
    """For each template, without its mirror image: the root, the parts where they rest, and their costs."""
    if not isinstance(model, StarModel) or not isinstance(model.spec.features, Hog):
        raise HingeboxError(
            "only parts, rigid and truncation models on HOG have filters of edges to draw; "
            "`detect --draw` and `eval --report` show what this one does"
        )
    templates: dict[tuple[str, int], Component] = {}
    for component in model.components:
        if component.shown == 1 and model.classes[component.label] in classes:
            templates.setdefault((model.classes[component.label], component.aspect), component)
    if len(templates) > _MOST_TEMPLATES:
        rest = list(dict.fromkeys(name for name, _ in list(templates)[_MOST_TEMPLATES:]))
        warn(f"Only {_MOST_TEMPLATES} templates fit in one picture; choose classes to see {some_of(rest)}")
    shown, panels = (
        list(templates.items())[:_MOST_TEMPLATES],
        3 if any(len(c.parts) for c in templates.values()) else 1,
    )
    figure, axes = _grid(len(shown) * panels, 6 if len(shown) > 3 else panels if panels > 1 else 3)
    for index, ((name, aspect), component) in enumerate(shown):
        root, *others = axes[index * panels : (index + 1) * panels]
        height, width = component.root.shape[:2]
        root.imshow(_glyphs(component.root, 2 * _GLYPH), "gray", vmin=0, extent=(0, width, height, 0))
        _outline(root, component.window, class_colour(0))
        _title(root, f"{name}, template {aspect + 1}")
        if len(component.parts):
            _draw_parts(component, *others)
    return _picture(figure)


def _draw_parts(component: Component, filters: Any, costs: Any) -> None:
    height, width = component.root.shape[:2]
    size = np.array(component.parts.shape[1:3])
    corners = np.hstack([component.anchors, component.anchors + size])[:, [1, 0, 3, 2]] / 2
    glyphs = [_glyphs(part, _GLYPH) for part in component.parts]
    dy, dx = np.meshgrid(*(np.linspace(-side / 2, side / 2, 49) for side in size), indexing="ij")
    cost = np.stack([dx, dy, dx**2, dy**2], axis=2) @ component.deformation.T
    left, top = np.minimum(corners[:, :2].min(axis=0), 0)
    right, bottom = np.maximum(corners[:, 2:].max(axis=0), (width, height))
    for axes, title in ((filters, "parts"), (costs, f"cost of moving: black 0, white {_COSTLIEST}")):
        axes.add_patch(Rectangle((0, 0), width, height, color="#555", zorder=-1))
        for part, (x0, y0, x1, y1) in enumerate(corners):
            values, white = (
                (glyphs[part], np.quantile(glyphs, 0.997))
                if axes is filters
                else (cost[..., part], _COSTLIEST)
            )
            axes.imshow(values, "gray", vmin=0, vmax=white or 1, extent=(x0, x1, y1, y0))
            _outline(axes, corners[part], class_colour(part))
        axes.set(xlim=(left, right), ylim=(bottom, top))
        _title(axes, title)


def _glyphs(weights: Array, side: int) -> Array:
    """In each cell, a stroke along each edge direction, as bright as the weight in its favour."""
    favoured = np.maximum(weights[..., :9] + weights[..., 9:18] + 2 * weights[..., 18:27], 0)
    y, x = np.mgrid[:side, :side] - (side - 1) / 2
    gradient = np.arange(9)[:, None, None] * np.pi / 9
    strokes = np.clip(side / 40 + 0.6 - abs(x * np.cos(gradient) + y * np.sin(gradient)), 0, 1)
    cells = (favoured[..., None, None] * strokes * (np.hypot(x, y) < side / 2)).max(axis=2)
    return cells.transpose(0, 2, 1, 3).reshape(len(weights) * side, -1)


def draw_score_maps(maps: "ScoreMaps") -> Image.Image:
    """Each class's scores over the image in grey, with a line around what beats its threshold."""
    height, width = maps.thumbnail.shape
    figure, panels = _grid(len(maps), min(len(maps), 3), 1.8, float(np.clip(height / width, 0.3, 2)))
    for axes, (name, scores) in zip(panels, maps.items(), strict=True):
        threshold, seen = maps.thresholds[name], np.maximum(scores, maps.lowest[name])
        axes.imshow(maps.thumbnail, "gray", vmin=0, vmax=255)
        heat = axes.imshow(
            seen, "inferno", alpha=0.6, vmin=maps.lowest[name], vmax=max(seen.max(), threshold)
        )
        if seen.min() < threshold < seen.max() and min(height, width) > 1:
            axes.contour(seen, [threshold], colors="cyan", linewidths=0.8, linestyles="solid")
        figure.colorbar(heat, ax=axes, shrink=0.8, pad=0.02).ax.axhline(threshold, color="cyan")
        _title(axes, name)
    return _picture(figure)


def _grid(count: int, columns: int, scale: float = 1, shape: float = 1) -> tuple[Figure, list[Any]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((columns * _INCHES * scale, rows * (_INCHES * scale * shape + 0.3)), dpi=110)
    width, height = figure.get_size_inches()
    figure.subplots_adjust(0.1 / width, 0.1 / height, 1 - 0.2 / width, 1 - 0.3 / height, 0.1, 0.16)
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels:
        axes.set_axis_off()
    return figure, panels


def _outline(axes: Any, box: Array, colour: str) -> None:
    axes.add_patch(Rectangle((box[0], box[1]), *(box[2:] - box[:2]), fill=False, color=colour, clip_on=False))


def _title(axes: Any, text: str) -> None:
    text = text if len(text) < 40 else f"{text[:22]}…{text[-16:]}"
    axes.set_title(text, fontsize=9, parse_math=False, usetex=False)


def _picture(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
