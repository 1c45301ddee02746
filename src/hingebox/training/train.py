"""`train`: from labelled images to a detector, with every choice made from the data."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hingebox.data.dataset import Dataset
from hingebox.data.images import choose_intensity
from hingebox.data.near_copies import group_near_copies
from hingebox.detector.detector import Detector
from hingebox.errors import HingeboxError
from hingebox.methods.model import Learner
from hingebox.parallel import Threads
from hingebox.progress import Progress
from hingebox.training.folds import held_out_folds
from hingebox.training.methods import METHODS, choose_method, method_options
from hingebox.training.outcome import class_outcome, summary, warn_if_blind
from hingebox.training.overlap_rule import choose_suppression
from hingebox.training.usable import object_counts, present_classes, readable_images, usable_boxes
from hingebox.training.validation import Validation

_LEAST_MEMORY = 64 << 20


def train(
    data: Dataset,
    *,
    method: str | None = None,
    features: str | None = None,
    classes: Iterable[str] | None = None,
    val: Dataset | bool | None = None,
    threshold: float | None = None,
    overlap: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    memory: int | str = "2GB",
    progress: Progress | None = None,
    **options: Any,
) -> Detector:
    """Train one detector for all the classes of ``data``.

    ``method`` is ``parts`` (the default), ``rigid``, ``truncation`` or ``subwindow``, and ``options`` are that
    method's own. C and the thresholds are chosen on held-out images, and the model is then fitted to all of
    ``data``. ``val`` gives images to validate on instead, which are never trained on; ``False`` skips validation.
    ``threshold`` and ``overlap`` (the IoU above which the weaker of two detections goes) replace the chosen ones.
    ``memory`` caps the caches. One ``seed`` gives one model, whatever ``threads`` is.
    """
    if not isinstance(data, Dataset):
        raise HingeboxError("train takes a Dataset; make one with hingebox.read_dataset(path)")
    if not isinstance(seed, Integral) or seed < 0:
        raise HingeboxError(f"seed must be a whole number from 0 up, not {seed!r}")
    if not np.isfinite(threshold or 0) or not 0 <= (overlap or 0) <= 1:
        raise HingeboxError("threshold must be a finite number, and overlap lie between 0 and 1")
    if not isinstance(val, Dataset) and val not in (None, True, False):
        raise HingeboxError(f"val must be a Dataset, or False to skip validation, not {val!r}")
    method = choose_method(method, features)
    chosen_options, executor, progress = (
        method_options(method, options),
        Threads(threads),
        progress or Progress(),
    )
    cache_bytes = _bytes(memory)
    data = present_classes(
        usable_boxes(readable_images(data if classes is None else data.select(classes), executor))
    )
    data = data.with_intensity(choose_intensity(data.images))
    suppression = choose_suppression(data.boxes, data.classes, overlap, METHODS[method].voting)

    # The work is parallel over images already, and BLAS must round the same way on any thread count.
    with threadpool_limits(1):
        learner: Learner = METHODS[method].learner_class()(
            data, chosen_options, seed, executor, progress, cache_bytes
        )
        splits = _splits(data, val, seed, executor, progress)
        learner.expect([images for images, _ in splits])
        progress.expect(sum(len(held_out) for _, held_out in splits))
        validation = Validation(suppression, executor, progress)
        for images, held_out in splits:
            validation.add(learner.trials(images), held_out)
        choices = validation.choose(data.classes) if splits else {}
        model = learner.finish({name: choice.setting for name, choice in choices.items()} or None)

    partial = options.get("partial_labels")
    outcomes = {
        name: class_outcome(choices.get(name), objects, threshold, partial)
        for name, objects in zip(data.classes, object_counts(data).sum(axis=0).tolist(), strict=True)
    }
    for label, (name, outcome) in enumerate(outcomes.items()):
        progress.note(summary(name, outcome, suppression.overlap[label, label]))
    thresholds, floors = (
        {name: outcomes[name].pop(key) for name in outcomes} for key in ("threshold", "floor")
    )
    record = {"method": method, "seed": int(seed), "images": len(data), "classes": outcomes}
    detector = Detector(model, thresholds, floors, suppression, data.intensity, record)
    warn_if_blind(detector, data, executor)
    return detector


def _bytes(memory: int | str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*)\s*([KMGT]?)I?B?", str(memory).strip().upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if size < _LEAST_MEMORY:
        raise HingeboxError(f"memory must be a size of 64MB or more, such as 2GB, not {memory!r}")
    return size


def _splits(
    data: Dataset, val: Dataset | bool | None, seed: int, executor: Threads, progress: Progress
) -> list[tuple[Sequence[int], Dataset]]:
    """The images to train on and the set to validate on, for each fold."""
    if isinstance(val, Dataset):
        if not set(val.classes) & set(data.classes):
            raise HingeboxError(
                f"the validation set has none of the classes {', '.join(data.classes)}; check its labels"
            )
        return [(range(len(data)), readable_images(val, executor).with_intensity(data.intensity))]
    if val is not None and not val:
        return []
    groups = group_near_copies(data, executor.count)
    masks = held_out_folds(groups, object_counts(data), seed)
    if not masks and len(set(groups)) < len(data):
        progress.note("The images are too alike to hold any out; --val gives a set to validate on.")
    return [(np.flatnonzero(~mask).tolist(), data[mask]) for mask in masks]
