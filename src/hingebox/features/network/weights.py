"""Finding a network's weights, and keeping the ONNX graphs made from them in a cache named by checksum."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from hingebox.errors import HingeboxError, needing
from hingebox.storage import check_writable, replacing

OWN_GRAPH = "onnx"
"""The architecture of a user's ONNX file."""
_FILE = "model.safetensors"
_GRAPH_VERSION = 1
"""Raise it when a builder changes, so that cached graphs are built again."""


@dataclass(frozen=True)
class Published:
    repository: str
    revision: str
    mark: str
    """A tensor by whose name this architecture's weights are known."""
    blocks: int
    """How many tensors have names that end like the mark, which tells it from its deeper relatives."""
    strides: tuple[int, ...]


PUBLISHED = {
    "resnet18": Published(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "layer1.0.conv2.weight",
        8,
        (4, 8, 16, 32),
    ),
    "dinov2": Published(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "encoder.layer.0.norm1.weight",
        12,
        (14,) * 4,
    ),
}


def weights_file(source: str | os.PathLike[str]) -> Path:
    """The file that a published name, a folder or a file stands for."""
    if source in PUBLISHED:
        return _download(PUBLISHED[str(source)])
    path = Path(source)
    path = path / _FILE if path.is_dir() else path
    if not path.is_file():
        raise HingeboxError(
            f"there is no file {path}; a network is {' or '.join(PUBLISHED)}, "
            f"a folder that holds {_FILE}, or an ONNX file"
        )
    return path


def checksum(path: Path) -> str:
    """The file's SHA-256; for an ONNX file that keeps its weights beside it, that of the two joined into one."""
    if architecture(path) == OWN_GRAPH:
        tensors = _own_graph(path, whole=False).graph.initializer
        if any(tensor.external_data for tensor in tensors):
            return hashlib.sha256(_own_graph(path, whole=True).SerializeToString()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_graph(path: Path, whole: bool) -> Any:
    with needing("deep", "pretrained features"):
        import onnx
        from google.protobuf.message import DecodeError
    try:
        return onnx.load(path, load_external_data=whole)
    except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
        raise HingeboxError(f"{path} is damaged or incomplete ({error}); copy it again") from error


def architecture(path: Path) -> str:
    if path.suffix.lower() == ".onnx":
        return OWN_GRAPH
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
    except SafetensorError as error:
        raise HingeboxError(f"{path} is damaged or holds no weights ({error}); download it again") from error
    # DINOv2 with registers has all the same tensors, and would give wrong features without its own.
    for name, each in PUBLISHED.items() if "embeddings.register_tokens" not in names else ():
        ending = ".".join(each.mark.split(".")[-2:])
        if each.mark in names and sum(tensor.endswith(ending) for tensor in names) == each.blocks:
            return name
    raise HingeboxError(
        f"{path} is not like {' or '.join(each.repository for each in PUBLISHED.values())}; "
        "export any other network to ONNX, and give that file"
    )


def cached_graph(checksum: str, int8: bool) -> Path:
    return (
        _cache_folder(os.environ.get("HINGEBOX_CACHE")) / f"{checksum}-{_GRAPH_VERSION}{'-int8' * int8}.onnx"
    )


def build_graph(source: Path, architecture: str, int8: bool, target: Path) -> None:
    with needing("deep", "pretrained features"):
        import onnx

        from hingebox.features.network import dinov2, resnet
        from hingebox.onnx_graph import Graph
    try:
        if architecture == OWN_GRAPH:
            model = _own_graph(source, whole=True)
        else:
            graph = Graph()
            image = graph.input("image", np.float32, (1, 3, "height", "width"))
            weights = {name: array.astype(np.float32) for name, array in load_file(source).items()}
            layers = (
                dinov2.layers(image, weights, int8)
                if architecture == "dinov2"
                else resnet.layers(image, weights)
            )
            model = graph.model({f"layer{number}": layer for number, layer in enumerate(layers)})
    except (KeyError, TypeError) as error:
        raise HingeboxError(f"{source} is damaged or incomplete ({error}); copy it again") from error
    with replacing(target) as scratch:
        onnx.save(model, scratch)


@cache
def _cache_folder(chosen: str | None) -> Path:
    """Where no cache can be written, graphs last as long as the process."""
    try:
        folder = Path(chosen or Path.home() / ".cache" / "hingebox")
        check_writable(folder / "probe")
    except (HingeboxError, RuntimeError):
        return Path(_scratch_folder().name)
    return folder


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="hingebox-")


def _download(network: Published) -> Path:
    with needing("deep", "pretrained features"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    if isinstance(kept := try_to_load_from_cache(network.repository, _FILE, revision=network.revision), str):
        return Path(kept)
    try:
        return Path(hf_hub_download(network.repository, _FILE, revision=network.revision))
    except Exception as error:  # the hub's errors come from several libraries, and differ between versions
        raise HingeboxError(
            f"cannot download {network.repository} ({type(error).__name__}). Fetch "
            f"https://huggingface.co/{network.repository}/resolve/{network.revision}/{_FILE} elsewhere, and give "
            "that file to --features when training, or to --weights when using a model"
        ) from error
