"""The structural SVM's optima, its speed beside liblinear and dlib, and how it grows. Use one BLAS thread.

python benchmarks/svm.py ../shared/data/ssvm [optima multiclass chains python growth]
       [--dlib-python PYTHON] [--dlib-chain PROGRAM]
"""

import argparse
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.svm import LinearSVC
from svm_sets import load, objective, plain_problem, references

from hingebox.problems import Binary, Chain, Multiclass
from hingebox.svm import StructuredSVM

READY = {
    "digits": Multiclass,
    "digits_bin": Binary,
    "ocr_mc": Multiclass,
    "chain_small": Chain,
    "chain_large": Chain,
}
# Relative gaps to stop at. Each solver is timed at the loosest that ends within 0.1% of the optimum.
GAPS = (3e-3, 2e-3, 1e-3)


def header(*columns):
    print("\n| " + " | ".join(columns) + " |\n|" + " --- |" * len(columns))


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def timed(model, X, y):
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start, model.coef_.ravel()


class Case:
    def __init__(self, folder, name, C):
        (self.X, self.y), _ = load(folder, name)
        self.name, self.C = name, C
        self.optimum = next(r["primal"] for r in references(folder) if (r["problem"], r["C"]) == (name, C))

    def seconds(self, solve, settings):
        for setting in settings:
            seconds, w = solve(setting)
            if objective(self.name, self.X, self.y, self.C, w) <= 1.001 * self.optimum:
                return min([seconds, *(solve(setting)[0] for _ in range(2 * (seconds < 3)))])
        return np.nan

    def ours(self, problem):
        """Seconds to come within 0.1%, and to prove it."""

        def solve(tol):
            return timed(StructuredSVM(problem, self.C, tol=tol), self.X, self.y)

        StructuredSVM(problem, 1).fit(self.X[:300], self.y[:300])  # compiles, or loads the cache
        return self.seconds(solve, GAPS), self.seconds(solve, [1e-3])

    def liblinear(self):
        def solve(tol):
            options = {
                "multi_class": "crammer_singer",
                "fit_intercept": False,
                "max_iter": 10**6,
                "random_state": 0,
            }
            return timed(LinearSVC(C=self.C / len(self.y), tol=tol, **options), self.X, self.y)

        return self.seconds(solve, (0.5, 0.3, 0.25, 0.2, 0.15, 0.12, 0.1, 0.05))

    def dlib(self, *command):
        if command[0] is None:
            return np.nan
        with tempfile.TemporaryDirectory() as folder:
            table, samples = (
                Path(folder, "table.txt"),
                np.repeat(np.arange(len(self.y)), list(map(np.size, self.y))),
            )
            np.savetxt(
                table,
                np.column_stack([samples, np.hstack(self.y), np.vstack(self.X)]),
                "%g",
                header="sample label x",
            )

            def solve(gap):  # its epsilon is the absolute gap divided by C
                arguments = [*command, self.name, table, self.C, gap * self.optimum / self.C]
                numbers = np.array(subprocess.check_output(list(map(str, arguments))).split(), float)
                return numbers[0], numbers[1:]

            return self.seconds(solve, GAPS)


def optima(arguments):
    header("problem", "C", "objective", "above the reference", "test error, %", "reference, %", "seconds")
    for reference in references(arguments.folder):
        name, C = reference["problem"], reference["C"]
        training, test = load(arguments.folder, name)
        svm = StructuredSVM(READY[name](), C, tol=5e-5)
        seconds, w = timed(svm, *training)
        value = objective(name, *training, C, w)
        errors = (
            [f"{100 * e:.2f}" for e in (1 - svm.score(*test), reference["test_error"])] if test else ["", ""]
        )
        row(name, f"{C:g}", f"{value:.4f}", f"{value / reference['primal'] - 1:.0e}", *errors, seconds)


def race(arguments, title, cases, problem, peer):
    header("problem", "C", "hingebox", "with a proof", title, "ratio", "with a proof")
    for name, C in cases:
        case = Case(arguments.folder, name, C)
        (ours, proven), theirs = case.ours(problem(name)), peer(case)
        row(name, C, ours, proven, theirs, theirs / ours, theirs / proven)


def multiclass(arguments):
    race(arguments, "liblinear", [("ocr_mc", 100), ("ocr_mc", 10000)], lambda _: Multiclass(), Case.liblinear)


def chains(arguments):
    cases = [("chain_small", 10), ("chain_small", 100), ("chain_large", 100)]
    race(
        arguments, "dlib, C++ oracle", cases, lambda _: Chain(), lambda case: case.dlib(arguments.dlib_chain)
    )


def python(arguments):
    command = arguments.dlib_python, Path(__file__).with_name("svm_dlib.py")
    cases = [("digits", 100), ("digits", 1000), ("chain_small", 10)]
    race(arguments, "dlib, same oracle", cases, plain_problem, lambda case: case.dlib(*command))


def growth(arguments):
    header("problem", "copies", "samples", "seconds", "memory beyond the data, MB")
    random = np.random.default_rng(0)
    for name in ("ocr_mc", "chain_large"):
        (X, y), _ = load(arguments.folder, name)
        for copies in (1, 10):
            # Each copy has 1% of its pixels flipped, and C grows with n, so that more data is more work.
            inputs = [np.abs(x - (random.random(x.shape) < 0.01)) for _ in range(copies) for x in X]
            data = (np.array(inputs), np.tile(y, copies)) if name == "ocr_mc" else (inputs, y * copies)
            del inputs
            svm = StructuredSVM(READY[name](), 100 * copies)
            seconds = timed(svm, *data)[0]
            tracemalloc.start()  # it counts the whole cache, though only the pages in use are real
            planes = svm.set_params(warm_start=True).fit(*data)._warm[1]
            peak = (
                tracemalloc.get_traced_memory()[1]
                - planes.cache.store.pool.nbytes
                + planes.cache.store.nbytes
            )
            tracemalloc.stop()
            row(name, copies, len(data[1]), seconds, round(peak / 1e6))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (optima, multiclass, chains, python, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--dlib-python", help="a Python that has dlib")
    parser.add_argument("--dlib-chain", help="the program built from svm_dlib_chain.cpp")
    given = parser.parse_args()
    for table in given.tables:
        tables[table](given)
