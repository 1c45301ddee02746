"""The store for vectors that are short sums of terms: sparse vectors, and those made of a few inputs.

A term is ``value`` times input ``point`` placed in ``channel``, one row of the first weight block. So a
multiclass constraint is two terms, however long its inputs. With ``point = EXPLICIT`` it is ``value``
at position ``channel`` of ``w``.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hingebox.jit import inline
from hingebox.svm.blocks import Array, Layout
from hingebox.svm.compiled import method, prefetch
from hingebox.svm.store import Limits, Store, enforce

TERM = np.dtype([("point", np.int32), ("channel", np.int32), ("value", np.float64)], align=True)
EXPLICIT = -1
_MEMO = 1024
_SHORT = 8

dot, add, erase, square, has, warm = map(method, ("dot", "add", "erase", "square", "has", "warm"))


class Terms(NamedTuple):
    """A batch of constraints; the vector of the i-th is the sum of ``terms[edges[i]:edges[i + 1]]``.

    A kernel store can take new ``points`` with the batch. The terms then count within those, and points
    with equal ``names`` are kept once.
    """

    keys: ArrayLike
    costs: ArrayLike
    margins: ArrayLike
    edges: Array
    terms: Array
    points: Any = None
    names: Any = None


class Memo(NamedTuple):
    """A number for each (point, channel) met during one call: a block's constraints share most terms."""

    tags: Array
    values: Array
    filled: Array


@inline
def _tag(term: np.void) -> int:
    return (np.int64(term["point"]) << 32) | term["channel"]


@inline
def _slot(term: np.void) -> int:
    return (term["point"] * 53 + term["channel"]) & (_MEMO - 1)


@inline
def _dots(view: Any, weights: Array, rows: Array, chosen: Array, count: int, out: Array) -> None:
    tags, values, filled = view.memo
    taken = 0
    for i in range(count):
        row, total = rows[chosen[i]], 0.0
        for at in range(row["start"], row["start"] + row["length"]):
            term = view.pool[at]
            slot = _slot(term)
            if term["point"] == EXPLICIT:
                product = weights[term["channel"]]
            elif tags[slot] == _tag(term):
                product = values[slot]
            else:
                product = dot(view.points, weights, term["point"], term["channel"])
                if tags[slot] < 0:
                    tags[slot], values[slot], filled[taken] = _tag(term), product, slot
                    taken += 1
            total += term["value"] * product
        out[i] = total
    for i in range(taken):
        tags[filled[i]] = -1


@inline
def _only_point(pool: Array, row: np.void, point: int) -> int:
    """The one point in a short row and ``point`` (``EXPLICIT`` is none), or -2 if there are several."""
    if row["length"] > _SHORT:
        return -2
    for at in range(row["start"], row["start"] + row["length"]):
        if pool[at]["point"] != EXPLICIT and pool[at]["point"] != point:
            point = pool[at]["point"] if point == EXPLICIT else -2
    return point


class TermView(NamedTuple):
    pool: Array
    weights: Array
    inverse: Array
    limits: Limits
    blank: Array
    memo: Memo
    points: Any

    def dots(self, rows: Array, chosen: Array, count: int, out: Array) -> None:
        _dots(self, self.weights, rows, chosen, count, out)

    def products(self, rows: Array, row: int, chosen: Array, count: int, out: Array) -> None:
        pool, begin, end = self.pool, rows[row]["start"], rows[row]["start"] + rows[row]["length"]
        point = _only_point(pool, rows[row], EXPLICIT)
        for i in range(count):
            point = _only_point(pool, rows[chosen[i]], point)
        if point >= 0:  # every product is a multiple of one input's squared norm
            norm = square(self.points, point)
            for i in range(count):
                other, out[i] = rows[chosen[i]], 0.0
                for at in range(begin, end):
                    for to in range(other["start"], other["start"] + other["length"]):
                        if _tag(pool[at]) == _tag(pool[to]):
                            factor = norm if pool[at]["point"] >= 0 else self.inverse[pool[at]["channel"]]
                            out[i] += pool[at]["value"] * pool[to]["value"] * factor
            return
        for at in range(begin, end):
            term = pool[at]
            if term["point"] == EXPLICIT:
                self.blank[term["channel"]] += term["value"] * self.inverse[term["channel"]]
            else:
                add(self.points, self.blank, term["point"], term["channel"], term["value"])
        _dots(self, self.blank, rows, chosen, count, out)
        for at in range(begin, end):
            if pool[at]["point"] == EXPLICIT:
                self.blank[pool[at]["channel"]] = 0.0
            else:
                erase(self.points, self.blank, pool[at]["point"], pool[at]["channel"])

    def move(self, rows: Array, chosen: Array, count: int, steps: Array) -> None:
        tags, values, filled = self.memo
        taken = 0
        for i in range(count):
            row = rows[chosen[i]]
            for at in range(row["start"], row["start"] + row["length"] * (steps[i] != 0)):
                term = self.pool[at]
                slot, step = _slot(term), steps[i] * term["value"]
                if term["point"] == EXPLICIT:
                    self.weights[term["channel"]] += step * self.inverse[term["channel"]]
                elif tags[slot] == _tag(term):
                    values[slot] += step
                elif tags[slot] < 0:
                    tags[slot], values[slot], filled[taken] = _tag(term), step, slot
                    taken += 1
                else:
                    add(self.points, self.weights, term["point"], term["channel"], step)
        for i in range(taken):
            slot = filled[i]
            if values[slot] != 0:
                add(self.points, self.weights, tags[slot] >> 32, tags[slot] & 0xFFFFFFFF, values[slot])
            tags[slot] = -1
        enforce(self.limits, self.weights)

    def ready(self, rows: Array, chosen: Array, count: int) -> bool:
        for i in range(count):
            row = rows[chosen[i]]
            for at in range(row["start"], row["start"] + row["length"]):
                if self.pool[at]["point"] != EXPLICIT and not has(self.points, self.pool[at]["point"]):
                    return False
        return True

    def expect(self, soon: np.void, later: np.void) -> None:
        prefetch(self.pool, later["start"])
        if soon["length"] and self.pool[soon["start"]]["point"] != EXPLICIT:
            warm(self.points, self.pool[soon["start"]]["point"])


class TermStore(Store):
    """``points`` holds the inputs that terms refer to (``points.py``); channels have regularisation 1."""

    def __init__(self, layout: Layout, points: Any) -> None:
        super().__init__(layout, TERM, np.float64)
        self.points = points
        self._blank = np.zeros(layout.size)
        self._memo = Memo(np.full(_MEMO, -1), np.empty(_MEMO), np.empty(_MEMO, np.int64))

    @property
    def work(self) -> int:
        return self.used * self.points.work()

    def view(self, weights: Array) -> TermView:
        return TermView(self.pool, weights, self.inverse, self.limits, self._blank, self._memo, self.points)

    def lengths(self, batch: Terms) -> Array:
        return np.diff(batch.edges)

    def write(self, batch: Terms, first: int, rows: Array) -> None:
        terms = batch.terms[batch.edges[first] : batch.edges[first + len(rows)]]
        self.pool[rows["start"][0] :][: len(terms)].view(np.uint8)[:] = terms.view(np.uint8)
