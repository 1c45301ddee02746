"""Whether confidences mean what they say."""

import numpy as np

from hingebox.boxes import Array

_BINS = 10


def reliability(confidences: Array, right: Array) -> tuple[Array, Array, Array]:
    """For each tenth of the scale that has detections: their count, mean confidence, and share that is right."""
    known = ~np.isnan(confidences)
    bins = np.clip(confidences[known] * _BINS, 0, _BINS - 1).astype(int)
    counts = np.bincount(bins)
    stated, shown = (
        np.bincount(bins, each[known])[counts > 0] / counts[counts > 0] for each in (confidences, right)
    )
    return counts[counts > 0], stated, shown


def calibration_error(confidences: Array, right: Array) -> float:
    """The expected calibration error (Naeini et al. 2015); NaN if there are no confidences."""
    counts, stated, shown = reliability(confidences, right)
    return float(np.average(abs(stated - shown), weights=counts)) if len(counts) else np.nan
