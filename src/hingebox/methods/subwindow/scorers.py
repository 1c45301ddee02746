"""What learned weights are at search time: something that turns a grid of words into box scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hingebox.boxes import Array
from hingebox.features.codebook import Codebook
from hingebox.jit import kernel
from hingebox.search.additive_scores import AdditiveScores
from hingebox.search.box_sets import Box
from hingebox.search.cell_scores import CellScores, bin_count, bin_edge, occupied_cells, point_scores


def pyramid_levels(count: int) -> tuple[int, ...]:
    return tuple(1 << level for level in range(count))


def word_paths(codebook: Codebook, tree: bool) -> Array:
    """The nodes that each word counts towards: all those above it in the tree, or itself alone."""
    return codebook.paths()[:, : None if tree else 1]


def bin_histograms(words: Array, box: Box, levels: tuple[int, ...], length: int) -> Array:
    """``(words, bins)``."""
    counts = np.zeros((length + 1, bin_count(levels)))
    _count_bins(words, np.array(box, np.int64), np.array(levels), counts)
    return counts[1:]


@kernel
def _count_bins(words: Array, box: Array, levels: Array, counts: Array) -> None:
    """The first row of ``counts`` takes the places that have no word."""
    left, top, right, bottom = box[0], box[1], box[2], box[3]
    index = 0
    for level in levels:
        for down in range(level):
            for across in range(level):
                x0, x1 = bin_edge(left, right, across, level), bin_edge(left, right, across + 1, level)
                y0, y1 = bin_edge(top, bottom, down, level), bin_edge(top, bottom, down + 1, level)
                for y in range(y0, min(y1, words.shape[0])):
                    for x in range(x0, min(x1, words.shape[1])):
                        for at in range(words.shape[2]):
                            counts[np.uintp(words[y, x, at] + 1), index] += 1
                index += 1


def node_histogram(words: Array, box: Box, paths: Array) -> Array:
    """How many of the box's words pass through each node; ``paths`` lists each word's nodes."""
    counts = bin_histograms(words, box, (1,), len(paths))
    return np.bincount(paths.ravel(), np.repeat(counts, paths.shape[1]))


class _WordSums(CellScores):
    """Scores are many times larger than words, so a large image gets them one window at a time."""

    def __init__(self, words: Array, weights: Array, levels: tuple[int, ...]) -> None:
        self.words, self.weights, self.levels = words.copy(), weights, levels
        self.shape, self.occupied = words.shape[:2], occupied_cells(self.words)

    def within(self, window: Box) -> Array:
        words = self.words[window[1] : window[3], window[0] : window[2]]
        rows, columns, depth = words.shape
        cells = np.repeat(np.arange(rows * columns, dtype=np.int32), depth)
        return point_scores((rows, columns), cells, words.ravel(), self.weights)


@dataclass(frozen=True, eq=False)
class LinearScorer:
    """``bias + Σ weights[word, bin]`` over a box's words."""

    levels: tuple[int, ...]
    weights: Array
    bias: float

    def scores(self, words: Array) -> CellScores:
        """Without the bias."""
        return _WordSums(words, self.weights, self.levels)

    def score(self, words: Array, box: Box) -> float:
        return self.bias + float(
            (bin_histograms(words, box, self.levels, len(self.weights)) * self.weights).sum()
        )


@dataclass(frozen=True, eq=False)
class KernelScorer:
    """``bias + Σ g_k(h_k) / √(Σ h_k)``, where ``g_k(h) = Σ_v weight(k, v) κ(v, h)``.

    Support vectors that have the same count ``v`` of node ``k`` share one term.
    """

    chi2: bool
    """``κ(v, h)`` is ``2vh / (v + h)`` if so, and otherwise ``min(v, h)``."""
    paths: Array
    starts: Array
    """Where each node's terms begin, and where the last one's end."""
    counts: Array
    weights: Array
    bias: float

    @classmethod
    def from_support(cls, chi2: bool, paths: Array, histograms: Array, weights: Array, bias: float) -> Self:
        """``weights`` broadcasts against the support vectors' ``histograms``."""
        counts = np.ascontiguousarray(histograms, np.int32)
        peaks = counts.max(axis=0, initial=0).astype(np.int64)
        edges = np.concatenate([[0], np.cumsum(peaks + 1)])
        spread = np.broadcast_to(weights, counts.shape)
        summed = np.bincount((counts + edges[:-1]).ravel(), spread.ravel(), edges[-1]).astype(float)
        summed[edges[:-1]] = 0  # κ(0, h) is 0
        used = np.flatnonzero(summed)
        starts = np.searchsorted(used, edges)
        return cls(chi2, paths, starts, used - np.repeat(edges[:-1], np.diff(starts)), summed[used], bias)

    def scores(self, words: Array) -> AdditiveScores:
        """Without the bias."""
        # Index −1, for no word, takes the added last row.
        nodes = np.vstack([self.paths, np.full_like(self.paths[:1], -1)]).astype(np.int16)
        return AdditiveScores(nodes[words].reshape(*words.shape[:2], -1), self.tabulate, normalised=True)

    def tabulate(self, nodes: Array, most: Array) -> Array:
        return (_tabulate_chi2 if self.chi2 else _tabulate_minimum)(
            self.starts, self.counts, self.weights, nodes, most
        )

    def score(self, words: Array, box: Box) -> float:
        own = node_histogram(words, box, self.paths)
        met = np.repeat(own, np.diff(self.starts))
        alike = 2 * self.counts * met / (self.counts + met) if self.chi2 else np.minimum(self.counts, met)
        return self.bias + float((self.weights * alike).sum() / np.sqrt(max(own.sum(), 1)))


Scorer = LinearScorer | KernelScorer


@kernel
def _tabulate_chi2(starts: Array, counts: Array, weights: Array, nodes: Array, most: Array) -> Array:
    values = np.zeros(most.sum())
    reciprocals = 1 / np.arange(1, (counts.max() if len(counts) else 0) + most.max() + 1)
    first = 0
    for index, node in enumerate(nodes):
        own = values[first : first + most[index]]
        first += most[index]
        for term in range(starts[node], starts[node + 1]):
            factor, shifted = 2 * counts[term] * weights[term], reciprocals[counts[term] :]
            for at in range(len(own)):
                own[at] += factor * shifted[at]
        for at in range(len(own)):
            own[at] *= at + 1
    return values


@kernel
def _tabulate_minimum(starts: Array, counts: Array, weights: Array, nodes: Array, most: Array) -> Array:
    values = np.zeros(most.sum())
    first = 0
    for index, node in enumerate(nodes):
        own = values[first : first + most[index]]
        first += most[index]
        # A term adds its weight to the slope until the count reaches its own.
        slope = 0.0
        for term in range(starts[node], starts[node + 1]):
            slope += weights[term]
            if counts[term] <= len(own):
                own[counts[term] - 1] += weights[term]
        value = 0.0
        for at in range(len(own)):
            value += slope
            slope -= own[at]
            own[at] = value
    return values
