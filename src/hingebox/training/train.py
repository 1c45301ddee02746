"""`train`: from labelled images to a detector, with every choice made from the data."""

import os
from collections.abc import Iterable
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import Any

import scipy.linalg  # noqa: F401  (loaded now, so that its BLAS is limited too)

from hingebox.blas import one_blas_thread
from hingebox.cluster import local_threads, working_on
from hingebox.data.dataset import Dataset
from hingebox.data.images import choose_intensity
from hingebox.detector.detector import Detector
from hingebox.errors import HingeboxError
from hingebox.features.network.backbone import Backbone
from hingebox.methods.pace import Pace
from hingebox.progress import Progress
from hingebox.training.amounts import limit_seconds, memory_bytes
from hingebox.training.assembly import assemble
from hingebox.training.checkpoint import Checkpoint
from hingebox.training.folds import validation_splits
from hingebox.training.methods import METHODS, choose_method, is_network, method_options
from hingebox.training.outcome import (
    suggest_network,
    validated_well,
    warn_if_blind,
)
from hingebox.training.overlap_rule import choose_suppression, rules_to_try
from hingebox.training.thresholds import Goal
from hingebox.training.trials import run_trials
from hingebox.training.usable import present_classes, readable_images, usable_boxes
from hingebox.training.validation import Validation


def train(
    data: Dataset,
    *,
    method: str | None = None,
    features: str | os.PathLike[str] | None = None,
    device: str | None = None,
    classes: Iterable[str] | None = None,
    val: Dataset | bool | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    recall: float | None = None,
    overlap: float | None = None,
    exclusive: bool | None = None,
    context: bool = False,
    seed: int = 0,
    threads: int | None = None,
    executor: Any = None,
    memory: int | str = "2GB",
    time_limit: float | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Detector:
    """Train one detector for all the classes of ``data``.

    ``features`` is ``hog`` (the default), ``words``, or a pretrained network: ``dinov2``, ``resnet18``, or the path
    of their weights or of an ONNX file. It runs on ``device``, ``cpu`` or ``cuda``. ``method`` is ``parts``, ``rigid``,
    ``truncation``, ``subwindow`` or ``pooled`` (default: the best for the features), and ``options`` are that
    method's own. C and the thresholds are chosen on held-out images, and the model is then fitted to all of
    ``data``. ``val`` gives images to validate on instead, which are never trained on; ``False`` skips validation.
    ``threshold`` and ``overlap`` (the IoU above which the weaker of two detections goes) replace the chosen ones.
    ``precision`` or ``recall``, such as 0.95, sets each class's threshold to give that on the held-out images.
    ``exclusive`` says whether a detection removes weaker ones of other classes in its place.
    ``context`` also learns to rescore each detection by the other classes in its image, and by where it lies.

    ``memory`` caps the caches. After ``time_limit``, such as ``"5m"`` or seconds, the best model so far is
    returned. ``checkpoint`` is a file that the run is saved to as it goes, and from which ``resume`` goes on.
    ``executor`` is a Dask client or its scheduler's address. One ``seed`` gives one model, whatever the workers.
    """
    goal = Goal(threshold, precision, recall)
    _check(data, val, seed, overlap, goal, context)
    if resume and checkpoint is None:
        raise HingeboxError("resume needs the earlier run's file; give it as checkpoint=")
    method = choose_method(method, features)
    if exclusive is not None and METHODS[method].demotes:
        raise HingeboxError(f"the {method} method weighs rival classes itself; leave exclusive out")
    chosen_options, cache_bytes, seconds = (
        method_options(method, options),
        memory_bytes(memory),
        limit_seconds(time_limit),
    )
    network = _network(features or METHODS[method].features, device)
    pace = Pace(seconds) if checkpoint is None else Checkpoint(Path(checkpoint), resume, seconds)
    progress = progress or Progress()

    # The work is parallel over images already, and BLAS must round the same way on any thread count.
    with working_on(executor, threads) as workers, one_blas_thread():
        data, data_digest = readable_images(data if classes is None else data.select(classes), workers)
        data = present_classes(usable_boxes(data))
        data = data.with_intensity(choose_intensity(data.images))
        val, val_digest = (
            readable_images(val, workers) if isinstance(val, Dataset) else (val, str(val is False))
        )
        suppression = choose_suppression(
            data.boxes, data.classes, overlap, METHODS[method].voting, METHODS[method].demotes
        )
        rules = rules_to_try(suppression, exclusive)
        if isinstance(pace, Checkpoint):
            settings = {"method": method, "seed": seed, "memory": cache_bytes, "overlap": overlap}
            settings |= {"exclusive": exclusive, "context": context}
            settings |= {"data": data_digest, "validation": val_digest, "version": version("hingebox")}
            settings |= {"network": network and network.checksum}
            pace.begin(
                {name: str(value) for name, value in (vars(chosen_options) | settings).items()}, progress
            )
        learner = METHODS[method].learner_class()(
            data,
            chosen_options,
            seed,
            workers,
            progress,
            cache_bytes,
            pace,
            network=network,
        )
        validation = pace.keep("validation", lambda: Validation(data.classes, rules))
        splits = validation_splits(data, val, context, seed, threads, progress)
        run_trials(learner, splits, validation, workers, progress, pace)
        validation.choose_rule()
        choices = validation.choose()
        model = learner.finish({name: choice.setting for name, choice in choices.items()} or None)
        record = {"method": method, "seed": int(seed), "images": len(data)}
        if pace.cut_short:
            record["cut_short"] = True
            progress.note("The time limit cut training short, so this is the best model so far.")
        detector = assemble(
            model,
            data,
            validation,
            choices,
            record,
            goal=goal,
            context=context,
            partial=options.get("partial_labels"),
            progress=progress,
        )
        if not network:
            suggest_network(detector.training["classes"], progress)
        if not (pace.cut_short or validated_well(detector.training["classes"])):
            warn_if_blind(detector, data, local_threads(workers))
    return detector


def _check(data: Any, val: Any, seed: Any, overlap: float | None, goal: Goal, context: bool) -> None:
    if not isinstance(data, Dataset):
        raise HingeboxError("train takes a Dataset; make one with hingebox.read_dataset(path)")
    if not isinstance(seed, Integral) or seed < 0:
        raise HingeboxError(f"seed must be a whole number from 0 up, not {seed!r}")
    if not 0 <= (overlap or 0) <= 1:
        raise HingeboxError("overlap must lie between 0 and 1")
    if not isinstance(val, Dataset) and val not in (None, True, False):
        raise HingeboxError(f"val must be a Dataset, or False to skip validation, not {val!r}")
    if val is False and (context or goal.rate is not None):
        wish = "context" if context else f"a threshold for {goal.measure}"
        raise HingeboxError(f"{wish} needs held-out images; do not skip validation")


def _network(features: str | os.PathLike[str], device: str | None) -> Backbone | None:
    if not is_network(features):
        if device not in (None, "cpu"):
            raise HingeboxError(
                f"{features} features run only on the CPU; leave out the device, or use a network"
            )
        return None
    return Backbone.open(features, device)
