"""Classes in a taxonomy (Tsochantaridis et al. 2005)."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from hingebox.errors import HingeboxError, HingeboxWarning
from hingebox.problems.multiclass import Classifier
from hingebox.problems.structure import Nodes


class Hierarchy(Classifier):
    """``parents`` maps each class or group to the group above it. A class scores the sum of its ancestors.

    The loss is the height of the lowest group that holds both classes: 1 for siblings. Top groups are joined
    under one more. ``weights_["unary"]`` has a row for each of the fitted problem's ``nodes``.
    """

    def __init__(self, parents: Mapping[Any, Any], classes: Any = None, bias: bool = False) -> None:
        self.parents, self.classes, self.bias = parents, classes, bias

    @property
    def nodes(self) -> list[Any]:
        """The classes, and then the groups above them."""
        classes = self.classes_.tolist()
        return list(dict.fromkeys([*classes, *(node for name in classes for node in self._path(name))]))

    def _path(self, node: Any) -> list[Any]:
        """A node and its ancestors, upwards."""
        path = [node]
        while self.parents.get(path[-1]) is not None:
            path.append(self.parents[path[-1]])
            if len(path) > len(self.parents) + 1:
                raise HingeboxError(f"parents has a cycle through {path[-1]!r}")
        return path

    def _learn(self, y: Any, nodes: Nodes) -> None:
        super()._learn(y, nodes)
        if not isinstance(self.parents, Mapping):
            raise HingeboxError("parents must be a dict from each class or group to the group above it")
        classes, heights = self.classes_.tolist(), dict.fromkeys(self.parents, 0)
        for name in self.parents:
            for height, node in enumerate(self._path(name)):
                heights[node] = max(heights.get(node, 0), height)
        if strays := [name for name in classes if name not in heights]:
            message = f"the classes {strays[:5]} are not in parents, so they belong to no group"
            warnings.warn(message, HingeboxWarning, stacklevel=2)
        self.costs_ = np.full((len(classes), len(classes)), 1.0 + max(heights.values(), default=0))
        below, names = self._codes().tocsc(), self.nodes
        for number in np.argsort([-heights.get(node, 0) for node in names]):
            held = below.indices[below.indptr[number] : below.indptr[number + 1]]
            self.costs_[np.ix_(held, held)] = heights.get(names[number], 0)
        np.fill_diagonal(self.costs_, 0)

    def _codes(self) -> Any:
        numbers = {node: number for number, node in enumerate(self.nodes)}
        paths = [[numbers[node] for node in self._path(name)] for name in self.classes_.tolist()]
        edges = np.cumsum([0, *map(len, paths)])
        return sparse.csr_array(
            (np.ones(edges[-1]), np.concatenate(paths), edges), (len(paths), len(numbers))
        )
