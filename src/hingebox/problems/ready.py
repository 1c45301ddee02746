"""What the ready problems share: their task, their prediction, and the plain methods of a problem."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from hingebox.errors import HingeboxError
from hingebox.problems.structure import NONE, Coding, Nodes, write_differences
from hingebox.svm.blocks import Array, Block, Layout
from hingebox.svm.kernel_store import Expansion, KernelStore
from hingebox.svm.kernels import Kernel
from hingebox.svm.points import as_points
from hingebox.svm.problem import CompiledProblem
from hingebox.svm.store import Store
from hingebox.svm.task import Formulation, Found, Task
from hingebox.svm.terms import EXPLICIT, TERM, Terms, TermStore

# Scores that one chunk of a search holds, so that they stay in the processor's cache.
_CHUNK_SCORES = 1 << 17


class Encoded(NamedTuple):
    matrix: Any
    nodes: Nodes


class Aim(NamedTuple):
    slack_rescaled: bool
    rough: bool = False  # see `Task.oracle`


class Violators(NamedTuple):
    """For each constraint its sample, its loss and, end to end, its states; and the samples' slacks."""

    samples: Array
    losses: Array
    states: Array
    slacks: Array


def members(edges: Array, samples: Array) -> Array:
    """The nodes of these samples, in order."""
    sizes = edges[samples + 1] - edges[samples]
    return np.arange(sizes.sum()) + np.repeat(edges[samples] - np.cumsum(sizes) + sizes, sizes)


