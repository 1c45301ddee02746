"""Restriction kernels: a box is compared with another by the words inside it.

Each gives a box's vector, the working set that trains on such vectors, and a scorer from its weights.
Vectors are scaled so that a true box has a norm near 1, which lets one range of C serve any data.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hingebox.boxes import Array
from hingebox.features.codebook import Codebook
from hingebox.methods.subwindow.scorers import (
    KernelScorer,
    LinearScorer,
    bin_histograms,
    node_histogram,
    word_paths,
)
from hingebox.search.box_sets import Box
from hingebox.search.cell_scores import bin_count
from hingebox.svm.blocks import Block, Layout
from hingebox.svm.dense import Constraints, DenseStore
from hingebox.svm.kernel_store import KernelStore, differences
from hingebox.svm.kernels import ChiSquared, Intersection
from hingebox.svm.working_set import WorkingSet

_RARE = 0.2
_DAMPING = 0.75


class LinearKernel:
    """``h · h'`` over the histograms of a spatial pyramid's bins. One level is the plain linear kernel."""

    def __init__(self, words: int, levels: tuple[int, ...], images: Iterable[tuple[Array, Array]]) -> None:
        """``images`` gives the words and true boxes that set each count's scale."""
        self.words, self.levels = words, levels
        self.layout = Layout([Block("words", (words, bin_count(levels))), Block("bias", (1,))])
        in_images, in_boxes, count = np.zeros(words), np.zeros((words, bin_count(levels))), 0
        for grid, boxes in images:
            in_images += np.square(np.bincount(grid[grid >= 0], minlength=words))
            for box in boxes:
                in_boxes += np.square(bin_histograms(grid, box, levels, words))
            count += len(boxes)
        # Words of walls and skies come in hundreds, and would drown the rest.
        commonness = np.sqrt(in_images) / max(np.sqrt(in_images).mean(), 1)
        # A finer level's counts are smaller by as much as it has bins a side.
        self.scale = np.outer((commonness + _RARE) ** -_DAMPING, np.repeat(levels, np.square(levels)))
        self.scale /= np.sqrt(max((in_boxes * self.scale**2).sum() / count, 1))

    def vector(self, words: Array, box: Box) -> Array:
        counts = bin_histograms(words, box, self.levels, self.words)
        return self.layout.flatten({"words": counts * self.scale, "bias": 1.0})

    def working_set(self, capacity: int, seed: int) -> WorkingSet:
        return WorkingSet(DenseStore(self.layout, np.int16), capacity, seed)

    def constraints(
        self, keys: ArrayLike, cost: float, above: Array | None, below: Array | None, margin: float
    ) -> Any:
        """Rows of ``above`` must outscore ``below``'s by the margin. None is "no object", which scores 0."""
        difference = np.subtract(0 if above is None else above, 0 if below is None else below)
        return Constraints(keys, cost, difference, margins=margin)

    def scorer(self, working_set: WorkingSet) -> LinearScorer:
        pieces = self.layout.views(working_set.weights)
        return LinearScorer(self.levels, pieces["words"] * self.scale, pieces["bias"].item())


class AdditiveKernel:
    """``1 + Σ ω_k κ(h_k, h'_k) / √(n n')``, for boxes of ``n`` and ``n'`` words. It trains in the dual.

    With ``tree``, ``k`` runs over the vocabulary tree's nodes, and ``ω`` halves at each level up.
    """

    def __init__(self, codebook: Codebook, chi2: bool, tree: bool) -> None:
        self.chi2, self.paths = chi2, word_paths(codebook, tree)
        self.compare = ChiSquared() if chi2 else Intersection()
        halving = 0.5 ** np.arange(self.paths.shape[1])
        self.node_weights = np.empty(self.paths.max() + 1)
        self.node_weights[self.paths] = halving / halving.mean()

    def vector(self, words: Array, box: Box) -> Array:
        """``ω h``, as ``ω κ(a, b) = κ(ω a, ω b)``; and last, ``1 / √n``."""
        counts = node_histogram(words, box, self.paths)
        return np.append(counts * self.node_weights, max(counts.sum(), 1) ** -0.5).astype(np.float32)

    def gram(self, first: Array, second: Array) -> Array:
        # Taking the last column's share back out is cheaper than copying the others.
        factors, others = first[:, -1:], second[:, -1:]
        return 1 + (self.compare(first, second) - self.compare(factors, others)) * factors * others.T

    def working_set(self, capacity: int, seed: int) -> WorkingSet:
        return WorkingSet(KernelStore(self.gram, capacity // 2), capacity // 2, seed)

    def constraints(
        self, keys: ArrayLike, cost: float, above: Array | None, below: Array | None, margin: float
    ) -> Any:
        return differences(keys, cost, above, below, margin)

    def scorer(self, working_set: WorkingSet) -> KernelScorer:
        support = working_set.weights
        vectors = support.points.reshape(-1, len(self.node_weights) + 1)
        counts = np.rint(vectors[:, :-1] / self.node_weights)
        weights = support.coefficients * vectors[:, -1:] * self.node_weights
        return KernelScorer.from_support(
            self.chi2, self.paths, counts, weights, float(support.coefficients.sum())
        )


Kernel = LinearKernel | AdditiveKernel
