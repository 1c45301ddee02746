"""Exact searches over trees of nodes under the Hamming loss. A chain is a tree, and this is Viterbi on it.

``scores`` has a row for each node of the chosen samples. ``tables[link, state, parent's state]`` is padded
to a multiple of 4 columns, and its last table is zero, for nodes with no link.
"""

import numpy as np

from hingebox.jit import inline, kernel
from hingebox.problems.structure import Nodes
from hingebox.svm.blocks import Array
from hingebox.svm.compiled import PANEL, max_rows, padded_table


def link_tables(weights: Array) -> Array:
    """``tables``, from weights shaped (link, parent's state, state)."""
    return padded_table(np.concatenate([weights.transpose(0, 2, 1), np.zeros((1, *weights.shape[1:]))]))


@inline
def _pass_up(table: Array, everyone: Array, beliefs: Array, message: Array) -> None:
    """For each state of the parent, the best that a node's subtree can do."""
    for column in range(0, table.shape[1], PANEL):
        max_rows(table, column, everyone, beliefs, 0, len(everyone), message, column)


@inline
def _best_state(beliefs: Array, table: Array, above: int) -> tuple[int, float]:
    best, value = 0, -np.inf
    for state in range(len(beliefs)):
        if beliefs[state] + table[state, above] > value:
            best, value = state, beliefs[state] + table[state, above]
    return best, value


@inline
def _true_score(nodes: Nodes, first: int, scores: Array, tables: Array, truths: Array) -> float:
    total = 0.0
    for node in range(len(scores)):
        truth, above = truths[first + node], truths[first + max(nodes.parents[first + node], 0)]
        total += scores[node, truth] + tables[nodes.links[first + node], truth, above]
    return total


@kernel
def margin_search(
    nodes: Nodes, samples: Array, scores: Array, tables: Array, truths: Array, found: Array, violations: Array
) -> None:
    """Maximise score plus errors, or the score alone if ``truths`` is empty. Overwrites ``scores``."""
    states, at = scores.shape[1], 0
    everyone, message = np.arange(states).astype(np.uint32), np.empty(tables.shape[2])
    for row in range(len(samples)):
        first, size = nodes.edges[samples[row]], nodes.edges[samples[row] + 1] - nodes.edges[samples[row]]
        beliefs = scores[at : at + size]
        violations[row] = 0.0
        if len(truths):
            violations[row] = size - _true_score(nodes, first, beliefs, tables, truths)
            for node in range(size):
                beliefs[node, truths[first + node]] -= 1
        for node in range(size - 1, 0, -1):
            _pass_up(tables[nodes.links[first + node]], everyone, beliefs[node], message)
            above = beliefs[nodes.parents[first + node]]
            for state in range(states):
                above[state] += message[state]
        for node in range(size):
            above_state = found[at + nodes.parents[first + node]] if node else 0
            found[at + node], value = _best_state(
                beliefs[node], tables[nodes.links[first + node]], above_state
            )
            if node == 0:
                violations[row] += value
        at += size


@kernel
def slack_search(
    nodes: Nodes, samples: Array, scores: Array, tables: Array, truths: Array, found: Array, violations: Array
) -> None:
    """Maximise ``errors × (1 + score − true score)``, from the best labelling with each number of errors.

    Time and memory are quadratic in a sample's nodes.
    """
    states, at = scores.shape[1], 0
    everyone, message = np.arange(states).astype(np.uint32), np.empty(tables.shape[2])
    for row in range(len(samples)):
        first, size = nodes.edges[samples[row]], nodes.edges[samples[row] + 1] - nodes.edges[samples[row]]
        # beliefs[node, errors, state] covers the node and the subtrees taken in so far, `spans[node]` nodes;
        # before[node] is what its parent believed just before taking it in.
        beliefs, before = np.empty((size, size + 1, states)), np.empty((size, size + 1, states))
        spans, errors = np.ones(size, np.int64), np.zeros(size, np.int64)
        for node in range(size):
            for state in range(states):
                wrong = int(state != truths[first + node])
                beliefs[node, wrong, state], beliefs[node, 1 - wrong, state] = (
                    scores[at + node, state],
                    -np.inf,
                )
        for node in range(size - 1, 0, -1):
            parent = nodes.parents[first + node]
            for count in range(spans[parent] + spans[node] + 1):
                for state in range(states):
                    if count <= spans[parent]:
                        before[node, count, state] = beliefs[parent, count, state]
                    beliefs[parent, count, state] = -np.inf
            for below in range(spans[node] + 1):
                _pass_up(tables[nodes.links[first + node]], everyone, beliefs[node, below], message)
                for count in range(spans[parent] + 1):
                    joined, earlier = beliefs[parent, count + below], before[node, count]
                    for state in range(states):
                        joined[state] = max(joined[state], earlier[state] + message[state])
            spans[parent] += spans[node]
        true_score = _true_score(nodes, first, scores[at : at + size], tables, truths)
        violations[row] = 0.0
        if size:
            found[at] = truths[first]
        for count in range(1, size + 1):
            state, value = _best_state(beliefs[0, count], tables[-1], 0)
            if count * (1 + value - true_score) > violations[row]:
                violations[row], errors[0], found[at] = count * (1 + value - true_score), count, state
        for node in range(1, size):
            parent, best = nodes.parents[first + node], -np.inf
            spans[parent] -= spans[node]
            above = found[at + parent]
            for below in range(max(0, errors[parent] - spans[parent]), min(errors[parent], spans[node]) + 1):
                state, value = _best_state(beliefs[node, below], tables[nodes.links[first + node]], above)
                value += before[node, errors[parent] - below, above]
                if value > best:
                    best, errors[node], found[at + node] = value, below, state
            errors[parent] -= errors[node]
        at += size
