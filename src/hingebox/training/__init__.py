"""From a dataset to a detector: held-out images, choices and the final fit."""
