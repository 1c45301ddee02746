"""A star model's fields as JSON values and arrays, and back, within the limits that the kernels rely on."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.features.hog import Hog
from hingebox.features.network.templates import NetworkFeatures
from hingebox.features.pyramid import PyramidSpec
from hingebox.methods.star.component import Component
from hingebox.search.filter_bank import SUPPORT

MOST_COMPONENTS = 4096
MOST_PARTS = 32
LONGEST_ROOT = 64
MOST_LEVELS_PER_OCTAVE = 32
FURTHEST_DISPLACEMENT = 32
MOST_ROTATIONS = 72

_WEIGHTS = ("root", "parts", "deformation")
_OPTIONAL_ARRAYS = ("box_prediction", "pruning")


def encode(model: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Array]]:
    values = dict(model)
    arrays: dict[str, Array] = {}
    features = model["spec"].features
    if isinstance(features, Hog):
        values["spec"] = asdict(model["spec"])
    else:
        network, arrays = features.state()
        values["spec"] = vars(model["spec"]) | {"features": {"network": network}}
    values["size_ranges"] = [[low, None if math.isinf(high) else high] for low, high in model["size_ranges"]]
    values["components"] = []
    for index, component in enumerate(model["components"]):
        fields = vars(component).copy()
        arrays |= {f"{index}.{name}": fields.pop(name).astype(np.float32) for name in _WEIGHTS}
        values["components"].append({name: np.asarray(value).tolist() for name, value in fields.items()})
    del values["cascaded"], values["most_hits"]
    for name in _OPTIONAL_ARRAYS:
        if (array := values.pop(name)) is not None:
            arrays[name] = array
    return values, arrays


def decode(values: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    stored = values["spec"]["features"]
    features = NetworkFeatures.from_state(stored["network"], arrays) if "network" in stored else Hog(**stored)
    spec = PyramidSpec(**values["spec"] | {"features": features})
    _require(len(values["components"]) <= MOST_COMPONENTS, f"at most {MOST_COMPONENTS} components")
    components = tuple(_component(fields, index, arrays) for index, fields in enumerate(values["components"]))
    model = {
        **values,
        "classes": tuple(map(str, values["classes"])),
        "size_ranges": tuple(
            (float(low), math.inf if high is None else float(high)) for low, high in values["size_ranges"]
        ),
        "components": components,
        "spec": spec,
        "roundness": tuple(map(float, values["roundness"])),
        "cascaded": False,
        "most_hits": None,
        **{name: arrays.get(name) for name in _OPTIONAL_ARRAYS},
    }
    check(model)
    return model


def _component(stored: Mapping[str, Any], index: int, arrays: Mapping[str, Array]) -> Component:
    fields: dict[str, Any] = {
        name: np.array(value) if isinstance(value, list) else value for name, value in stored.items()
    }
    fields["anchors"] = np.array(stored["anchors"], int).reshape(-1, 2)
    fields |= {name: arrays[f"{index}.{name}"] for name in _WEIGHTS}
    return Component(**fields)


def check_density(levels_per_octave: int) -> None:
    _require(
        np.ndim(levels_per_octave) == 0 and _whole(levels_per_octave, 1, MOST_LEVELS_PER_OCTAVE),
        f"1 to {MOST_LEVELS_PER_OCTAVE} levels an octave",
    )


def check(model: Mapping[str, Any]) -> None:
    spec, components, displacement = model["spec"], model["components"], model["displacement"]
    check_density(spec.levels_per_octave)
    _require(
        spec.finest_cell in (2, 4) and _whole(spec.fewest_cells, 1, LONGEST_ROOT),
        "a pyramid of 2- or 4-pixel cells",
    )
    _require(
        _whole(spec.features.origin, 0, 1) and isinstance(spec.features.colour, bool), "known HOG settings"
    )
    _require(_whole(model["fine_below"], -1000, 1000), "a whole number for fine_below")
    _require(
        displacement is None or _whole(displacement, 0, FURTHEST_DISPLACEMENT),
        f"parts that move at most {FURTHEST_DISPLACEMENT} cells",
    )
    _require(_whole(model["rotations"], 1, MOST_ROTATIONS), f"1 to {MOST_ROTATIONS} rotations")
    _require(
        len(model["roundness"]) == len(model["classes"]) * (model["rotations"] > 1),
        "an outline for each turning class",
    )
    _require(all(0 <= share <= 1 for share in model["roundness"]), "roundness from 0 to 1")
    labels = [component.label for component in components]
    _require(
        all(_whole(label, 0, len(model["classes"]) - 1) for label in labels), "a class for every component"
    )
    _require(bool(labels) and labels == sorted(labels), "components in class order")
    _require(len(model["size_ranges"]) == len(model["classes"]), "a size range for every class")
    _require(all(1 <= low <= high for low, high in model["size_ranges"]), "size ranges from 1 pixel up")
    for component in components:
        _check_component(component, spec.features.channels)
        _require(
            displacement is not None or (component.deformation[:, 2:] > 0).all(), "positive quadratic costs"
        )
    parts = max(len(component.parts) for component in components)
    if (pruning := model["pruning"]) is not None:
        _require(pruning.shape == (len(components), parts), "cascade thresholds for every part")
    if (prediction := model["box_prediction"]) is not None:
        inputs = 3 + 2 * parts
        _require(prediction.shape == (len(components), inputs, 4), "box prediction for every component")


def _check_component(component: Component, channels: int) -> None:
    root, parts, count = component.root, component.parts, len(component.parts)
    _require(
        root.ndim == 3 and parts.ndim == 4 and root.shape[2] == parts.shape[3] == channels,
        f"filters of {channels} channels",
    )
    _require(_whole(root.shape[:2], 1, LONGEST_ROOT), f"roots of 1 to {LONGEST_ROOT} cells a side")
    _require(
        count <= MOST_PARTS and _whole(parts.shape[1:3], 1, SUPPORT),
        f"at most {MOST_PARTS} parts of up to {SUPPORT} cells a side",
    )
    _require(
        component.anchors.shape == (count, 2) and component.deformation.shape == (count, 4),
        "an anchor and a cost for every part",
    )
    _require(_whole(component.anchors, -LONGEST_ROOT, 3 * LONGEST_ROOT), "anchors near their root")
    for overhang in (component.overhang, component.part_overhang):
        _require(
            np.shape(overhang) == (2,) and _whole(overhang, 0, 2 * LONGEST_ROOT + 2),
            f"overhangs of at most {2 * LONGEST_ROOT + 2} cells",
        )
    window = component.window
    _require(
        window.shape == (4,)
        and (abs(window) <= 2 * LONGEST_ROOT).all()
        and (window[2:] - window[:2] >= 0.25).all(),
        "a window on each root",
    )
    _require(
        math.isfinite(component.bias + component.fine_bias + component.aspect) and 0 < component.shown <= 1,
        "finite biases",
    )


def _whole(value: Any, least: int, greatest: int) -> bool:
    numbers = np.asarray(value)
    return numbers.dtype.kind in "iu" and bool(((least <= numbers) & (numbers <= greatest)).all())


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise HingeboxError(f"a star model must have {what}")
