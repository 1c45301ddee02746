"""Problems whose output is a state for each node of a tree, under the Hamming loss."""

from typing import Any

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.problems.ready import Aim, ReadyProblem, Violators, members
from hingebox.problems.structure import Nodes
from hingebox.problems.tree_search import link_tables, margin_search, slack_search
from hingebox.svm.blocks import Array

# The most nodes² × states of one sample under slack rescaling; its search then takes about 1 GB.
_SLACK_LIMIT = 1 << 27


class Linked(ReadyProblem):
    def loss(self, truth: Any, y: Any) -> float:
        return float(np.count_nonzero(np.asarray(truth) != np.asarray(y)))

    def _tables(self, weights: Array | None) -> Array:
        states = self._state_count()
        return link_tables((np.empty(0) if weights is None else weights).reshape(-1, states, states))

    def _best(self, nodes: Nodes, samples: Array, scores: Array, links: Array) -> Array:
        found = np.empty(len(scores), np.int64)
        margin_search(nodes, samples, scores, links, np.empty(0, np.int64), found, np.empty(len(samples)))
        return found

    def _violators(
        self, nodes: Nodes, samples: Array, scores: Array, links: Array, truths: Array, aim: Aim
    ) -> Violators:
        sizes = nodes.edges[samples + 1] - nodes.edges[samples]
        if aim.slack_rescaled and sizes.max() ** 2 * scores.shape[1] > _SLACK_LIMIT:
            raise HingeboxError(
                f"sample {samples[sizes.argmax()]} has {sizes.max()} positions, but slack rescaling takes "
                f"at most {int((_SLACK_LIMIT / scores.shape[1]) ** 0.5)}; split it, or rescale the margin"
            )
        found, violations = np.empty(len(scores), np.int64), np.empty(len(samples))
        (slack_search if aim.slack_rescaled else margin_search)(
            nodes, samples, scores, links, truths, found, violations
        )
        owners = np.repeat(np.arange(len(samples)), sizes)
        losses = np.bincount(owners, found != truths[members(nodes.edges, samples)], len(samples))
        violated = (violations > 0) & (losses > 0)
        return Violators(samples[violated], losses[violated], found[violated[owners]], violations * violated)
