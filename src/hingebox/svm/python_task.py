"""The task of a problem written in plain Python."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hingebox.errors import HingeboxError
from hingebox.svm.blocks import Array
from hingebox.svm.dense import Constraints, DenseStore
from hingebox.svm.kernel_store import KernelStore, differences
from hingebox.svm.kernels import Kernel, output_name
from hingebox.svm.points import no_points
from hingebox.svm.searches import Searches, naming
from hingebox.svm.store import Store
from hingebox.svm.task import Formulation, Found, Task
from hingebox.svm.terms import EXPLICIT, TERM, Terms, TermStore

# Dense features of the truths are kept while they take no more than this; else they are computed anew.
_TRUTH_BYTES = 1 << 28
_CHUNK_BYTES = 1 << 22
# A dense ψ of at least this size goes to the sparse store if under this share of it is in use.
_SPARSE_FROM, _SPARSE_BELOW = 256, 0.15


def as_samples(samples: Any, name: str) -> Sequence[Any]:
    """Anything that users keep samples in, as something indexed by position."""
    if hasattr(samples, "tocsr"):
        rows = samples.tocsr()
        return [rows[number : number + 1] for number in range(rows.shape[0])]
    if hasattr(samples, "to_numpy"):
        return samples.to_numpy()
    try:
        return samples if isinstance(samples, np.ndarray) and samples.ndim else list(samples)  # type: ignore[return-value]
    except TypeError as error:
        raise HingeboxError(f"{name} must be a sequence with an entry for each sample") from error


def paired(inputs: Any, truths: Any) -> tuple[Sequence[Any], list[Any]]:
    inputs, truths = as_samples(inputs, "X"), list(as_samples(truths, "y"))
    if len(inputs) != len(truths) or not truths:
        raise HingeboxError(f"there are {len(inputs)} inputs and {len(truths)} outputs; give as many of each")
    return inputs, truths


class PythonTask(Task):
    foreign = True

    def __init__(
        self, problem: Any, inputs: Any, truths: Any, formulation: Formulation, by_listing: bool = False
    ) -> None:
        self.inputs, self.truths = paired(inputs, truths)
        self.problem, self.count, self._formulation = problem, len(self.truths), formulation
        self.kernel = formulation.kernel
        self.searches = Searches(problem, self.inputs[0], self.truths[0], formulation.on_pairs, by_listing)
        self.layout = formulation.bounded(self.searches.layout)
        size = self.layout.size
        self.chunk = int(np.clip(_CHUNK_BYTES // (8 * size + 1), 1, 64))
        derived = formulation.slack_rescaled and not self.searches.has_exact_slack_search
        self.exact = not derived and not getattr(problem, "approximate", False)
        self._dense = self.kernel is None and not self.searches.sparse
        self._known = (
            np.empty((self.count, size)) if self._dense and 8 * self.count * size < _TRUTH_BYTES else None
        )
        for sample, truth in enumerate(self.truths):
            self.set_truth(sample, truth)
        if isinstance(self.kernel, Kernel):
            self.kernel = self.kernel.adapted(self._some_features())
        self._as_terms = self.searches.sparse
        if self._dense and size >= _SPARSE_FROM:
            some = self._some_features()
            self._as_terms = bool(np.count_nonzero(some) < _SPARSE_BELOW * some.size)
        if self.kernel is not None and any(
            (self.layout.spread(field) != default).any()
            for field, default in (("regularisation", 1), ("lower", -np.inf), ("upper", np.inf))
        ):
            raise HingeboxError("with a kernel there are no single weights to bound or regularise")

    def set_truth(self, sample: int, truth: Any) -> None:
        self.truths[sample] = truth
        with naming(sample):
            self.searches.check_truth(self.inputs[sample], truth)
            if self._known is not None:
                self._known[sample] = self.searches.vector(self.inputs[sample], truth)

    def new_store(self) -> Store:
        if self.kernel is not None:
            return KernelStore(self.kernel, self._formulation.kernel_cache_bytes)
        return TermStore(self.layout, no_points()) if self._as_terms else DenseStore(self.layout, np.float64)

    def oracle(self, store: Store, rough: bool) -> Callable[[Array], Found]:
        w, rescaled = self.searches.weights(store.freeze(store.solution)), self._formulation.slack_rescaled
        build = (
            self._of_points
            if self.kernel is not None
            else self._of_vectors
            if self._dense
            else self._of_entries
        )

        def search(samples: Array) -> Found:
            keys, outputs, losses, slacks = [], [], [], np.zeros(len(samples))
            for place, sample in enumerate(samples.tolist()):
                truth = self.truths[sample]
                with naming(sample):
                    found, slacks[place] = self.searches.violators(self.inputs[sample], truth, w, rescaled)
                    for y in found:
                        keys.append(sample)
                        losses.append(self.searches.loss(truth, y))
                        outputs.append(y.copy() if isinstance(y, np.ndarray) else y)  # it may be a buffer
            margins = np.array(losses)
            batch, violations = build(
                np.array(keys), outputs, margins, margins if rescaled else margins**0, w
            )
            np.maximum.at(slacks, np.searchsorted(samples, keys), violations)
            return Found(batch, slacks)

        return search

    def _some_features(self) -> Array:
        samples = range(0, self.count, 1 + self.count // max(self.chunk * 4, 8))
        return np.concatenate([self.searches.points(self.inputs[i], [self.truths[i]]) for i in samples])

    def _of_vectors(self, keys: Array, outputs: list[Any], margins: Array, factors: Array, w: Array) -> Any:
        vectors = np.empty((len(keys), self.layout.size)) if self._known is None else self._known[keys]
        with naming(0) as current:
            for vector, current.sample, y in zip(vectors, keys.tolist(), outputs, strict=True):
                x = self.inputs[current.sample]
                if self._known is None:
                    vector[:] = self.searches.vector(x, self.truths[current.sample])
                vector -= self.searches.vector(x, y)
        violations = margins - factors * (vectors @ w)
        kept = np.flatnonzero(violations > 0)
        if not self._as_terms:
            return Constraints(
                keys[kept], 0.0, vectors[kept] * factors[kept, None], 0, margins[kept]
            ), violations
        vectors[violations <= 0] = 0
        used = np.flatnonzero(vectors != 0)
        rows, places = np.divmod(used, self.layout.size)
        edges = np.append(np.searchsorted(rows, kept), len(used))
        terms = _explicit(places, vectors.ravel()[used] * factors[rows])
        return Terms(keys[kept], 0.0, margins[kept], edges, terms), violations

    def _of_entries(self, keys: Array, outputs: list[Any], margins: Array, factors: Array, w: Array) -> Any:
        violations, parts = np.empty(len(keys)), []
        for row, (sample, y) in enumerate(zip(keys.tolist(), outputs, strict=True)):
            with naming(sample):
                sides = [
                    self.searches.entries(self.inputs[sample], each) for each in (self.truths[sample], y)
                ]
            listed = [np.arange(len(values)) if isinstance(at, slice) else at for at, values in sides]
            places, inverse = np.unique(np.concatenate(listed), return_inverse=True)
            values = factors[row] * np.bincount(inverse, np.concatenate([sides[0][1], -sides[1][1]]))
            violations[row] = margins[row] - values @ w[places]
            if violations[row] > 0:
                parts.append(_explicit(places[values != 0], values[values != 0]))
        kept, edges = violations > 0, np.cumsum([0, *map(len, parts)])
        terms = np.concatenate([np.empty(0, TERM), *parts], dtype=TERM)
        return Terms(keys[kept], 0.0, margins[kept], edges, terms), violations

    def _of_points(self, keys: Array, outputs: list[Any], margins: Array, factors: Array, w: Any) -> Any:
        pairs = []
        for sample, y in zip(keys.tolist(), outputs, strict=True):
            with naming(sample):
                pairs.append(self.searches.points(self.inputs[sample], [self.truths[sample], y]))
        plus, minus = np.stack(pairs, axis=1)
        violations = margins - factors * (w.expansion(plus) - w.expansion(minus))[:, 0]
        kept = np.flatnonzero(violations > 0)
        batch = differences(keys[kept], 0.0, plus[kept], minus[kept], margins[kept])
        batch.terms["value"] *= np.repeat(factors[kept], 2)
        if self.searches.on_pairs:
            names = [
                (key, output_name(y))
                for key, (_, y) in zip(np.tile(keys[kept], 2), batch.points, strict=True)
            ]
            batch = batch._replace(names=names)
        return batch, violations


def _explicit(places: Array, values: Array) -> Array:
    terms = np.empty(len(places), TERM)
    terms["point"], terms["channel"], terms["value"] = EXPLICIT, places, values
    return terms
