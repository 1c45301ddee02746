"""A vocabulary tree: k-means within k-means, whose leaves are the visual words."""

import warnings
from dataclasses import dataclass

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel
from hingebox.simd import Memory, Value, Variable, constant, loop, routine

DEPTH = 3
_SAMPLES_A_CENTRE = 1000
_BATCH = 32


@dataclass(frozen=True, eq=False)
class Codebook:
    centres: Array
    """``(inner nodes, branches, length)``, level by level: each inner node's children."""

    @property
    def branches(self) -> int:
        return self.centres.shape[1]

    @property
    def words(self) -> int:
        return self.branches**DEPTH

    def quantise(self, descriptors: Array) -> Array:
        """The word reached by going to the nearest child at each level."""
        return _descend(descriptors, self.centres)

    def paths(self) -> Array:
        """``(words, DEPTH + 1)``: each word's nodes from leaf to root. Leaves keep their numbers."""
        spans = self.branches ** np.arange(DEPTH + 1)
        firsts = np.cumsum(self.words // spans) - self.words // spans
        return firsts + np.arange(self.words)[:, None] // spans


def inner_nodes(branches: int) -> int:
    return sum(branches**level for level in range(DEPTH))


def learn_codebook(descriptors: Array, words: int, seed: int) -> Codebook:
    """A tree whose number of leaves is the cube nearest to ``words``."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    branches = max(round(words ** (1 / DEPTH)), 2)
    centres = np.zeros((inner_nodes(branches), branches, descriptors.shape[1]), np.float32)
    random = np.random.default_rng(seed)
    members = [random.permutation(len(descriptors))]
    # OpenMP's threads would add in a different order, and so give another codebook.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # repeated descriptors leave some words unused
        for node, children in enumerate(centres):
            own = descriptors[members[node]]
            if len(own) > branches:
                means = KMeans(branches, n_init=1, max_iter=20, random_state=random.integers(1 << 31))
                children[:] = means.fit(own[: _SAMPLES_A_CENTRE * branches]).cluster_centers_
            elif len(own):
                children[:] = np.resize(own, children.shape)
            nearest = _descend(own, children[None])
            members += [members[node][nearest == child] for child in range(branches)]
    return Codebook(centres)


def _descend(descriptors: Array, centres: Array) -> Array:
    """The nearest child has the greatest ``c·d − ½‖c‖²``. Children go across the lanes, eight at a time."""
    inner, branches, length = centres.shape
    table = np.zeros((inner, -(-branches // 8) * 8, length + 1), np.float32)
    table[:, :branches, :length] = centres
    table[:, :branches, length] = -0.5 * np.square(centres).sum(axis=2)
    table = np.ascontiguousarray(table.reshape(inner, -1, 8, length + 1).swapaxes(2, 3))
    if descriptors.shape[1] != length or length % 4:
        raise ValueError(f"descriptors must be {length} long, and that a multiple of 4")
    return _walk(np.ascontiguousarray(descriptors, np.float32), table, branches)


@routine
def _closeness(descriptor: Memory, table: Memory, length: Value, out: Memory) -> None:
    sums = [Variable(constant(0, 8)) for _ in range(4)]
    for first in loop(length, 4):
        for offset, total in enumerate(sums):
            total.value += (table + (first + offset) * 8).load(8) * (descriptor + first + offset).broadcast(8)
    out.store(
        (sums[0].value + sums[1].value) + (sums[2].value + sums[3].value) + (table + length * 8).load(8)
    )


@kernel
def _walk(descriptors: Array, table: Array, branches: int) -> Array:
    inner, groups, length = table.shape[0], table.shape[1], descriptors.shape[1]
    nodes = np.zeros(len(descriptors), np.int32)
    closeness = np.empty((_BATCH, 8 * groups), np.float32)
    # A batch descends together, so that the processor need not wait for one descriptor's choice.
    for first in range(0, len(descriptors), _BATCH):
        rows = range(first, min(first + _BATCH, len(descriptors)))
        while nodes[first] < inner:
            for row in rows:
                for group in range(groups):
                    at = (nodes[row] * groups + group) * (length + 1) * 8
                    out = 8 * ((row - first) * groups + group)
                    _closeness((descriptors, row * length), (table, at), length, (closeness, out))
            for row in rows:
                most, nearest = closeness[row - first, 0], 0
                for child in range(1, branches):
                    nearest = child if closeness[row - first, child] > most else nearest
                    most = max(most, closeness[row - first, child])
                nodes[row] = nodes[row] * branches + nearest + 1
    return nodes - np.int32(inner)
