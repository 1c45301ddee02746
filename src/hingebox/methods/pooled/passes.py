"""Passing each training view through the network once, while time lasts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hingebox.boxes import Array
from hingebox.data.dataset import Dataset
from hingebox.features.network.backbone import Backbone
from hingebox.features.network.cells import NetworkCells, learn_projection
from hingebox.methods.pace import Pace, hurried_order
from hingebox.methods.pooled.plan import Plan
from hingebox.methods.pooled.sheet import CHANNELS, DETAIL
from hingebox.methods.pooled.view_store import ViewStore
from hingebox.methods.pooled.views import Camera, Request, View
from hingebox.parallel import Executor

_PROJECTION_VIEWS = 32
_LAYER_BYTES_A_CELL = 10_000
_NETWORK_SHARE = 0.6
"""Of a time limit."""


@dataclass
class _Passes:
    features: NetworkCells
    store: ViewStore
    left: list[int]
    """The requests that are still to pass, the next one last."""


def run_network(
    backbone: Backbone,
    dataset: Dataset,
    plan: Plan,
    seed: int,
    memory: int,
    executor: Executor,
    pace: Pace,
    on_pass: Callable[[], None],
) -> tuple[NetworkCells, list[View]]:
    camera, (order, essential) = Camera(backbone, plan.scale, plan.largest), hurried_order(dataset, seed)
    requests = [
        Request(image, dataset[image], plan.look(image, view, seed))
        for view in range(plan.views)
        for image in order
    ]

    def begin() -> _Passes:
        """The projection is learned from the first views, whose layers are kept until it is known."""
        affordable = memory // 2 // (_LAYER_BYTES_A_CELL * min(plan.cells.mean(), 3000))
        first, samples = requests[: int(np.clip(affordable, 4, _PROJECTION_VIEWS))], []
        for sample in executor.map(partial(camera.sample, len(first), seed), enumerate(first)):
            samples.append(sample)
            on_pass()
            if len(samples) >= essential and pace.out_of_time(_NETWORK_SHARE / 2):
                break
        features = learn_projection(backbone, (cells for cells, _, _ in samples), CHANNELS)
        store, done = ViewStore(memory // 3), set()
        for number, (_, layers, view) in enumerate(samples):
            if layers is not None:
                store.add(_completed(view, layers, features))
                done.add(number)
        return _Passes(features, store, sorted(set(range(len(requests))) - done, reverse=True))

    passes = pace.keep("passes", begin)
    rest = [requests[number] for number in reversed(passes.left)]
    for views in executor.map(partial(camera.views, passes.features), rest):
        for view in views:
            passes.store.add(view)
        passes.left.pop()
        pace.save_point()
        on_pass()
        if passes.left and passes.left[-1] >= essential and pace.out_of_time(_NETWORK_SHARE):
            break
    return passes.features, passes.store.views()


def _completed(view: View, layers: Sequence[Array], features: NetworkCells) -> View:
    rows, columns = (side // DETAIL for side in view.detail.shape[:2])
    return replace(view, cells=features.reduce(layers, rows, columns).astype(np.float16, order="C"))
