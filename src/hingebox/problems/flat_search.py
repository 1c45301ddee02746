"""The search for problems whose output is one of a list of classes."""

import numpy as np

from hingebox.jit import kernel
from hingebox.svm.blocks import Array


@kernel
def worst_classes(
    samples: Array, scores: Array, truths: Array, costs: Array, slack_rescaled: bool, near: float
) -> tuple[Array, Array, Array]:
    """Up to three violated classes of each sample, worst first, as samples and classes; and the slacks.

    Each is violated at least ``near`` times as much as the worst.
    An empty ``costs`` stands for the zero-one loss.
    """
    keys, classes = np.empty(3 * len(samples), np.int64), np.empty(3 * len(samples), np.int64)
    slacks, violations, count = np.empty(len(samples)), np.empty(scores.shape[1]), 0
    # Positive floats sort as their bits do. With the class in the lowest bits, ranking needs no branches.
    bits, mask = violations.view(np.int64), 1
    while mask < len(violations):
        mask = 2 * mask + 1
    for row in range(len(samples)):
        truth = truths[samples[row]]
        true_score = scores[row, truth]
        for state in range(len(violations)):
            loss, lead = costs[truth, state] if len(costs) else 1.0, scores[row, state] - true_score
            violations[state] = loss * (1 + lead) if slack_rescaled else loss + lead
        violations[truth] = 0.0
        first = second = third = 0
        for state in range(len(violations)):
            ranked = bits[state] & ~mask | state
            third = max(third, min(second, ranked))
            second = max(second, min(first, ranked))
            first = max(first, ranked)
        slacks[row] = violations[first & mask] if first > mask else 0.0
        for ranked in (first, second, third):
            keys[count], classes[count] = samples[row], ranked & mask
            count += (ranked > mask) & (violations[ranked & mask] >= near * slacks[row])
    return keys[:count], classes[:count], slacks
