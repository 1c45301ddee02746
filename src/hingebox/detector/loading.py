"""Opening a model of either kind."""

import os
from pathlib import Path

from hingebox.detector import model_file
from hingebox.detector.detector import Detector
from hingebox.errors import HingeboxError


def load(path: str | os.PathLike[str]) -> Detector:
    """Open a saved detector, or a voc-release5 star model (``.mat``). No code in the file is run."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            from_matlab = file.read(6) == b"MATLAB"
    except OSError as error:
        raise HingeboxError(f"cannot open the model {path}: {error.strerror}; check the path") from error
    if from_matlab:
        from hingebox.detector.release5 import read_release5

        return read_release5(path)
    return Detector(**model_file.read(path))
