"""Searches over grids of cells and sets of boxes."""

from hingebox.lazy import lazy_exports

_EXPORTS = {
    "AdditiveScores": ".additive_scores",
    "BoxLimits": ".box_sets",
    "CellScores": ".cell_scores",
    "Found": ".branch_and_bound",
    "best_box": ".branch_and_bound",
    "best_boxes": ".branch_and_bound",
    "point_scores": ".cell_scores",
    "upper_bound": ".branch_and_bound",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
