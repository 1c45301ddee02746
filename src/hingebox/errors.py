"""What hingebox raises and warns when the input, not the program, is at fault."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class HingeboxError(ValueError):
    """Bad input. The message names the file or value, and the mend."""


class HingeboxWarning(UserWarning):
    """Something was set aside or assumed, and the work went on."""


def warn(message: str) -> None:
    warnings.warn(message, HingeboxWarning, stacklevel=3)


@contextmanager
def needing(extra: str, feature: str) -> Iterator[None]:
    """Turns a failed import of an extra's library into a message that says what to install."""
    try:
        yield
    except ImportError as error:
        # Double quotes are the ones that every shell, cmd.exe included, takes.
        raise HingeboxError(
            f'{feature} cannot work without the "{extra}" extra ({error}). '
            f'Install it with: pip install "hingebox[{extra}]"'
        ) from error
