"""The reference problems, and their objectives in plain NumPy. Peers' processes import this too."""

import json
from pathlib import Path

import numpy as np


def references(folder):
    return json.loads(Path(folder, "reference.json").read_text())["problems"]


def load(folder, name):
    """``(X, y)`` for training, and the same or None for testing."""
    if name.startswith("digits"):
        from sklearn.datasets import load_digits

        X, y = load_digits(return_X_y=True)
        return (X / 16, y % 2 if name == "digits_bin" else y), None
    ocr = np.load(Path(folder, "ocr_letters.npz"))
    ends = np.cumsum(ocr["word_lengths"], dtype=int)[:-1]
    columns = np.split(ocr["pixels"].astype(float), ends), np.split(ocr["labels"].astype(int), ends)
    training = (ocr["folds"] == 0) == (name == "chain_small")
    splits = [
        [[column[i] for i in np.flatnonzero(mask)] for column in columns] for mask in (training, ~training)
    ]
    return [[np.concatenate(column) for column in split] for split in splits] if name == "ocr_mc" else splits


class PlainMulticlass:
    """A problem as a user would write it."""

    def __init__(self, states):
        self.states = states

    def joint_feature(self, x, y):
        feature = np.zeros((self.states, len(x)))
        feature[y] = x
        return feature.ravel()

    def loss(self, truth, y):
        return float(truth != y)

    def argmax(self, x, w):
        return int((w.reshape(self.states, -1) @ x).argmax())

    def loss_augmented_argmax(self, x, truth, w):
        scores = w.reshape(self.states, -1) @ x
        scores[truth] -= 1
        return int(scores.argmax())


class PlainChain(PlainMulticlass):
    def joint_feature(self, x, y):
        states = np.eye(self.states)[y]
        return np.concatenate([(states.T @ x).ravel(), (states[:-1].T @ states[1:]).ravel()])

    def loss(self, truth, y):
        return float(np.count_nonzero(truth != y))

    def argmax(self, x, w):
        return self._viterbi(x, w, 0)

    def loss_augmented_argmax(self, x, truth, w):
        return self._viterbi(x, w, truth[:, None] != np.arange(self.states))

    def _viterbi(self, x, w, losses):
        transition = w[-(self.states**2) :].reshape(self.states, -1)
        best = x @ w[: -(self.states**2)].reshape(self.states, -1).T + losses
        for t in range(1, len(x)):
            best[t] += (best[t - 1, :, None] + transition).max(axis=0)
        path = [best[-1].argmax()]
        for t in range(len(x) - 2, -1, -1):
            path.append((best[t] + transition[:, path[-1]]).argmax())
        return np.array(path[::-1])


def plain_problem(name):
    return PlainChain(26) if name.startswith("chain") else PlainMulticlass(26 if name == "ocr_mc" else 10)


def objective(name, X, y, C, w):
    if name == "digits_bin":
        slacks = np.maximum(0, 1 - (2 * y - 1) * (X @ w))
    elif name.startswith("chain"):
        problem, slacks = plain_problem(name), []
        for x, truth in zip(X, y, strict=True):
            worst = problem.loss_augmented_argmax(x, truth, w)
            lead = w @ (problem.joint_feature(x, worst) - problem.joint_feature(x, truth))
            slacks.append(problem.loss(truth, worst) + lead)
    else:
        scores = X @ w.reshape(-1, X.shape[1]).T
        slacks = (scores + (y[:, None] != np.arange(scores.shape[1]))).max(axis=1) - scores[
            np.arange(len(y)), y
        ]
    return w @ w / 2 + C * np.mean(slacks)