class ReadyProblem(CompiledProblem, BaseEstimator):
    """A problem of the form in ``structure.py``. Fitted attributes end in an underscore."""

    bias: bool
    classes_: Array
    features_: int
    # The weights of links between nodes, if there are any.
    _link_name = ""

    @abstractmethod
    def encode(self, X: Any) -> Encoded: ...

    @abstractmethod
    def _learn(self, y: Any, nodes: Nodes) -> None:
        """Take the classes, and whatever else shapes the weights, from the training labels."""

    @abstractmethod
    def _states(self, y: Any, nodes: Nodes) -> Array:
        """The state of each node under these labels."""

    @abstractmethod
    def _labels(self, states: Array, nodes: Nodes) -> Any: ...

    @abstractmethod
    def _best(self, nodes: Nodes, samples: Array, scores: Array, links: Array) -> Array:
        """The best state of each node of ``samples``, given the scores of each node's states."""

    @abstractmethod
    def _violators(
        self, nodes: Nodes, samples: Array, scores: Array, links: Array, truths: Array, aim: Aim
    ) -> Violators: ...

    def _codes(self) -> Any:
        """A CSR array of the code of each kind's states (rows) over the channels (columns)."""
        return sparse.eye_array(len(self.classes_), format="csr")

    def _link_shape(self) -> tuple[int, ...]:
        return (0, 0)

    def _tables(self, weights: Array | None) -> Any:
        """The links' weights, as the searches take them."""
        return None

    def _state_count(self) -> int:
        return len(self.classes_)

    def _batch(self, x: Any) -> Any:
        """One input as ``X``."""
        return x.reshape(1, -1) if sparse.issparse(x) else [x]

    def fitted(self, X: Any, y: Any) -> Self:
        return self._fitted(self.encode(X), y)

    def _fitted(self, encoded: Encoded, y: Any) -> Self:
        problem = clone(self)
        problem.features_ = encoded.matrix.shape[1]
        problem._learn(y, encoded.nodes)
        return problem

    def task(self, X: Any, y: Any, formulation: Formulation) -> Task:
        if formulation.on_pairs:
            raise HingeboxError(f"{type(self).__name__} can search exactly only with a kernel between inputs")
        encoded = self.encode(X)
        problem = self._fitted(encoded, y)
        return ReadyTask(problem, problem._relinked(encoded), y, formulation)

    def _relinked(self, encoded: Encoded) -> Encoded:
        """The encoding, after fitting has settled the nodes."""
        return encoded

    def layout(self, kernelised: bool = False) -> Layout:
        channels = self._codes().shape[1]
        blocks = [] if kernelised else [Block("unary", (channels, self.features_))]
        if np.prod(self._link_shape()):
            blocks.append(Block(self._link_name, self._link_shape()))
        return Layout([*blocks, Block("bias", (channels,))] if self.bias else blocks)

    @property
    def blocks(self) -> Any:  # type: ignore[override]
        return list(self.layout())

    def predict(self, X: Any, weights: Array | Expansion) -> Any:
        encoded = self._checked(X)
        scorer, everyone = self._scorer(encoded, weights), np.arange(len(encoded.nodes.edges) - 1)
        found = [
            self._best(encoded.nodes, chunk, *scorer(chunk))
            for chunk in _chunks(everyone, self, encoded.nodes)
        ]
        return self._labels(np.concatenate(found), encoded.nodes)

    def joint_feature(self, x: Any, y: Any) -> Array:
        (matrix, nodes), layout = self._checked(self._batch(x)), self.layout()
        truths, everyone = self._states([y], nodes), np.zeros(1, np.int64)
        terms = Form(self, layout).terms(nodes, truths, everyone, np.full(len(truths), NONE), np.ones(1))[1]
        explicit, inputs = terms[terms["point"] == EXPLICIT], terms[terms["point"] != EXPLICIT]
        vector = np.bincount(explicit["channel"], explicit["value"], layout.size).astype(float)
        unary = layout.view(vector, "unary")
        rows = matrix[inputs["point"]]
        np.add.at(
            unary,
            inputs["channel"],
            inputs["value"][:, None] * (rows.toarray() if sparse.issparse(rows) else rows),
        )
        return vector

    def argmax(self, x: Any, w: Array) -> Any:
        return self.predict(self._batch(x), w)[0]

    def loss_augmented_argmax(self, x: Any, truth: Any, w: Array) -> Any:
        return self._worst(x, truth, w, False)

    def slack_rescaled_argmax(self, x: Any, truth: Any, w: Array) -> Any:
        return self._worst(x, truth, w, True)

    def _worst(self, x: Any, truth: Any, w: Array, slack_rescaled: bool) -> Any:
        encoded, samples = self._checked(self._batch(x)), np.zeros(1, np.int64)
        nodes, scored = encoded.nodes, self._scorer(encoded, w)(samples)
        truths = self._states([truth], nodes)
        found = self._violators(nodes, samples, *scored, truths, Aim(slack_rescaled)).states
        return self._labels(found[: len(truths)] if len(found) else truths, nodes)[0]

    def _checked(self, X: Any) -> Encoded:
        encoded = self.encode(X)
        if encoded.matrix.shape[1] != self.features_:
            raise HingeboxError(
                f"X has {encoded.matrix.shape[1]} features, but StructuredSVM is expecting "
                f"{self.features_} features as input"
            )
        return encoded

    def _scorer(self, encoded: Encoded, weights: Array | Expansion) -> Callable[[Array], tuple[Array, Array]]:
        if isinstance(weights, Expansion):
            form = Form(self, self.layout(kernelised=True))
            return form.scorer(
                encoded.nodes, lambda points: weights(encoded.matrix[points]), weights.explicit
            )
        form = Form(self, self.layout())
        unary = form.layout.view(weights, "unary")
        return form.scorer(encoded.nodes, lambda points: encoded.matrix[points] @ unary.T, weights)


