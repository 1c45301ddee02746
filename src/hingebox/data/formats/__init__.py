"""Label formats, one file each. ``catalogue`` lists them."""
