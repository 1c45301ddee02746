"""Dual block-coordinate ascent on ``½‖w‖² + Σ cᵢ ξᵢ``: the solver's compiled core.

A block's dual variables are non-negative and sum to at most its cost. What is left over is the
*spare*, the variable of ``ξ ≥ 0``, whose vector and margin are 0.

Vectors are reached through a store's *view*, a named tuple with these methods (``chosen[:count]`` are rows):

- ``dots(rows, chosen, count, out)``: ``out[i] = w · v[chosen[i]]``.
- ``products(rows, row, chosen, count, out)``: ``out[i] = v[row] · v[chosen[i]]``.
- ``move(rows, chosen, count, steps)``: ``w += Σ steps[i] v[chosen[i]]``.
- ``ready(rows, chosen, count)``: whether the last two can run without help from Python.
- ``expect(soon, later)``: a hint that these two records will be asked for.
"""

from typing import Any, NamedTuple

import numpy as np

from hingebox.jit import inline
from hingebox.svm.blocks import Array
from hingebox.svm.compiled import lean, method, prefetch
from hingebox.svm.table import Table

dots, products, move, ready, expect = map(method, ("dots", "products", "move", "ready", "expect"))

_SPARE = -1
# A visit ends once the block's worst pair of variables is this much closer than it was.
_VISIT_GAIN = 0.3
_ROUNDING = 1e-13


class Scratch(NamedTuple):
    """Room for one block's work."""

    chosen: Array
    missing: Array
    violations: Array
    steps: Array
    products: Array

    @staticmethod
    def sized(rows: int) -> "Scratch":
        return Scratch(np.empty(rows, np.int64), np.empty(rows, np.int64), *np.empty((3, rows)))


@inline
def _gram_row(view: Any, table: Table, block: int, place: int, count: int, scratch: Scratch) -> int:
    """Where ``gram[result + row]`` is the product of ``row`` and ``chosen[place]``, for each chosen row."""
    first, size = table.edges[block], table.edges[block + 1] - table.edges[block]
    row = scratch.chosen[place]
    base = table.squares[block] + (row - first) * size - first
    missing = 0
    for i in range(count):
        if np.isnan(table.gram[base + scratch.chosen[i]]):
            scratch.missing[missing] = scratch.chosen[i]
            missing += 1
    if missing:
        products(view, table.rows, row, scratch.missing, missing, scratch.products)
        for i in range(missing):
            other = scratch.missing[i]
            table.gram[base + other] = scratch.products[i]
            table.gram[table.squares[block] + (other - first) * size + row - first] = scratch.products[i]
    return base


@inline
def _extremes(rows: Array, count: int, spare: float, scratch: Scratch) -> tuple[int, float, int, float]:
    """The most violated variable, and the least violated one that has weight to give."""
    up, highest = _SPARE, 0.0
    down, lowest = _SPARE, 0.0 if spare > 0 else np.inf
    for i in range(count):
        violation = scratch.violations[i]
        if violation > highest:
            up, highest = i, violation
        if violation < lowest and rows[scratch.chosen[i]]["alpha"] > 0:
            down, lowest = i, violation
    return up, highest, down, lowest


@inline
def _optimise(
    view: Any, table: Table, block: int, count: int, spare: float, response: float, scratch: Scratch
) -> None:
    """Shift weight between pairs of a block's variables, using only inner products; then move ``w``."""
    rows, gram, chosen = table.rows, table.gram, scratch.chosen
    for i in range(count):
        scratch.steps[i] = 0.0
    enough = 0.0
    for _ in range(4 * count):
        up, highest, down, lowest = _extremes(rows, count, spare, scratch)
        if highest - lowest <= enough:
            break
        enough = max(enough, _VISIT_GAIN * (highest - lowest))
        curvature, available, up_base, down_base = 0.0, spare, 0, 0
        for giving in range(2):
            place = down if giving else up
            if place != _SPARE:
                down_base = _gram_row(view, table, block, place, count, scratch)
                curvature += gram[down_base + chosen[place]]
                if not giving:
                    up_base = down_base
        if down != _SPARE:
            available = rows[chosen[down]]["alpha"]
            if up != _SPARE:
                curvature -= 2 * gram[up_base + chosen[down]]
        curvature *= response
        step = available if curvature * available <= highest - lowest else (highest - lowest) / curvature
        for place, base, change in ((up, up_base, step), (down, down_base, -step)):
            if place == _SPARE:
                spare += change
                continue
            rows[chosen[place]]["alpha"] += change
            scratch.steps[place] += response * change
            for i in range(count):
                scratch.violations[i] -= response * change * gram[base + chosen[i]]
    move(view, rows, chosen, count, scratch.steps)


