"""The one rule that brings deep samples onto 0..255.

A model trained on deep images stores a window, ``[black, white]``. The window widens for an
image that exceeds it and never narrows, so an empty field is not stretched into texture.
"""

from collections.abc import Sequence

import numpy as np

from hingebox.boxes import Array
from hingebox.errors import HingeboxError

Intensity = Sequence[float] | None
_BIT_DEPTHS = (8, 10, 12, 14, 16, 24, 32, 64)
# Resampling overshoots a float image's range a little.
_OVERSHOOT = 0.1
# Fractions that peak between 1 and this could be bright on 0..1 or dark on 0..255.
_CLEARLY_BYTES = 16
_ROWS_AT_ONCE = 256


def value_range(samples: Array) -> tuple[float, float]:
    """The lowest and highest values that fill a 2x2 block, which no hot or dead pixel does."""
    if samples.dtype.kind == "f" and not np.isfinite([samples.min(), samples.max()]).all():
        raise HingeboxError("it holds NaN or infinite values; replace them, as numpy.nan_to_num does")
    if min(samples.shape[:2]) < 2:
        return float(samples.min()), float(samples.max())
    low, high = np.inf, -np.inf
    for top in range(0, len(samples) - 1, _ROWS_AT_ONCE):
        strip = samples[top : top + _ROWS_AT_ONCE + 1]
        rows = np.maximum(strip[1:], strip[:-1])
        low = min(low, float(np.maximum(rows[:, 1:], rows[:, :-1]).min()))
        rows = np.minimum(strip[1:], strip[:-1], out=rows)
        high = max(high, float(np.minimum(rows[:, 1:], rows[:, :-1]).max()))
    return min(low, high), max(low, high)


def window_for(samples: Array, intensity: Intensity) -> tuple[float, float]:
    """The black and white of one deep image."""
    low, high = value_range(samples)
    if intensity is None:
        black, white = _implied_window(samples, low, high)
    else:
        black, white = min(intensity[0], low), max(intensity[1], high)
        if samples.dtype.kind == "f" and low >= 0 and 0 < high <= 1 and white > _CLEARLY_BYTES:
            raise HingeboxError(
                f"its values lie in 0..1, but the model's images ran from {intensity[0]:g} to "
                f"{intensity[1]:g}; pass the values unscaled"
            )
    return black, white


def to_byte_range(samples: Array, black: float, white: float) -> Array:
    """Deep samples as float32 on 0..255."""
    scaled = np.subtract(samples, black, dtype=np.result_type(samples.dtype, np.float32))
    scaled *= 255 / (white - black)
    return np.clip(scaled, 0, 255, out=scaled).astype(np.float32, copy=False)


def _implied_window(samples: Array, low: float, high: float) -> tuple[float, float]:
    """For a model that has seen only 8-bit images: the smallest usual range that holds the samples."""
    if samples.dtype.kind == "f":
        if low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
            return 0, 1
        if low >= -_OVERSHOOT * high and _CLEARLY_BYTES <= high <= 255 * (1 + _OVERSHOOT):
            return 0, 255
        if low < 0 or high >= 2**32 or (samples != np.rint(samples)).any():
            raise HingeboxError(
                f"its float values run from {low:g} to {high:g}, which is clearly neither 0..1 nor 0..255; "
                "scale it to one of those"
            )
    black = min(low, 0)
    return black, black + next((2**bits - 1 for bits in _BIT_DEPTHS if high - black < 2**bits), high - black)
