"""dlib's structural solver on a problem in plain Python. `svm.py` runs this in the Python that has dlib."""

import sys
import time

import dlib
import numpy as np
from svm_sets import plain_problem


class Adapter:
    def __init__(self, problem, X, y, C, epsilon):
        self.problem, self.X, self.y, self.C, self.epsilon = problem, X, y, C, epsilon
        self.num_samples, self.num_dimensions = len(y), len(problem.joint_feature(X[0], y[0]))
        self.norm = None

    def get_truth_joint_feature_vector(self, i):
        return dlib.vector(self.problem.joint_feature(self.X[i], self.y[i]).tolist())

    def separation_oracle(self, i, w):
        if (norm := dlib.dot(w, w)) != self.norm:  # converting is slow, so only when the weights change
            self.norm, self.w = norm, np.array(w)
        worst = self.problem.loss_augmented_argmax(self.X[i], self.y[i], self.w)
        return self.problem.loss(self.y[i], worst), dlib.vector(
            self.problem.joint_feature(self.X[i], worst).tolist()
        )


if __name__ == "__main__":
    name, table, C, epsilon = sys.argv[1:]
    rows = np.loadtxt(table, skiprows=1)
    X, y = np.ascontiguousarray(rows[:, 2:]), rows[:, 1].astype(int)
    if name.startswith("chain"):
        X, y = (np.split(column, np.flatnonzero(np.diff(rows[:, 0])) + 1) for column in (X, y))
    start = time.process_time()
    w = dlib.solve_structural_svm_problem(Adapter(plain_problem(name), X, y, float(C), float(epsilon)))
    print(time.process_time() - start, *w)
