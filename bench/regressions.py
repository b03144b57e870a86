"""Data sets for regression: those that constants were chosen on, and those kept apart."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxneuro import rbf

TEST_ROWS = 2000


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    new_X: np.ndarray
    truth: np.ndarray  # without noise, where that is known
    measured: np.ndarray


def sampled(fn, rows, dim, noise):
    rng = np.random.default_rng(rows + dim)
    X = rng.uniform(-1, 1, (rows + TEST_ROWS, dim))
    truth = fn(X)
    y = truth + noise * truth.std() * rng.normal(size=len(X))
    return Data(X[:rows], y[:rows], X[rows:], truth[rows:], y[rows:])


def real(name, column=None):
    """One of scikit-learn's own sets; with `column`, that feature is predicted from the rest."""
    from sklearn import datasets

    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = (X, y) if column is None else (np.delete(X, column, axis=1), X[:, column])
    order, rows = np.random.default_rng(7).permutation(len(y)), 3 * len(y) // 5
    X, y = X[order], y[order]
    return Data(X[:rows], y[:rows], X[rows:], y[rows:], y[rows:])


def friedman(X):
    a, b, c, d, e = (X[:, :5].T + 1) / 2
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def peaks(X):
    x, y = 3 * X.T
    hills = 3 * (1 - x) ** 2 * np.exp(-(x**2) - (y + 1) ** 2) - np.exp(-((x + 1) ** 2) - y**2) / 3
    return hills - 10 * (x / 5 - x**3 - y**5) * np.exp(-(x**2) - y**2)


def ishigami(X):
    x, y, z = np.pi * X[:, :3].T
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


def mackey_glass():
    x = np.full(32_000, 0.9)
    for i in range(170, len(x) - 1):
        x[i + 1] = x[i] + 0.1 * (0.2 * x[i - 170] / (1 + x[i - 170] ** 10) - 0.1 * x[i])
    X, y = rbf.delay_embed(x[5000::10], 4, delay=6, horizon=6)
    return Data(X[:1000], y[:1000], X[1500:2500], y[1500:2500], y[1500:2500])


def franke(X):
    x, y = 9 * (X.T + 1) / 2
    hills = 0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
    hills += 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
    hills += 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
    return hills - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)


def kinked(X):
    return np.abs(X[:, 0] - 0.3) + np.maximum(X[:, 1], X[:, 2])


def slanted_wave(X):
    return np.sin(X @ np.linspace(0.4, 1.6, X.shape[1]))


def additive(X):
    return np.sum(np.cos(X * np.arange(1, X.shape[1] + 1)), axis=1)


def bell(X):
    return 1 / (1 + 4 * np.sum(X**2, axis=1))


def borehole(X):
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, tu, hu, tl, hl, length, kw = (low + (X + 1) / 2 * (high - low)).T
    spread = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (spread * (1 + tu / tl) + 2 * length * tu / (rw**2 * kw))


def branin(X):
    x, y = 7.5 * X.T + [[2.5], [7.5]]
    bowl = (y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x)


def robot_arm(X):
    angles, lengths = np.pi / 2 * np.cumsum(X[:, :3], axis=1), (X[:, 3:] + 2) / 3
    return np.abs(np.sum(lengths * np.exp(1j * angles), axis=1))


def two_directions(X):
    return np.tanh(X @ np.cos(np.arange(7))) * (1 + X @ np.sin(np.arange(7)) / 3)


def mixed_sum(X):
    return np.exp(X[:, 0]) + np.abs(X[:, 1]) + np.sin(5 * X[:, 2]) + X[:, 3] ** 3 + X[:, 4]


DEVELOPMENT = {
    "peaks, 2-D, no noise": partial(sampled, peaks, 1000, 2, 0),
    "peaks, 2-D, 20% noise": partial(sampled, peaks, 500, 2, 0.2),
    "Ishigami, 3-D, 2% noise": partial(sampled, ishigami, 500, 3, 0.02),
    "Ishigami, 3 of 12 features, 5% noise": partial(sampled, ishigami, 500, 12, 0.05),
    "Friedman 1, 5 of 10 features, 5% noise": partial(sampled, friedman, 1000, 10, 0.05),
    "Mackey-Glass, 6 steps ahead": mackey_glass,
    "Franke, 2-D, 1% noise": partial(sampled, franke, 300, 2, 0.01),
    "kinks, 3-D, 2% noise": partial(sampled, kinked, 500, 3, 0.02),
    "a slanted wave, 6-D, 5% noise": partial(sampled, slanted_wave, 500, 6, 0.05),
    "a sum of cosines, 6-D, 5% noise": partial(sampled, additive, 500, 6, 0.05),
    "a bell, 3-D, 10% noise": partial(sampled, bell, 500, 3, 0.1),
    "Franke, 2-D, 50% noise": partial(sampled, franke, 300, 2, 0.5),
    "a step, 2-D, 1% noise": partial(
        sampled, lambda X: 1.0 * (X[:, 0] > X[:, 1] ** 2), 500, 2, 0.01
    ),
    "diabetes": partial(real, "diabetes"),
}
UNSEEN = {
    "Branin, 2-D, 3% noise": partial(sampled, branin, 200, 2, 0.03),
    "borehole, 8-D, 1% noise": partial(sampled, borehole, 400, 8, 0.01),
    "a robot's arm, 6-D, 2% noise": partial(sampled, robot_arm, 1000, 6, 0.02),
    "a cone, 3-D, 1% noise": partial(sampled, lambda X: np.linalg.norm(X, axis=1), 400, 3, 0.01),
    "a hinge, 5-D, 3% noise": partial(sampled, lambda X: np.maximum(X.sum(1), 0.3), 600, 5, 0.03),
    "a mixed sum, 5 of 8 features, 5% noise": partial(sampled, mixed_sum, 1000, 8, 0.05),
    "Rastrigin, 3-D, 10% noise": partial(
        sampled, lambda X: np.sum(4 * X**2 - np.cos(4 * np.pi * X), axis=1), 600, 3, 0.1
    ),
    "a sinc along one direction, 4-D, 10% noise": partial(
        sampled, lambda X: np.sinc(X @ [0.9, -0.6, 0.3, 0.7]), 500, 4, 0.1
    ),
    "two directions, 7-D, 5% noise": partial(sampled, two_directions, 2000, 7, 0.05),
    "a saddle, 2 of 15 features, 30% noise": partial(
        sampled, lambda X: np.sin(2 * X[:, 3]) * X[:, 8], 400, 15, 0.3
    ),
    "a ripple, 2-D, 40% noise": partial(
        sampled, lambda X: np.cos(6 * np.linalg.norm(X, axis=1)), 1000, 2, 0.4
    ),
    "a chirp, 1-D, 10% noise": partial(
        sampled, lambda X: np.sin(4 * (X[:, 0] + 1) ** 2), 300, 1, 0.1
    ),
}
UNSEEN_REAL = {
    "wine's flavanoids": partial(real, "wine", 6),
    "tumours' concavity": partial(real, "breast_cancer", 6),
    "irises' petal width": partial(real, "iris", 3),
}
