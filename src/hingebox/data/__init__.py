"""Labelled images: reading, checking and writing them."""
