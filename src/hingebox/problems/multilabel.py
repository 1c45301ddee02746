"""Several yes-or-no labels for each input, independent or linked in a tree."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import xlogy

from hingebox.errors import HingeboxError
from hingebox.problems.inputs import feature_matrix
from hingebox.problems.linked import Linked
from hingebox.problems.ready import Encoded
from hingebox.problems.structure import NONE, Nodes
from hingebox.svm.blocks import Array


class Multilabel(Linked):
    """Outputs are rows of 0 and 1, and the loss is the number of wrong labels.

    A label adds ``±½ unary[label]·x``. ``links`` is None, a list of pairs of labels with no cycle, or "tree"
    for the tree of greatest mutual information (Chow and Liu). ``weights_["pairwise"][k, a, b]`` is the score
    of values ``a`` and ``b`` for the labels ``links_[k]`` of the fitted problem, which may turn a pair round.
    """

    _link_name = "pairwise"
    links_: Array
    order_: Array  # the label of each node; a parent comes before its children

    def __init__(self, links: Any = None, bias: bool = False) -> None:
        self.links, self.bias = links, bias

    def encode(self, X: Any) -> Encoded:
        matrix = feature_matrix(X)
        return self._relinked(Encoded(matrix, Nodes(np.arange(matrix.shape[0] + 1), *np.empty((4, 0)))))

    def random_output(self, x: Any, random: np.random.Generator) -> Array:
        return random.integers(2, size=len(self.classes_))

    def accuracies(self, truths: Any, predicted: Any) -> tuple[Array, Array]:
        right = _indicators(truths, *predicted.shape) == predicted
        return right.sum(axis=1), np.full(len(right), right.shape[1])

    def _relinked(self, encoded: Encoded) -> Encoded:
        if not hasattr(self, "order_"):
            return encoded
        count, labels, node_of = encoded.matrix.shape[0], len(self.order_), np.argsort(self.order_)
        parents, links = np.arange(labels) - 1, np.full(labels, NONE)
        children = node_of[self.links_[:, 1]]
        parents[children], links[children] = node_of[self.links_[:, 0]], np.arange(len(children))
        repeated = (np.tile(values, count) for values in (np.arange(labels), parents, links))
        return encoded._replace(
            nodes=Nodes(np.arange(count + 1) * labels, np.repeat(np.arange(count), labels), *repeated)
        )

    def _learn(self, y: Any, nodes: Nodes) -> None:
        truths = _indicators(y, len(nodes.edges) - 1)
        self.classes_ = np.arange(truths.shape[1])
        if isinstance(self.links, str) and self.links == "tree":
            pairs = _most_informative_tree(truths)
        else:
            pairs = _checked_pairs([] if self.links is None else self.links, truths.shape[1])
        self.order_, self.links_ = _rooted(pairs, truths.shape[1])

    def _states(self, y: Any, nodes: Nodes) -> Array:
        return _indicators(y, len(nodes.edges) - 1, len(self.order_))[:, self.order_].ravel()

    def _labels(self, states: Array, nodes: Nodes) -> Array:
        return states.reshape(-1, len(self.order_))[:, np.argsort(self.order_)]

    def _codes(self) -> Any:
        labels = len(self.order_)
        return sparse.csr_array(
            (np.tile([-0.5, 0.5], labels), np.repeat(self.order_, 2), np.arange(2 * labels + 1))
        )

    def _link_shape(self) -> tuple[int, ...]:
        return len(self.links_), 2, 2

    def _state_count(self) -> int:
        return 2


def _indicators(y: Any, count: int, labels: int | None = None) -> Array:
    try:
        table = np.asarray(y.toarray() if sparse.issparse(y) else y, float)
    except (TypeError, ValueError) as error:
        raise HingeboxError("y must be a table of 0 and 1, as MultiLabelBinarizer makes") from error
    if table.ndim != 2 or len(table) != count or not table.shape[1] or labels not in (None, table.shape[1]):
        raise HingeboxError(f"y must have {count} rows and a column for each label, not shape {table.shape}")
    if (bad := ((table != 0) & (table != 1)).any(axis=1)).any():
        raise HingeboxError(f"sample {bad.argmax()} has a label that is neither 0 nor 1")
    return table.astype(np.int64)


def _checked_pairs(links: Any, labels: int) -> Array:
    pairs = np.asarray(links) if len(links) else np.empty((0, 2), int)
    if (
        pairs.ndim != 2
        or pairs.shape[1] != 2
        or pairs.dtype.kind not in "iu"
        or ((pairs < 0) | (pairs >= labels)).any()
    ):
        raise HingeboxError(f'links must be None, "tree", or pairs of label numbers below {labels}')
    return pairs.astype(np.int64)


def _most_informative_tree(truths: Array) -> Array:
    information = np.zeros((truths.shape[1],) * 2)
    for first in (truths * 1.0, 1.0 - truths):
        for second in (truths * 1.0, 1.0 - truths):
            joint = first.T @ second / len(truths)
            information += xlogy(joint, joint) - xlogy(
                joint, np.outer(first.mean(axis=0), second.mean(axis=0))
            )
    # SciPy reads 0 as no edge, and the information is below 1.
    return np.column_stack(csgraph.minimum_spanning_tree(np.triu(2 - information, 1)).nonzero()).astype(
        np.int64
    )


def _rooted(pairs: Array, labels: int) -> tuple[Array, Array]:
    """An order of the labels in which parents come first, and the pairs turned to match."""
    graph = sparse.csr_array((np.ones(len(pairs)), pairs.T.astype(np.int32)), (labels, labels))
    trees, tree_of = csgraph.connected_components(graph, directed=False)
    if len(pairs) != labels - trees:
        raise HingeboxError("links has a cycle or repeats a pair; exact search needs a tree")
    roots = np.unique(tree_of, return_index=True)[1]
    order = np.concatenate([csgraph.breadth_first_order(graph, root, False, False) for root in roots])
    depth = np.argsort(order)
    return order.astype(np.int64), np.where(
        (depth[pairs[:, 0]] < depth[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1]
    )