@lean
def sweep(
    view: Any, table: Table, order: Array, reach: float, response: float, scratch: Scratch, totals: Array
) -> int:
    """Visit the blocks in ``order``; returns how many, which is fewer if the store was not ready for one.

    Unused constraints further than ``reach`` from mattering go to sleep, and a block with no choice left
    becomes -1 in ``order``. ``totals`` gains the blocks' duality gaps, their spreads, how many moved,
    and how much the dual rose. ``w`` moves by only the share ``response`` of what the dual variables ask.
    """
    rows, chosen, violations = table.rows, scratch.chosen, scratch.violations
    for visit in range(len(order)):
        block = order[visit]
        if visit + 16 < len(order):  # the order is random, so each step of finding a vector misses the cache
            prefetch(table.edges, order[visit + 16])
            prefetch(table.squares, order[visit + 16])
            for row in range(4):
                prefetch(rows, table.edges[order[visit + 10]] + row)
            prefetch(table.gram, table.squares[order[visit + 10]])
            expect(view, rows[table.edges[order[visit + 3]]], rows[table.edges[order[visit + 6]]])
        cost = rows[table.edges[block]]["cost"]
        count, spare = 0, cost
        for row in range(table.edges[block], table.edges[block + 1]):
            chosen[count] = row
            count += rows[row]["awake"]
            spare -= rows[row]["alpha"]
        if spare < _ROUNDING * cost:
            spare = 0.0
        dots(view, rows, chosen, count, violations)
        for i in range(count):
            violations[i] = rows[chosen[i]]["violation"] = rows[chosen[i]]["margin"] - violations[i]
        _, highest, _, lowest = _extremes(rows, count, spare, scratch)
        gap, choices = spare * highest, int(spare > 0 or lowest <= reach)
        for i in range(count):
            record = rows[chosen[i]]
            gap += record["alpha"] * (highest - violations[i])
            record["awake"] = record["alpha"] > 0 or violations[i] >= lowest - reach
            choices += record["awake"]
        if highest > lowest:
            if not ready(view, rows, chosen, count):
                return visit
            _optimise(view, table, block, count, spare, response, scratch)
            totals[0] += gap
            totals[1] += highest - lowest
            totals[2] += 1
            for i in range(count):
                totals[3] += (
                    scratch.steps[i] * (rows[chosen[i]]["violation"] + violations[i]) / (2 * response)
                )
        elif choices < 2:
            order[visit] = -1
    return len(order)


@lean
def measure(view: Any, table: Table, first: int, last: int, scratch: Scratch, slacks: Array) -> None:
    """Fill in the violations that are NaN, and the slacks, of the blocks from ``first`` up to ``last``."""
    rows = table.rows
    for block in range(first, last):
        count = 0
        for row in range(table.edges[block], table.edges[block + 1]):
            scratch.chosen[count] = row
            count += np.isnan(rows[row]["violation"])
        dots(view, rows, scratch.chosen, count, scratch.violations)
        for i in range(count):
            record = rows[scratch.chosen[i]]
            record["violation"] = record["margin"] - scratch.violations[i]
        slacks[block] = 0.0
        for row in range(table.edges[block], table.edges[block + 1]):
            slacks[block] = max(slacks[block], rows[row]["violation"])


@lean
def push(view: Any, rows: Array, chosen: Array, steps: Array) -> None:
    """``w += Σ steps[i] v[chosen[i]]``."""
    move(view, rows, chosen, len(chosen), steps)
