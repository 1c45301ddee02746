"""Matching and average precision, on boxes alone."""
