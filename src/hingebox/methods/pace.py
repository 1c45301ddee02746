"""What a learner is told of time: when to stop early, and when its state may be saved."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hingebox.data.dataset import Dataset

State = TypeVar("State")

LEAST_IMAGES = 8
"""That a stage sees, whatever the time."""


class Pace:
    """This one saves nothing; `training.checkpoint.Checkpoint` does."""

    def __init__(self, time_limit: float = math.inf) -> None:
        self._began, self._time_limit = time.monotonic(), time_limit
        self._kept: dict[str, Any] = {}
        self._lent: dict[str, object] = {}
        self.cut_short = False
        """Whether the time limit has changed the result."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def out_of_time(self, share: float = 1.0, needed: float = 0.0) -> bool:
        """Whether ``needed`` more seconds would pass this share of the limit. Ask only to skip work."""
        late = self.elapsed + needed > share * self._time_limit
        self.cut_short |= late
        return late

    def turn(self, part: float, share: float) -> "Turn":
        """For work that gets this part of the time from now to that share of the limit."""
        used = self.elapsed / self._time_limit
        return Turn(self, used + part * (share - used))

    def keep(self, name: str, make: Callable[[], State]) -> State:
        """The object that a checkpoint holds under this name, or else a new one that it will hold.

        It may be made of arrays, containers and the classes of `svm`, `features`, `search` and `methods`.
        """
        if name not in self._kept:
            self._kept[name] = make()
        return self._kept[name]

    def lend(self, name: str, thing: State) -> State:
        """Kept objects may refer to ``thing``, which is not saved: a resumed run lends its own, before any `keep`."""
        self._lent[name] = thing
        return thing

    def save_point(self) -> None:
        """Say that the kept objects are whole, and that work could go on from them."""


@dataclass
class Turn:
    pace: Pace
    share: float
    cut_short: bool = False

    def out_of_time(self) -> bool:
        """Ask only to skip work."""
        self.cut_short = self.pace.out_of_time(self.share)
        return self.cut_short


def hurried_order(data: Dataset, seed: int) -> tuple[list[int], int]:
    """The images at random, but led by one for each class, which no time limit leaves out; and how many lead."""
    order, boxes = np.random.default_rng(seed).permutation(len(data)).tolist(), data.boxes
    leading = {
        next(image for image in order if name in boxes[image].label[~boxes[image].difficult])
        for name in data.classes
    }
    return sorted(order, key=lambda image: image not in leading), len(leading)
