"""Max-margin object detection: train, detect and evaluate on an ordinary CPU."""

from hingebox.lazy import lazy_exports

_EXPORTS = {
    "Boxes": ".boxes",
    "Dataset": ".data.dataset",
    "Detector": ".detector.detector",
    "HingeboxError": ".errors",
    "HingeboxWarning": ".errors",
    "compare": ".evaluation.comparison",
    "evaluate": ".evaluation.evaluate",
    "export_onnx": ".export.exporting",
    "load": ".detector.loading",
    "read_dataset": ".data.reading",
    "train": ".training.train",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
