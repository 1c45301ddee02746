"""From pixels to grids of cells."""
