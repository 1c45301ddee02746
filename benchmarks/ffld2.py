"""Driving an FFLD2 `test` program that was built elsewhere."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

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


class Cost(NamedTuple):
    """CPU seconds, without decoding, planning and transforming the filters."""

    features: float
    filters_and_transforms: float
    megabytes: float


def cost(program: Path, model: Path, jpeg: Path, levels_per_octave: int) -> Cost:
    command = [program.resolve(), "--model", model, "--interval", str(levels_per_octave), jpeg]
    environment, start = os.environ | {"OMP_NUM_THREADS": "1"}, time.perf_counter()
    # It leaves FFTW's plans in its working folder.
    with subprocess.Popen(
        command, cwd=model.parent, env=environment, stdout=subprocess.PIPE, text=True
    ) as run:
        output = run.stdout.read()
        _, _, usage = os.wait4(run.pid, 0)
    # It times its stages by the wall clock, which on a busy machine runs on while it waits.
    share = min((usage.ru_utime + usage.ru_stime) / (time.perf_counter() - start), 1)
    features, rest = (int(ms) * share / 1000 for ms in re.findall(r"Computed .* in (\d+) ms", output))
    return Cost(features, rest, usage.ru_maxrss / 1024)
