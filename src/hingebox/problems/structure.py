"""The one form that all ready problems take, and its joint feature map.

A sample is a run of *nodes*. Each has an input, takes one of a few *states*, and may be linked to an earlier
node, its parent. A state has a *code*: the channels (rows of the unary weights) that the input is added to.
"""

from typing import NamedTuple

from hingebox.jit import inline
from hingebox.svm.blocks import Array
from hingebox.svm.compiled import lean
from hingebox.svm.terms import EXPLICIT

NONE = -1


class Nodes(NamedTuple):
    """Sample ``i`` has the nodes from ``edges[i]`` up to ``edges[i + 1]``. All arrays are int64."""

    edges: Array
    points: Array  # its row of the inputs
    kinds: Array  # which set of codes it uses
    parents: Array  # counted from the sample's first node
    links: Array  # which table of weights joins it to its parent, or NONE


class Coding(NamedTuple):
    """Each code starts at ``edges[kind * states + state]``, and is sorted by channel."""

    states: int
    edges: Array
    channels: Array
    values: Array
    links_at: int  # where in w the (link, parent's state, state) weights start
    bias_at: int  # where each channel's bias starts, or NONE


@inline
def _put(terms: Array, used: int, point: int, channel: int, value: float) -> int:
    terms[used]["point"], terms[used]["channel"], terms[used]["value"] = point, channel, value
    return used + 1


@inline
def _put_node(
    coding: Coding, point: int, plus: int, minus: int, factor: float, terms: Array, used: int
) -> int:
    """Write the difference of two codes. ``minus`` may be NONE."""
    one, one_end = coding.edges[plus], coding.edges[plus + 1]
    other, other_end = (0, 0) if minus == NONE else (coding.edges[minus], coding.edges[minus + 1])
    while one < one_end or other < other_end:
        first = coding.channels[one] if one < one_end else 1 << 62
        second = coding.channels[other] if other < other_end else 1 << 62
        channel, value = min(first, second), 0.0
        if first == channel:
            value, one = coding.values[one], one + 1
        if second == channel:
            value, other = value - coding.values[other], other + 1
        if value != 0:
            used = _put(terms, used, point, channel, factor * value)
            if coding.bias_at != NONE:
                used = _put(terms, used, EXPLICIT, coding.bias_at + channel, factor * value)
    return used


@lean
def write_differences(
    nodes: Nodes,
    coding: Coding,
    truths: Array,
    samples: Array,
    found: Array,
    factors: Array,
    edges: Array,
    terms: Array,
) -> None:
    """``factor (ψ(truth) − ψ(found))`` for each of ``samples``, whose states lie end to end in ``found``.

    States of NONE have no features, which leaves ψ(truth).
    """
    used = at = 0
    states = coding.states
    for row in range(len(samples)):
        first, last = nodes.edges[samples[row]], nodes.edges[samples[row] + 1]
        for node in range(first, last):
            truth, state, code = truths[node], found[at + node - first], nodes.kinds[node] * states
            if state != truth:
                minus = NONE if state == NONE else code + state
                used = _put_node(coding, nodes.points[node], code + truth, minus, factors[row], terms, used)
        for node in range(
            first + 1, last
        ):  # apart from the nodes' terms, so that branches on them predict well
            if nodes.links[node] != NONE:
                truth, state = truths[node], found[at + node - first]
                true_above, above = truths[first + nodes.parents[node]], found[at + nodes.parents[node]]
                table = coding.links_at + nodes.links[node] * states * states
                if state != truth or above != true_above:
                    used = _put(terms, used, EXPLICIT, table + true_above * states + truth, factors[row])
                    if state != NONE:
                        used = _put(terms, used, EXPLICIT, table + above * states + state, -factors[row])
        at += last - first
        edges[row + 1] = used
