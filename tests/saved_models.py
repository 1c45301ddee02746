"""Small trained models of each kind, and a scene in which they find something."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import hingebox as hb
from hingebox.detector.calibration import Calibration

FOLDER = Path(__file__).parent / "detector" / "version1"
SCENE = FOLDER / "scene.png"


def saved(name="parts"):
    return hb.load(FOLDER / f"{name}.safetensors")


def calibrated():
    return replace(
        saved(), calibration=Calibration(np.array([-1.0, 0, 1]), np.array([[0, 0.6, 1], [0.1, 0.2, 0.9]]))
    )
