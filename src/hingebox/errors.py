"""What hingebox raises and warns when the input, not the program, is at fault."""

import warnings


class HingeboxError(ValueError):
    """Bad input. The message names the file or value, and the mend."""


class HingeboxWarning(UserWarning):
    """Something was set aside or assumed, and the work went on."""


def warn(message: str) -> None:
    warnings.warn(message, HingeboxWarning, stacklevel=3)
