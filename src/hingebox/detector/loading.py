"""Opening a model: ours, a packaged one, or voc-release5's."""

import os
from collections.abc import Sequence
from pathlib import Path

from hingebox.detector import model_file
from hingebox.detector.detector import Detector
from hingebox.errors import HingeboxError
from hingebox.features.network.backbone import Backbone, placing

PACKAGED = ("person",)
PathLike = str | os.PathLike[str]


def load(
    path: str | os.PathLike[str], *, device: str | None = None, weights: str | os.PathLike[str] | None = None
) -> Detector:
    """Open a saved detector, or a voc-release5 star model (``.mat``). No code in the file is run.

    ``"person"`` is the packaged person detector, unless the working folder has a file of that name.
    A model's pretrained network runs on ``device``, ``cpu`` or ``cuda``. ``weights`` is that network's file or
    folder, for when it is neither in the cache nor to be downloaded.
    """
    return load_together([(path, weights)], device)[0]


def load_together(models: Sequence[tuple[PathLike, PathLike | None]], device: str | None) -> list[Detector]:
    """Each model with its own weights. ``device`` is for those that have a network."""
    opened = [read_detector(path, device, weights) for path, weights in models]
    for (path, weights), (_, networks) in zip(models, opened, strict=True):
        if weights is not None and not networks:
            raise HingeboxError(f"{path} uses no pretrained network; leave out the weights")
        for network in networks:
            network.check_weights()
    if device not in (None, "cpu") and not any(networks for _, networks in opened):
        raise HingeboxError(
            f"{models[0][0]} uses no pretrained network, so it runs only on the CPU; leave out the device"
        )
    return [detector for detector, _ in opened]


def read_detector(
    path: PathLike, device: str | None = None, weights: PathLike | None = None
) -> tuple[Detector, list[Backbone]]:
    """A detector and its networks, whose weights have not yet been looked for."""
    if path in PACKAGED and not Path(path).is_file():
        path = Path(__file__).parents[1] / "models" / f"{path}.safetensors"
    path = Path(path)
    try:
        with path.open("rb") as file:
            from_matlab = file.read(6) == b"MATLAB"
    except OSError as error:
        raise HingeboxError(f"cannot open the model {path}: {error.strerror}; check the path") from error
    with placing(device, weights) as networks:
        if from_matlab:
            from hingebox.detector.release5 import read_release5

            return read_release5(path), networks
        return Detector(**model_file.read(path)), networks
