"""Polygons and turned shapes as boxes with an angle."""

import math

import numpy as np

from hingebox.boxes import Array

OUTLINE_EXTRAS = ("angle", "length", "breadth")


def orient(points: Array, counts: Array) -> Array:
    """Rows of angle, length and breadth for polygons whose ``counts`` vertices lie end to end in ``points``.

    The angle is that of the long axis, in degrees anticlockwise as displayed, in (-90, 90]. It is NaN
    for a polygon with no area, and for an upright rectangle, which tools write in place of an outline.
    """
    starts = np.cumsum(counts) - counts
    following = np.arange(1, len(points) + 1)
    following[starts + counts - 1] = starts

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    def extent(values: Array) -> Array:
        return np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)

    x, y = (points[:, axis] - np.repeat(points[starts, axis], counts) for axis in (0, 1))
    u, v = x[following], y[following]
    cross = x * v - u * y
    with np.errstate(all="ignore"):
        area = total(cross) / 2
        mean_x, mean_y = total((x + u) * cross) / (6 * area), total((y + v) * cross) / (6 * area)
        xx = total((x * x + x * u + u * u) * cross) / (12 * area) - mean_x**2
        yy = total((y * y + y * v + v * v) * cross) / (12 * area) - mean_y**2
        xy = total((x * (2 * y + v) + u * (y + 2 * v)) * cross) / (24 * area) - mean_x * mean_y
        turn = np.arctan2(2 * xy, xx - yy) / 2
        # A square has no long axis, so its first side stands in.
        square = (counts == 4) & (np.hypot(2 * xy, xx - yy) < 0.02 * (xx + yy))
        turn[square] = np.arctan2(v[starts], u[starts])[square]
        turn[(np.abs(area) < 1e-9) | (np.abs(area) > 0.999 * extent(x) * extent(y))] = np.nan
        cos, sin = np.repeat(np.cos(turn), counts), np.repeat(np.sin(turn), counts)
        angle = 90 - (90 + np.degrees(turn)) % 180
        return np.column_stack([angle, extent(x * cos + y * sin), extent(y * cos - x * sin)])


def turned_bounds(
    centre: tuple[float, float], width: float, height: float, degrees: float, ellipse: bool = False
) -> list[float]:
    """The upright box around a rectangle or ellipse that is turned about its centre."""
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    spans = (width * cos, height * sin), (width * sin, height * cos)
    across, down = (math.hypot(*span) / 2 if ellipse else sum(span) / 2 for span in spans)
    return [centre[0] - across, centre[1] - down, centre[0] + across, centre[1] + down]
