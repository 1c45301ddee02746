"""The methods that `train` offers, and the checking of their options."""

import math
import os
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from typing import Any, get_args

from hingebox.errors import HingeboxError
from hingebox.methods.pooled.options import PooledOptions
from hingebox.methods.star.options import PartsOptions, RigidOptions, TruncationOptions
from hingebox.methods.subwindow.options import SubwindowOptions

NETWORKS = ("resnet18", "dinov2")
"""Spelled out so that --help need not import NumPy."""


@dataclass(frozen=True)
class Method:
    options: type
    features: str
    package: str
    learner: str
    voting: float = 0.4
    """See `Suppression`; 0 for a search that has no steps to fall between."""
    demotes: bool = False
    """Whether its search itself lowers a box that lies within a better one, or loses to another class."""

    def learner_class(self) -> Any:
        return getattr(import_module(f"hingebox.methods.{self.package}.learner"), self.learner)


METHODS = {
    "parts": Method(PartsOptions, "hog", "star", "StarLearner"),
    "rigid": Method(RigidOptions, "hog", "star", "StarLearner"),
    "truncation": Method(TruncationOptions, "hog", "star", "StarLearner"),
    "subwindow": Method(SubwindowOptions, "words", "subwindow", "SubwindowLearner", voting=0.0),
    "pooled": Method(PooledOptions, "dinov2", "pooled", "PooledLearner", voting=0.0, demotes=True),
}


def value_type(option: Field[Any]) -> Any:
    """``int`` for a field of type ``int`` or ``int | None``."""
    return (get_args(option.type) or (option.type,))[0]


def is_network(features: Any) -> bool:
    """A published network's name, or a path to weights or to an ONNX file."""
    if not isinstance(features, str) or features in ("hog", "words"):
        return isinstance(features, os.PathLike)
    return (
        features in NETWORKS or Path(features).name != features or "." in features or Path(features).exists()
    )


def choose_method(name: str | None, features: Any) -> str:
    """The method named, or else the best for these features. Every method can use a network."""
    if name is not None and name not in METHODS:
        raise HingeboxError(f"there is no method {name!r}; choose from {', '.join(METHODS)}")
    if is_network(features):
        return name or "pooled"
    allowed = {key: method.features for key, method in METHODS.items() if name in (None, key)}
    for key, own in allowed.items():
        if features in (None, own):
            return key
    raise HingeboxError(
        f"{name or 'hingebox'} has no features {features!r}; use {', '.join(sorted({*allowed.values(), *NETWORKS}))} "
        "or the path of a network"
    )


def method_options(method: str, given: Mapping[str, Any]) -> Any:
    known = {option.name: option for option in fields(METHODS[method].options)}
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if name not in known:
            raise HingeboxError(f"the {method} method has no option {name!r}; it has {', '.join(known)}")
        _check(known[name], value)
    if given.get("min_size", 0) > given.get("max_size", math.inf):
        raise HingeboxError("min_size is above max_size; swap them")
    return METHODS[method].options(**{name: value_type(known[name])(value) for name, value in given.items()})


def _check(option: Field[Any], value: Any) -> None:
    kind, (least, greatest) = value_type(option), option.metadata.get("range", (1e-9, 1e9))
    if choices := option.metadata.get("choices"):
        fits, wanted = value in choices, f"one of {', '.join(choices)}"
    elif kind is bool:
        fits, wanted = value in (True, False), "True or False"
    else:
        fits = isinstance(value, Integral if kind is int else Real) and least <= value <= greatest
        wanted = f"a {'whole ' * (kind is int)}number from {least:g} to {greatest:g}"
    if not fits:
        raise HingeboxError(f"{option.name} must be {wanted}, not {value!r}")
