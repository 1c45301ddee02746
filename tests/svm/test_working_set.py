import pickle

import numpy as np
import pytest
from quadratic_program import optimum

from hingebox.errors import HingeboxError
from hingebox.parallel import Threads
from hingebox.svm.blocks import Block, Layout
from hingebox.svm.dense import Constraints, DenseStore
from hingebox.svm.mining import cccp, mine
from hingebox.svm.working_set import WorkingSet

LAYOUT = Layout(
    [
        Block("root", (2, 3)),
        Block("bend", (2,), regularisation=10, lower=[0.3, -np.inf], upper=[np.inf, -0.1]),
        Block("other", (5,), regularisation=0.5),
    ]
)


def random_batches(seed, count=40, keys=25):
    random = np.random.default_rng(seed)
    batches = []
    for span in (LAYOUT.span("root", "bend"), LAYOUT.span("bend", "other")):
        key = random.integers(keys, size=count) * 10**12 - 7
        vectors = random.normal(0.3, 1, (count, span.stop - span.start)).astype(np.float32)
        batches.append(Constraints(key, 0.5 + key % 3, vectors, span.start, random.uniform(0.5, 2, count)))
    return batches


def exact(batches, layout=LAYOUT, factor=1):
    vectors = [
        np.pad(b.vectors, ((0, 0), (b.offsets, layout.size - b.offsets - b.vectors.shape[1])))
        for b in batches
    ]
    keys, costs, margins = (
        np.concatenate([getattr(b, f) for b in batches]) for f in ("keys", "costs", "margins")
    )
    return optimum(keys, factor * costs, np.concatenate(vectors), margins, layout)


def solved(batches, dtype=np.float64, **options):
    working_set = WorkingSet(DenseStore(LAYOUT, dtype), **options)
    working_set.add(*batches)
    assert working_set.solve(1e-5, 10**5)
    return working_set


def part(batch, rows):
    return Constraints(
        batch.keys[rows], batch.costs[rows], batch.vectors[rows], batch.offsets, batch.margins[rows]
    )


@pytest.mark.parametrize("dtype", [np.float64, np.int16])
@pytest.mark.parametrize("seed", range(3))
def test_equals_a_qp_solver(seed, dtype):
    batches = random_batches(seed)
    working_set = solved(batches, dtype)
    assert working_set.primal == pytest.approx(exact(batches), rel=1e-4)
    assert working_set.dual == pytest.approx(exact(batches), rel=1e-4)
    bend = LAYOUT.view(working_set.weights, "bend")
    assert bend[0] >= 0.3 - 1e-7 and bend[1] <= -0.1 + 1e-7


def test_repeated_constraints_are_skipped():
    batches = random_batches(0)
    working_set = solved(batches + batches)
    working_set.add(*batches)
    assert len(working_set) == 80


@pytest.mark.parametrize("factor", [0.1, 10])
def test_changing_costs(factor):
    batches = random_batches(1)
    working_set = solved(batches)
    working_set.scale_costs(factor)
    assert working_set.solve(1e-5, 10**5)
    assert working_set.primal == pytest.approx(exact(batches, factor=factor), rel=1e-4)


def test_switching_a_block_off():
    batches = random_batches(2)
    working_set = solved(batches)
    working_set.set_layout(LAYOUT.changed("regularisation", {"other": np.inf}))
    assert working_set.solve(1e-5, 10**5)
    assert not LAYOUT.view(working_set.weights, "other").any()
    pinned = LAYOUT.changed("lower", {"other": 0}).changed("upper", {"other": 0})
    assert working_set.primal == pytest.approx(exact(batches, pinned), rel=1e-4)


def test_replacing_and_dropping():
    old, new = random_batches(3), random_batches(4, count=5)
    working_set = solved(old)
    working_set.replace(*new)
    gone = working_set.keys[:3]
    working_set.drop(gone)
    assert working_set.solve(1e-5, 10**5)
    replaced = np.concatenate([batch.keys for batch in new])
    left = [part(b, ~np.isin(b.keys, replaced)) for b in old] + new
    assert working_set.primal == pytest.approx(
        exact([part(b, ~np.isin(b.keys, gone)) for b in left]), rel=1e-4
    )


def test_support_vectors_outlive_a_tiny_capacity():
    working_set = solved(random_batches(5), capacity=100)
    assert working_set.nbytes > 100
    assert working_set.dual > 0.5 * exact(random_batches(5))


def test_bad_vectors_are_refused():
    working_set = WorkingSet(DenseStore(LAYOUT))
    with pytest.raises(HingeboxError, match="outside"):
        working_set.add(Constraints([1], 1.0, np.ones((1, 4)), 10))
    with pytest.raises(HingeboxError, match="NaN"):
        working_set.add(Constraints([1], 1.0, np.full((1, 4), np.nan)))
    assert len(working_set) == 0


def test_mining_under_a_cap_reaches_the_optimum_whatever_the_threads():
    batches = random_batches(6, count=600, keys=20)
    items = [part(batch, slice(first, first + 50)) for batch in batches for first in range(0, 600, 50)]

    def oracle(weights):
        def search(item):
            scores = item.vectors @ weights[0][item.offsets :][: item.vectors.shape[1]]
            return [[part(item, scores < item.margins)]]

        return search

    results = []
    for threads in (1, 3):
        working_set = WorkingSet(DenseStore(LAYOUT, np.float64), capacity=300_000)
        options = {"batch_size": 6, "passes": 50, "tol": 1e-4, "max_epochs": 10**4}
        assert mine([working_set], oracle, items, executor=Threads(threads), **options)
        assert len(working_set) < 1000
        assert working_set.store.pool.nbytes <= 300_000
        results.append(working_set.weights)
    assert working_set.primal == pytest.approx(exact(batches), rel=2e-4)
    assert np.array_equal(*results)


def test_cccp_stops_when_nothing_changes_or_little_is_gained():
    values = [10, 5, 4.999, 1]
    assert cccp(lambda _: None, values.__getitem__, 4, 1e-3) == values[:3]
    assert cccp(lambda number: number < 2, values.__getitem__, 4, 1e-3) == values[:2]


def test_a_spilled_set_solves_and_pickles_as_one_in_memory():
    batches, sets = random_batches(6), []
    for limit in (np.inf, 100):
        sets.append(WorkingSet(DenseStore(LAYOUT, np.int8), capacity=100))
        sets[-1].store.spills_above = limit
        sets[-1].add(batches[0])
    sets.append(pickle.loads(pickle.dumps(sets[-1])))
    for working_set in sets:
        if spill := working_set.store._spill:
            spill._file.seek(0)  # as mapping it does on Windows
            spill.grow(3 << 20)
        working_set.add(batches[1])
        working_set.store.release()
        assert working_set.solve(1e-5, 10**5)
        np.testing.assert_array_equal(working_set.weights, sets[0].weights)
    assert [each.store.pool.flags.owndata for each in sets] == [True, False, False]


def test_eight_bits_come_near_the_optimum():
    assert solved(random_batches(7), np.int8).primal == pytest.approx(exact(random_batches(7)), rel=5e-3)
