"""Searches over grids of cells and sets of boxes."""
