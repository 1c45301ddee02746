"""Mixtures of star models: the `parts`, `rigid` and `truncation` methods."""
