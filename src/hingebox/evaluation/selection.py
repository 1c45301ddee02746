"""The ways in which a user may choose among detections."""

import math
from numbers import Real

from hingebox.errors import HingeboxError


def check_selection(
    threshold: float | None, all: bool, min_confidence: float | None, calibrated: bool
) -> None:
    if (threshold is not None) + bool(all) + (min_confidence is not None) > 1:
        raise HingeboxError("give only one of threshold, all and min_confidence")
    if threshold is not None and (not isinstance(threshold, Real) or math.isnan(threshold)):
        raise HingeboxError(f"the threshold must be one number, not {threshold!r}")
    if min_confidence is None:
        return
    if not isinstance(min_confidence, Real) or not 0 <= float(min_confidence) <= 1:
        raise HingeboxError(f"the least confidence must lie between 0 and 1, not {min_confidence!r}")
    if not calibrated:
        raise HingeboxError(
            "this model gives no confidences, which are fitted on held-out images; "
            "select by threshold, or train it again with validation"
        )
