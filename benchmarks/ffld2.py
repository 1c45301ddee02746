"""Driving an FFLD2 `test` program that was built elsewhere."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np

from hingebox.methods.star.model import StarModel

# FFLD2 keeps the four texture channels in another order.
_CHANNELS = [*range(27), 30, 28, 29, 27, 31]


def write_model(model: StarModel, path: Path) -> None:
    """A one-class model in FFLD2's text format."""
    lines = [str(len(model.components))]
    for component in model.components:
        lines.append(f"{1 + len(component.parts)} {component.bias}")
        filters = [(component.root, (0, 0), (0, 0, 1000, 1000))]
        filters += zip(component.parts, component.anchors, component.deformation, strict=True)
        for weights, (y, x), (dx, dy, dxx, dyy) in filters:
            lines.append(f"{' '.join(map(str, weights.shape))} {x} {y} 0 {-dxx} {dx} {-dyy} {dy} 0 0")
            lines += [" ".join(map(str, row.ravel())) for row in weights[..., _CHANNELS]]
    path.write_text("\n".join(lines) + "\n")


def detection_seconds(program: Path, model: Path, jpeg: Path, levels_per_octave: int) -> float:
    """Features, convolutions and transforms by its own clock; decoding and planning are left out."""
    command = [program.resolve(), "--model", model, "--interval", str(levels_per_octave), jpeg]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    # It leaves FFTW's plans in its working folder.
    output = subprocess.run(
        command, cwd=model.parent, env=environment, check=True, capture_output=True, text=True
    ).stdout
    return float(np.sum([int(ms) for ms in re.findall(r"Computed .* in (\d+) ms", output)])) / 1000
