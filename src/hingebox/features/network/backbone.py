"""A frozen network, known by the checksum of its weights."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.features.network import sessions, weights

IMAGE_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
IMAGE_SPREAD = 255 * np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
_PROBE_SIDE = 448
"""Every usual stride divides it."""
_DAMAGED = "the model is damaged: the layers that it records are not its network's; copy or train it again"


class Layer(NamedTuple):
    stride: int
    channels: int
    patches: bool
    """Cell ``j`` is centred on ``(j + ½) · stride``; otherwise, as after padded convolutions, on ``j · stride``."""
    rectified: bool


class Placement(NamedTuple):
    """What belongs to a machine, and not to a model."""

    device: str = "cpu"
    weights: Path | None = None

    @classmethod
    def of(cls, device: str | None, source: str | os.PathLike[str] | None) -> Self:
        if device not in (None, "cpu"):
            sessions.check_device(device)
        own = source and source not in weights.PUBLISHED
        return cls(device or "cpu", weights.weights_file(source).absolute() if source and own else None)


_placing: ContextVar[tuple[Placement, list["Backbone"]]] = ContextVar("placing")


@contextmanager
def placing(device: str | None, source: str | os.PathLike[str] | None) -> Iterator[list["Backbone"]]:
    """Networks read from a model within it get this device and these weights, and are added to the list."""
    read: list[Backbone] = []
    token = _placing.set((Placement.of(device, source), read))
    try:
        yield read
    finally:
        _placing.reset(token)


@dataclass(frozen=True)
class Backbone:
    """Small and picklable: it holds no weights and no session."""

    architecture: str
    checksum: str
    layers: tuple[Layer, ...]
    placement: Placement = field(default=Placement(), compare=False)

    @classmethod
    def open(cls, source: str | os.PathLike[str], device: str | None = None) -> Self:
        """From ``resnet18``, ``dinov2``, a folder or file of such weights, or an ONNX file."""
        placement, path = Placement.of(device, source), weights.weights_file(source)
        unmeasured = cls(weights.architecture(path), weights.checksum(path), (), placement)
        return replace(unmeasured, layers=unmeasured._measure(str(source)))

    def run(self, image: Array, threads: int = 1, fast: bool = False) -> list[Array]:
        """Each layer's ``(channels, rows, columns)``, for a ``(3, height, width)`` image in standard units.

        ``fast`` allows 8-bit arithmetic, where that is quicker and nearly as good.
        """
        outputs = [maps[0] for maps in self._outputs(image, threads, fast)]
        if list(map(len, outputs)) != [layer.channels for layer in self.layers]:
            raise HingeboxError(_DAMAGED)
        return outputs

    def graph(self, int8: bool = False) -> Path:
        """The ONNX file, which is built on first use."""
        path = weights.cached_graph(self.checksum, int8)
        if not path.exists():
            weights.build_graph(self._weights(), self.architecture, int8, path)
        return path

    def state(self) -> dict[str, Any]:
        return {
            "architecture": self.architecture,
            "sha256": self.checksum,
            "layers": list(map(list, self.layers)),
        }

    @classmethod
    def from_state(cls, values: Mapping[str, Any]) -> "Backbone":
        layers = tuple(Layer(int(a), int(b), bool(c), bool(d)) for a, b, c, d in values["layers"])
        if (
            values["architecture"] not in (*weights.PUBLISHED, weights.OWN_GRAPH)
            or not re.fullmatch("[0-9a-f]{64}", values["sha256"])
            or not layers
            or not all(1 <= layer.stride <= _PROBE_SIDE and layer.channels > 0 for layer in layers)
        ):
            raise ValueError("its network is not described rightly")
        placement, read = _placing.get((Placement(), []))
        read.append(cls(values["architecture"], values["sha256"], layers, placement))
        return read[-1]

    def check_weights(self) -> None:
        """Fail now, not at the first image, if the extra or the weights are missing, or the named ones differ."""
        sessions.check_device(self.placement.device)
        if self.placement.weights:
            self._weights()
        self.graph()
        # A damaged file's strides would size the pictures. The published ones are known without a session.
        published = weights.PUBLISHED.get(self.architecture)
        strides = tuple(layer.stride for layer in self.layers)
        if strides != published.strides if published else self.layers != self._measure("its network"):
            raise HingeboxError(_DAMAGED)

    def _weights(self) -> Path:
        if self.architecture == weights.OWN_GRAPH and not self.placement.weights:
            raise HingeboxError(
                f"this model needs the ONNX network that it was trained on (SHA-256 {self.checksum[:12]}...); "
                "give that file to --weights"
            )
        path = weights.weights_file(self.placement.weights or self.architecture)
        if (found := weights.checksum(path)) != self.checksum:
            raise HingeboxError(
                f"{path} is not the network that this model was trained on: its SHA-256 is {found[:12]}..., "
                f"not {self.checksum[:12]}...; give the right file to --weights"
            )
        return path

    def _outputs(self, image: Array, threads: int, fast: bool) -> list[Array]:
        device = self.placement.device
        int8 = fast and self.architecture == "dinov2" and device == "cpu"
        session = sessions.session((self.checksum, int8), lambda: self.graph(int8), device, threads)
        return list(session.run(None, {session.get_inputs()[0].name: image[None]}))

    def _measure(self, name: str) -> tuple[Layer, ...]:
        """Strides and centres show in the sizes of the outputs for two images that differ by a pixel."""
        noise = np.random.default_rng(0).standard_normal((3, 64, _PROBE_SIDE + 1), np.float32)
        wanted = (
            f"{name} must take one float image of shape (1, 3, height, width), of any height and width, "
            "and give maps of shape (1, channels, rows, columns)"
        )
        try:
            exact, wider = (self._outputs(image, 1, False) for image in (noise[..., :-1], noise))
        except HingeboxError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise HingeboxError(f"{wanted}, but: {error}") from error
        if not all(np.ndim(maps) == 4 and maps.shape[3] > max(maps.shape[2], 1) for maps in exact):
            raise HingeboxError(f"{wanted}, not {', '.join(str(np.shape(maps)) for maps in exact)}")
        if any(_PROBE_SIDE % maps.shape[3] for maps in exact):
            raise HingeboxError(
                f"the strides of {name} must divide {_PROBE_SIDE}, and its convolutions be padded"
            )
        return tuple(
            Layer(_PROBE_SIDE // a.shape[3], a.shape[1], a.shape == b.shape, bool(a.min() >= 0))
            for a, b in zip(exact, wider, strict=True)
        )
