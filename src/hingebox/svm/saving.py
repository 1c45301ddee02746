"""A ready problem's model as one safetensors file: arrays, and JSON that refers to them."""

import json
import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise
from scipy import sparse

from hingebox.errors import HingeboxError
from hingebox.storage import replacing
from hingebox.svm.blocks import Array
from hingebox.svm.kernel_store import Expansion
from hingebox.svm.kernels import NAMED

_KEY, _VERSION = "hingebox.svm", 1
_RESULTS = (
    "objective_",
    "duality_gap_",
    "certified_",
    "primal_curve_",
    "dual_curve_",
    "n_iter_",
    "feature_names_in_",
)
_READY = ("Binary", "Chain", "Hierarchy", "Multiclass", "Multilabel")


def _ready(name: str) -> Any:
    """The only import from a higher layer: a file names its problem, and only these classes can be named."""
    return getattr(import_module("hingebox.problems"), name) if name in _READY else None


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """JSON for a value. Anything but a number, text or None becomes ``[kind, content]``."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if sparse.issparse(value):
        return ["sparse", _encode(((value.data, value.indices, value.indptr), value.shape), arrays)]
    if isinstance(value, Mapping):
        return ["dict", _encode(list(value.items()), arrays)]
    if isinstance(value, list | tuple | range):
        return ["tuple" if isinstance(value, tuple) else "list", [_encode(item, arrays) for item in value]]
    if hasattr(value, "__array__"):
        value = np.asarray(value)
        if value.dtype.kind not in "biuf":
            return ["text" if value.dtype.kind == "U" else "objects", _encode(value.tolist(), arrays)]
        arrays[name := str(len(arrays))] = np.array(value, order="C")
        return ["array", name]
    for name, kind in NAMED.items():
        if type(value) is kind:
            return ["kernel", _encode((name, vars(value)), arrays)]
    if type(value) is _ready(type(value).__name__):
        return ["problem", _encode((type(value).__name__, vars(value)), arrays)]
    raise HingeboxError(
        f"a model with a {type(value).__name__} of your own cannot be saved this way; pickle it"
    )


def _decode(value: Any, file: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind == "array":
        return file.get_tensor(content)
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(_decode(item, file) for item in content)
    content = _decode(content, file)
    if kind == "problem":
        problem = object.__new__(_ready(content[0]))
        vars(problem).update(content[1])
        return problem
    if kind == "kernel":
        return NAMED[content[0]](**content[1])
    if kind == "sparse":
        matrix = sparse.csr_array(*content)
        matrix.check_format()
        return matrix
    return dict(content) if kind == "dict" else np.array(content, {"text": str, "objects": object}[kind])


def save(svm: Any, path: str | os.PathLike[str]) -> None:
    settings, frozen = svm.get_params(deep=False), svm._frozen
    del settings["executor"]
    if isinstance(settings["random_state"], np.random.RandomState):
        settings["random_state"] = None
    arrays: dict[str, Array] = {}
    results = {name: getattr(svm, name) for name in _RESULTS if hasattr(svm, name)}
    weights = vars(frozen) | {"names": ()} if isinstance(frozen, Expansion) else frozen
    content = [_VERSION, _encode((settings, svm.problem_, weights, results), arrays)]
    with replacing(path) as scratch:
        scratch.write_bytes(serialise(arrays, {_KEY: json.dumps(content)}))


def load(kind: Any, path: str | os.PathLike[str]) -> Any:
    try:
        with safe_open(path, "numpy") as file:
            version, content = json.loads(file.metadata()[_KEY])
            if version != _VERSION:
                raise HingeboxError(f"{path} has format version {version}; upgrade hingebox to read it")
            settings, problem, weights, results = _decode(content, file)
        frozen = Expansion(**weights) if isinstance(weights, dict) else weights
        svm, layout = kind(**settings), problem.layout(kernelised=isinstance(frozen, Expansion))
        svm._adopt(problem, layout, frozen, None)
    except HingeboxError:
        raise
    except OSError as error:
        raise HingeboxError(f"cannot read {path}: {error}") from error
    except (SafetensorError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise HingeboxError(f"{path} is not a model that StructuredSVM.save wrote, or is damaged") from error
    vars(svm).update({name: results[name] for name in _RESULTS if name in results})
    return svm
