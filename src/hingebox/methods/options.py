"""Declaring a method's options. `train` checks values against these fields, and the command makes flags of them."""

from dataclasses import field
from typing import Any


def option(default: Any, help: str, **limits: Any) -> Any:
    """A dataclass field. ``limits`` is ``choices=(...)`` or ``range=(least, greatest)``; numbers must be positive."""
    return field(default=default, metadata={"help": help, **limits})
