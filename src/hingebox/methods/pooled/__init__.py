"""Boxes scored by network features pooled within and around them, and tightened by regression."""
