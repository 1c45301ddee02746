"""The table of constraints: one record for each, sorted by the key of its slack."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hingebox.jit import inline
from hingebox.svm.blocks import Array
from hingebox.svm.compiled import lean

ROW = np.dtype(
    [
        ("key", np.int64),
        ("cost", np.float64),
        ("margin", np.float64),
        ("alpha", np.float64),  # the dual variable
        ("violation", np.float64),  # margin − w·v when last looked at; NaN before that
        ("start", np.int64),  # where the store keeps the vector
        ("length", np.int32),
        ("offset", np.int32),  # dense vectors: where in w they start
        ("scale", np.float32),  # dense vectors: what one stored unit is worth
        ("idle", np.int16),  # how many prunings in a row found it unused
        ("awake", np.bool_),  # false once shrinking has set it aside
        ("kept", np.bool_),  # false to have the next merge drop it
    ],
    align=True,
)


class Table(NamedTuple):
    """Block ``b``, the constraints that share a slack, is ``rows[edges[b]:edges[b + 1]]``.

    Its square matrix of inner products starts at ``gram[squares[b]]``, and is NaN until needed.
    """

    rows: Array
    edges: Array
    squares: Array
    gram: Array


def empty_table() -> Table:
    return Table(np.empty(0, ROW), np.zeros(1, np.int64), np.zeros(1, np.int64), np.empty(0))


def new_rows(keys: ArrayLike, costs: ArrayLike, margins: ArrayLike, lengths: Array) -> Array:
    rows = np.empty(len(lengths), ROW)
    columns = ((keys, np.int64), (costs, float), (margins, float), (lengths, np.int64))
    _fill(rows, *(np.full(len(rows), values, kind) for values, kind in columns))
    return rows


@lean
def _fill(rows: Array, keys: Array, costs: Array, margins: Array, lengths: Array) -> None:
    for i in range(len(rows)):
        row = rows[i]
        row["key"], row["cost"], row["margin"], row["length"] = keys[i], costs[i], margins[i], lengths[i]
        row["alpha"], row["violation"], row["kept"] = 0.0, np.nan, True
        row["offset"] = row["scale"] = row["idle"] = 0


@lean
def age(rows: Array, patience: int) -> int:
    """Count how long each row has been unused, drop it at ``patience``, and return the entries left."""
    entries = 0
    for i in range(len(rows)):
        row = rows[i]
        row["idle"] = (row["idle"] + 1) * (row["alpha"] == 0)
        row["kept"] = row["idle"] < patience
        entries += row["length"] * row["kept"]
    return entries


def as_words(pool: Array) -> tuple[Array, int]:
    """A pool as plain integers, and how many of them make one entry."""
    size = 1 if pool.itemsize < 8 else 8
    return pool.view(f"u{size}"), pool.itemsize // size


def merged(table: Table, added: Array, pool: Array) -> Table:
    """The kept rows of ``table`` and those of ``added`` that repeat none; ``pool`` holds their vectors."""
    most = len(table.rows) + len(added)
    rows, origins, edges = np.empty(most, ROW), np.empty(most, np.int64), np.empty(most + 1, np.int64)
    order = np.argsort(added["key"], kind="stable")
    count, blocks = _merge_rows(table.rows, added, order, *as_words(pool), rows, origins, edges)
    edges = edges[: blocks + 1]
    squares = np.zeros(blocks + 1, np.int64)
    np.cumsum(np.diff(edges) ** 2, out=squares[1:])
    result = Table(rows[:count], edges, squares, np.full(squares[-1], np.nan))
    _carry_products(table, result, origins)
    return result


@inline
def _repeats(row: np.void, other: np.void, pool: Array, unit: int) -> bool:
    if row["margin"] != other["margin"] or row["length"] != other["length"]:
        return False
    if row["offset"] != other["offset"] or row["scale"] != other["scale"]:
        return False
    for at in range(row["length"] * unit):  # noqa: SIM110
        if pool[row["start"] * unit + at] != pool[other["start"] * unit + at]:
            return False
    return True


@lean
def _merge_rows(
    old: Array, added: Array, order: Array, pool: Array, unit: int, rows: Array, origins: Array, edges: Array
) -> tuple[int, int]:
    count = blocks = taken = taken_added = 0
    while taken < len(old) or taken_added < len(added):
        is_old = taken_added == len(added) or (
            taken < len(old) and old[taken]["key"] <= added[order[taken_added]]["key"]
        )
        if is_old:
            rows[count], origins[count] = old[taken], taken
            taken += 1
        else:
            rows[count], origins[count] = added[order[taken_added]], -1
            taken_added += 1
        row = rows[count]
        if not row["kept"]:
            continue
        if count == 0 or rows[count - 1]["key"] != row["key"]:
            edges[blocks] = count
            blocks += 1
        elif not is_old:
            row["cost"] = rows[count - 1]["cost"]
            for earlier in range(edges[blocks - 1], count):
                if _repeats(row, rows[earlier], pool, unit):
                    row["kept"] = False
        count += row["kept"]
    edges[blocks] = count
    return count, blocks


@lean
def _carry_products(old: Table, new: Table, origins: Array) -> None:
    was = 0
    for block in range(len(new.edges) - 1):
        first, size = new.edges[block], new.edges[block + 1] - new.edges[block]
        if origins[first] < 0:
            continue
        while old.edges[was + 1] <= origins[first]:
            was += 1
        old_first, old_size = old.edges[was], old.edges[was + 1] - old.edges[was]
        for i in range(size):
            if origins[first + i] < 0:
                break
            source = old.squares[was] + (origins[first + i] - old_first) * old_size - old_first
            for j in range(size):
                if origins[first + j] < 0:
                    break
                new.gram[new.squares[block] + i * size + j] = old.gram[source + origins[first + j]]
