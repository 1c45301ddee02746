"""A subwindow model as JSON values and named arrays, and back again with every value checked."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from hingebox.boxes import Array
from hingebox.errors import HingeboxError
from hingebox.features.codebook import Codebook, inner_nodes
from hingebox.features.descriptors import CHANNELS
from hingebox.features.network.cells import NetworkCells
from hingebox.features.words import Describer, NetworkDescriber, WordFeatures
from hingebox.methods.subwindow.locator import Locator, OutputSpace
from hingebox.methods.subwindow.options import MOST_BRANCHES, MOST_LEVELS, ZOOMS
from hingebox.methods.subwindow.scorers import KernelScorer, LinearScorer, Scorer, pyramid_levels, word_paths
from hingebox.search.box_sets import Range
from hingebox.search.cell_scores import bin_count

_MOST_COUNT = 1 << 26
_MOST_STEPS = 1 << 12


def pack(features: WordFeatures, locators: Mapping[str, Locator]) -> tuple[dict[str, Any], dict[str, Array]]:
    arrays = {"codebook": features.codebook.centres}
    classes = []
    for index, (name, locator) in enumerate(locators.items()):
        entry = {"name": name, **asdict(locator.space)}
        for role, scorer in (("scorer", locator.scorer), ("ranker", locator.ranker)):
            if isinstance(scorer, LinearScorer):
                entry[role] = {"levels": len(scorer.levels), "bias": scorer.bias}
                arrays[f"{index}.{role}.weights"] = scorer.weights
            elif scorer is not None:
                entry[role] = {"chi2": scorer.chi2, "tree": scorer.paths.shape[1] > 1, "bias": scorer.bias}
                arrays |= {
                    f"{index}.{role}.{key}": getattr(scorer, key) for key in ("starts", "counts", "weights")
                }
        classes.append(entry)
    if isinstance(describer := features.describer, Describer):
        return {**asdict(describer), "classes": classes}, arrays
    network, own = describer.cells.state()
    return {"network": network, "zoom": describer.zoom, "classes": classes}, arrays | own


def unpack(values: Mapping[str, Any], arrays: Mapping[str, Array]) -> tuple[WordFeatures, dict[str, Locator]]:
    try:
        features = _features(values, arrays)
        locators = {
            entry["name"]: _locator(entry, _within(arrays, str(index)), features.codebook)
            for index, entry in enumerate(values["classes"])
        }
    except KeyError as error:
        raise HingeboxError(f"the subwindow model lacks {error}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise HingeboxError(f"the subwindow model is not valid: {error}") from error
    if not 0 < len(locators) == len(values["classes"]) or not all(isinstance(name, str) for name in locators):
        raise HingeboxError("the subwindow model needs one class or more, each with its own name")
    return features, locators


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _within(arrays: Mapping[str, Array], group: str) -> dict[str, Array]:
    return {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{group}.")}


def _features(values: Mapping[str, Any], arrays: Mapping[str, Array]) -> WordFeatures:
    describer: Describer | NetworkDescriber
    if "network" in values:
        describer = NetworkDescriber(
            NetworkCells.from_state(values["network"], arrays), float(values["zoom"])
        )
    else:
        describer = Describer(values["style"], bool(values["colour"]), float(values["zoom"]))
        _require(describer.style in CHANNELS, f"the descriptor {describer.style!r} is unknown")
    centres = arrays["codebook"]
    _require(ZOOMS[0] <= describer.zoom <= ZOOMS[1], "its zoom is out of range")
    branches = centres.shape[1] if centres.ndim == 3 else 0
    shape = (inner_nodes(branches), branches, describer.length)
    _require(2 <= branches <= MOST_BRANCHES and centres.shape == shape, "its codebook has the wrong shape")
    _require((np.abs(centres) < 100).all(), "its codebook is out of range")
    return WordFeatures(describer, Codebook(centres.astype(np.float32)))


def _range(pair: Any) -> Range:
    least, greatest = map(float, pair)
    _require(0 < least <= greatest < math.inf, "a range of sizes or aspects is empty")
    return least, greatest


def _locator(entry: Mapping[str, Any], arrays: Mapping[str, Array], codebook: Codebook) -> Locator:
    space = OutputSpace(
        int(entry["steps"]), _range(entry["sizes"]), _range(entry["aspects"]), int(entry["guesses"])
    )
    _require(1 <= space.steps <= _MOST_STEPS and space.guesses >= 1, "a cell size or a count is out of range")
    roles = ("scorer", "ranker") if "ranker" in entry else ("scorer",)
    return Locator(space, *(_scorer(entry[role], _within(arrays, role), codebook) for role in roles))


def _scorer(values: Mapping[str, Any], arrays: Mapping[str, Array], codebook: Codebook) -> Scorer:
    weights, bias = arrays["weights"].astype(float), float(values["bias"])
    _require(abs(bias) < 1e30 and (np.abs(weights) < 1e30).all(), "some weights are not finite")
    if "levels" in values:
        _require(1 <= values["levels"] <= MOST_LEVELS, "its pyramid has too many levels or none")
        levels = pyramid_levels(values["levels"])
        _require(weights.shape == (codebook.words, bin_count(levels)), "its weights do not fit its codebook")
        return LinearScorer(levels, weights, bias)
    paths = word_paths(codebook, bool(values["tree"]))
    starts, counts = arrays["starts"].astype(np.int64), arrays["counts"].astype(np.int64)
    _require(
        starts.shape == (paths.max() + 2,)
        and counts.shape == weights.shape == (starts[-1],)
        and starts[0] == 0
        and ((starts[:-1] <= starts[1:]).all())
        and ((counts >= 1) & (counts <= _MOST_COUNT)).all(),
        "its support vectors do not fit its codebook",
    )
    return KernelScorer(bool(values["chi2"]), paths, starts, counts, weights, bias)
