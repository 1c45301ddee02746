"""Small problems in plain Python, and their fully enumerated quadratic programs."""

from itertools import product

import numpy as np
from quadratic_program import optimum

from hingebox.svm import LatentProblem, Problem


class Listed(Problem):
    """``x[y]`` is ψ(x, y); the loss grows with the distance between outputs."""

    def joint_feature(self, x, y):
        return x[y]

    def loss(self, truth, y):
        return abs(truth - y) ** 0.5

    def outputs(self, x):
        return range(len(x))


class Searched(Listed):
    """The same with the two searches, and no list."""

    outputs = None

    def argmax(self, x, w):
        return int(np.argmax(x @ w))

    def loss_augmented_argmax(self, x, truth, w):
        return int(np.argmax(x @ w + np.abs(np.arange(len(x)) - truth) ** 0.5))


class Hidden(LatentProblem):
    """``x[y, h]`` is ψ(x, y, h)."""

    def joint_feature(self, x, y, h):
        return x[y, h]

    def loss(self, truth, y, h):
        return abs(truth - y) * (1 + h / 4)

    def outputs(self, x):
        return range(len(x))

    def latents(self, x, y):
        return range(x.shape[1])


def listed_samples(seed, count=10, outputs=4, size=5):
    random = np.random.default_rng(seed)
    X, y = random.random((count, outputs, size)), random.integers(outputs, size=count)
    X[np.arange(count), y, 0] += 0.3
    return X, y


def embedding(gram):
    """Vectors whose inner products are ``gram``."""
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values > 1e-11] * np.sqrt(values[values > 1e-11])


def enumerated_optimum(features, losses, truths, C, rescaling="margin", layout=None):
    """``features[i][k]`` and ``losses[i][k]`` describe sample i's k-th output; ``truths[i]`` is such a k."""
    keys = np.concatenate([np.full(len(each), i) for i, each in enumerate(losses)])
    vectors = np.concatenate([each[truth] - each for each, truth in zip(features, truths, strict=True)])
    margins = np.concatenate(losses)
    vectors = vectors * margins[:, None] if rescaling == "slack" else vectors
    return optimum(keys, C / len(truths), vectors, margins, layout)


def listed_losses(y, outputs=4):
    return np.abs(y[:, None] - np.arange(outputs)) ** 0.5


def labellings(states, length):
    return np.array(list(product(range(states), repeat=length)))
