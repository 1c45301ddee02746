"""The model file: safetensors arrays, and one JSON text under the metadata key ``hingebox``."""

import json
import math
import os
import zlib
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.search.suppression import Suppression
from hingebox.storage import replacing

FORMAT_VERSION = 2
_MODELS = {"star": "StarModel", "subwindow": "SubwindowModel", "pooled": "PooledModel"}
"""The only code that a file can name: each kind's class in ``methods/<kind>/model.py``."""
_STAGES = {"calibration": "Calibration", "context": "Context"}
"""What a detector may do to its model's scores: each class is in ``detector/<stage>.py``."""


def write(detector: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """``detector`` holds the fields of a `Detector`."""
    model = detector["model"]
    values, model_arrays = model.state()
    named = {f"model.{name}": array for name, array in model_arrays.items()}
    named |= {f"suppression.{name}": array for name, array in vars(detector["suppression"]).items()}
    for stage in _STAGES:
        if detector[stage] is not None:
            named |= {f"{stage}.{name}": array for name, array in detector[stage].state().items()}
    arrays = {name: np.array(array, order="C") for name, array in named.items()}
    header = {
        "format_version": FORMAT_VERSION,
        "kind": next(kind for kind, name in _MODELS.items() if name == type(model).__name__),
        "model": values,
        "crc32": _checksum(arrays),
        **{name: detector[name] for name in ("thresholds", "floors", "intensity", "training")},
    }
    content = save(arrays, {"hingebox": json.dumps(header, allow_nan=False)})
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def is_replaceable(path: Path) -> bool:
    """Whether an existing file is empty or one of our models, perhaps damaged, and not another program's."""
    try:
        with safe_open(path, "numpy") as file:
            return "hingebox" in (file.metadata() or {})
    except SafetensorError:
        return path.suffix == ".safetensors" or not path.stat().st_size


def read(path: Path) -> dict[str, Any]:
    """The fields of a `Detector`."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("hingebox")
            if text is not None:
                header = json.loads(text)
                if header["format_version"] <= FORMAT_VERSION:
                    return _fields(header, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except (
        SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise HingeboxError(
            f"{path} is damaged or is not a model ({cause}); copy or train it again"
        ) from error
    if text is None:
        raise HingeboxError(
            f"{path} is another program's safetensors file; give a model made by `hingebox train`"
        )
    raise HingeboxError(
        f"{path} has format version {header['format_version']}, "
        f"and this hingebox reads up to {FORMAT_VERSION}; upgrade hingebox"
    )


def _fields(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    if header["crc32"] != _checksum(arrays):
        raise ValueError("its weights do not match their checksum")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("some weights are not finite")
    name = _MODELS[header["kind"]]
    model_class = getattr(import_module(f"hingebox.methods.{header['kind']}.model"), name)
    model = model_class.from_state(header["model"], _under("model", arrays))
    stages = {
        stage: getattr(import_module(f"hingebox.detector.{stage}"), name).from_state(own, len(model.classes))
        for stage, name in _STAGES.items()
        if (own := _under(stage, arrays))
    }
    limits = [arrays[f"suppression.{name}"].astype(float) for name in ("overlap", "cover")]
    if any(limit.shape != (len(model.classes),) * 2 for limit in limits):
        raise ValueError("its suppression rule does not fit its classes")
    scores = {
        key: {name: float(header[key][name]) for name in model.classes} for key in ("thresholds", "floors")
    }
    if not all(math.isfinite(score) for by_class in scores.values() for score in by_class.values()):
        raise ValueError("some thresholds are not finite")
    intensity = header["intensity"] and [float(level) for level in header["intensity"]]
    if intensity is not None and not (
        len(intensity) == 2 and -math.inf < intensity[0] < intensity[1] < math.inf
    ):
        raise ValueError("its intensity window is not a black and a white level")
    outcomes = header["training"].get("classes", {}).values()
    if not all(isinstance(outcome.get("ap50", 0), int | float) for outcome in outcomes):
        raise ValueError("its training record holds a figure that is not a number")
    return {
        "model": model,
        "suppression": Suppression(limits[0], limits[1], float(np.clip(arrays["suppression.voting"], 0, 1))),
        "intensity": intensity,
        "training": dict(header["training"]),
        **scores,
        **stages,
    }


def _under(group: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    prefix = f"{group}."
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _checksum(arrays: Mapping[str, Array]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
