"""A task: a problem bound to its training samples, as the cutting-plane loop sees it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hingebox.svm.blocks import Array, Layout
from hingebox.svm.kernels import JointKernel, Kernel
from hingebox.svm.store import Store


@dataclass(frozen=True)
class Formulation:
    """What, beside the problem and the samples, decides the constraints."""

    slack_rescaled: bool
    kernel: Kernel | JointKernel | None
    kernel_cache_bytes: int
    lower: Any
    upper: Any

    @property
    def on_pairs(self) -> bool:
        return isinstance(self.kernel, JointKernel)

    def bounded(self, layout: Layout) -> Layout:
        """``layout`` with the user's bounds: each a number for all weights, or a dict by block."""
        for field, bound in (("lower", self.lower), ("upper", self.upper)):
            if bound is not None:
                by_block = bound if isinstance(bound, dict) else dict.fromkeys(layout.blocks, bound)
                layout = layout.changed(field, by_block)
        return layout


class Found(NamedTuple):
    """What a search of some samples found: violated constraints, and an upper bound on each sample's slack.

    The constraints' keys are sample numbers; their costs are filled in later.
    """

    constraints: Any
    slacks: Array


class Task(ABC):
    """``problem`` is the fitted problem, which knows its sizes and classes."""

    problem: Any
    count: int
    layout: Layout
    # Samples that one thread searches at a time.
    chunk: int
    # False if the search can return less than the upper bound it reports, or has no bound at all.
    exact: bool = True
    # Whether the search is a user's, so that its claim to be exact is worth testing.
    foreign: bool = False

    @abstractmethod
    def new_store(self) -> Store: ...

    @abstractmethod
    def oracle(self, store: Store, rough: bool) -> Callable[[Array], Found]:
        """A search, by sample numbers, against the store's solution as it is now.

        ``rough`` says that the solution will still move far, so that lesser violators are worth having too.
        """
