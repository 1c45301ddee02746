"""Amounts of memory and time, as users write them."""

import math
import re

from hingebox.errors import HingeboxError

_LEAST_MEMORY = 64 << 20
_NUMBER = r"(\d+\.?\d*|\.\d+)\s*"
_DURATION = _NUMBER + r"(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?|$)\s*"


def memory_bytes(memory: int | str) -> int:
    match = re.fullmatch(_NUMBER + r"([KMGT]?)I?B?", str(memory).strip().upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if size < _LEAST_MEMORY:
        raise HingeboxError(f"memory must be a size of 64MB or more, such as 2GB, not {memory!r}")
    return size


def limit_seconds(limit: float | str | None) -> float:
    """A bare number is seconds."""
    if limit is None:
        return math.inf
    text, units = str(limit).strip().lower(), {"h": 3600, "m": 60}
    terms = re.findall(_DURATION, text) if not re.sub(_DURATION, "", text) else []
    seconds = sum(float(number) * units.get(unit[:1], 1) for number, unit in terms)
    # "1h30" could mean minutes or seconds.
    if not seconds or (len(terms) > 1 and not terms[-1][1]):
        raise HingeboxError(f"the time limit must be a duration such as 90s, 5m or 1h30m, not {limit!r}")
    return seconds
