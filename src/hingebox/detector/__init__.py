"""The trained detector and its file."""