class Form:
    """A fitted problem's codes and weight layout, in the shape that kernels take."""

    def __init__(self, problem: ReadyProblem, layout: Layout) -> None:
        self.problem, self.layout, self.codes = problem, layout, problem._codes()
        self.codes.sort_indices()
        starts = [
            layout.span(name).start if name in layout.blocks else NONE
            for name in (problem._link_name, "bias")
        ]
        edges, channels = self.codes.indptr.astype(np.int64), self.codes.indices.astype(np.int64)
        self.coding = Coding(problem._state_count(), edges, channels, self.codes.data.astype(float), *starts)
        self._is_identity = (
            np.array_equal(channels, np.arange(len(edges) - 1)) and (self.codes.data == 1).all()
        )
        self._most_terms = 2 * int(np.diff(edges).max()) * (1 + bool(problem.bias)) + 2 * (starts[0] != NONE)

    def terms(
        self, nodes: Nodes, truths: Array, samples: Array, found: Array, factors: Array
    ) -> tuple[Array, Array]:
        edges, terms = np.zeros(len(samples) + 1, np.int64), np.empty(len(found) * self._most_terms, TERM)
        write_differences(nodes, self.coding, truths, samples, found, factors, edges, terms)
        return edges, terms[: edges[-1]]

    def scorer(
        self, nodes: Nodes, channel_scores: Callable[[Array], Array], explicit: Array
    ) -> Callable[[Array], tuple[Array, Array]]:
        """A function from samples to the scores of their nodes' states, and the links' tables."""
        pieces, states = self.layout.views(explicit), self.coding.states
        links = self.problem._tables(pieces.get(self.problem._link_name))
        kinds = self.codes.shape[0] // states  # the kinds of one input are consecutive nodes

        def scores(samples: Array) -> tuple[Array, Array]:
            values = channel_scores(nodes.points[members(nodes.edges, samples)[::kinds]])
            if "bias" in pieces:
                values = values + pieces["bias"]
            if not self._is_identity:
                values = values @ self.codes.T
            return np.ascontiguousarray(values).reshape(-1, states), links

        return scores


def _chunk_size(problem: ReadyProblem, nodes: Nodes) -> int:
    return max(
        1, _CHUNK_SCORES * (len(nodes.edges) - 1) // max(len(nodes.points) * problem._state_count(), 1)
    )


def _chunks(samples: Array, problem: ReadyProblem, nodes: Nodes) -> Iterator[Array]:
    size = _chunk_size(problem, nodes)
    return (samples[at : at + size] for at in range(0, len(samples), size))


class ReadyTask(Task):
    problem: ReadyProblem

    def __init__(self, problem: ReadyProblem, encoded: Encoded, y: Any, formulation: Formulation) -> None:
        self.problem, self._formulation = problem, formulation
        self._matrix, self._nodes = encoded
        self._truths = problem._states(y, self._nodes)
        self.count, self.chunk = len(self._nodes.edges) - 1, _chunk_size(problem, self._nodes)
        self.layout = formulation.bounded(problem.layout(kernelised=formulation.kernel is not None))
        self._form = Form(problem, self.layout)

    def new_store(self) -> Store:
        kernel = self._formulation.kernel
        if isinstance(kernel, Kernel):
            channels, cache_bytes = self._form.codes.shape[1], self._formulation.kernel_cache_bytes
            return KernelStore(kernel.adapted(self._matrix), cache_bytes, self._matrix, channels, self.layout)
        return TermStore(self.layout, as_points(self._matrix))

    def oracle(self, store: Any, rough: bool) -> Callable[[Array], Found]:
        nodes, rescaled, weights = self._nodes, self._formulation.slack_rescaled, store.solution.copy()
        if isinstance(store, KernelStore):
            explicit, _, known = store.parts(weights)
            scorer = self._form.scorer(nodes, known.T.__getitem__, explicit)
        else:
            scorer = self._form.scorer(
                nodes, store.points.scorer(self.layout.view(weights, "unary")), weights
            )

        def search(samples: Array) -> Found:
            found = self.problem._violators(
                nodes, samples, *scorer(samples), self._truths, Aim(rescaled, rough)
            )
            factors = found.losses if rescaled else np.ones(len(found.losses))
            edges, terms = self._form.terms(nodes, self._truths, found.samples, found.states, factors)
            return Found(Terms(found.samples, 0.0, found.losses, edges, terms), found.slacks)

        return search
