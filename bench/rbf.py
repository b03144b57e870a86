"""RBF fits against tuned kernel ridge, a Gaussian process and SVR."""

import warnings
from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import (
    Case,
    compare,
    in_fresh_process,
    installed,
    seconds,
    table,
    timed,
    with_range,
)
from jaxneuro import rbf

TEST_ROWS = 1000


def sampled(fn, rows, dim, noise):
    rng = np.random.default_rng(rows + dim)
    X = rng.uniform(-1, 1, (rows + TEST_ROWS, dim))
    y = fn(X)
    return X, y + noise * y.std() * rng.normal(size=len(y)), rows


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
    return X[:2500], y[:2500], 1500


def diabetes():
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True)
    order = np.random.default_rng(7).permutation(len(y))
    return X[order], y[order], 332


SYNTHETIC = {
    "peaks, 2-D, no noise": partial(sampled, peaks, 1500, 2, 0),
    "peaks, 2-D, 20% noise": partial(sampled, peaks, 500, 2, 0.2),
    "Ishigami, 3-D, 2% noise": partial(sampled, ishigami, 500, 3, 0.02),
    "Ishigami and 9 irrelevant features": partial(sampled, ishigami, 2000, 12, 0.05),
    "Friedman 1, 5 of 10 features, 5% noise": partial(sampled, friedman, 1500, 10, 0.05),
    "Mackey-Glass, 6 steps ahead": mackey_glass,
}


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


UNSEEN = {
    "Franke, 2-D, 1% noise": partial(sampled, franke, 300, 2, 0.01),
    "kinks, 3-D, 2% noise": partial(sampled, kinked, 600, 3, 0.02),
    "a slanted wave, 6-D, 5% noise": partial(sampled, slanted_wave, 700, 6, 0.05),
    "a sum of cosines, 5-D, 5% noise": partial(sampled, additive, 700, 5, 0.05),
    "a bell, 4-D, 10% noise": partial(sampled, bell, 400, 4, 0.1),
}


def peers(dim):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVR

    gammas = np.logspace(-2, 1, 5) * 2 / dim
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(dim)) + kernels.WhiteKernel(
        0.1, (1e-10, 10)
    )

    class Process(GaussianProcessRegressor):
        def fit(self, X, y):
            tuned = GaussianProcessRegressor(self.kernel).fit(X[:750], y[:750])
            self.kernel, self.optimizer = tuned.kernel_, None
            return super().fit(X, y)

    return [
        GridSearchCV(KernelRidge(kernel="rbf"), {"gamma": gammas, "alpha": np.logspace(-8, 0, 5)}),
        Process(kernel),
        GridSearchCV(SVR(epsilon=0.02), {"gamma": gammas[1:4], "C": [1, 30]}, cv=3),
    ]


def accuracy(make):
    warnings.simplefilter("ignore")
    X, y, rows = make()
    fits = [timed(partial(rbf.fit, X[:rows], y[:rows], key=jax.random.key(k))) for k in (1, 2, 3)]
    errors = [np.sqrt(np.mean((net.predict(X[rows:]) - y[rows:]) ** 2)) for net, _ in fits]
    cold, warm = fits[0][1], min(spent for _, spent in fits[1:])
    Z, t = (
        (X - X[:rows].mean(axis=0)) / X[:rows].std(axis=0),
        (y - y[:rows].mean()) / y[:rows].std(),
    )
    results = [(np.mean(errors), warm)]
    for model in peers(X.shape[1]):
        _, spent = timed(partial(model.fit, Z[:rows], t[:rows]))
        results.append(
            (y[:rows].std() * np.sqrt(np.mean((model.predict(Z[rows:]) - t[rows:]) ** 2)), spent)
        )
    return rows, cold, results, np.array(errors) / results[2][0]


def accuracies(title, sets):
    lines, means = [], []
    for name, make in sets.items():
        rows, cold, results, ratios = in_fresh_process(accuracy, make)
        means.append(ratios.mean())
        cells = [f"{error:.3g} in {seconds(spent)}" for error, spent in results]
        lines.append([name, rows, cells[0], seconds(cold), *cells[1:], with_range(ratios, ".2f")])
    lines.append(["geometric mean", *[""] * 6, f"{np.exp(np.log(means).mean()):.2f}"])
    peer_names = ["Kernel ridge", "Gaussian process", "SVR"]
    header = ["Data", "Rows", "`fit`", "First call", *peer_names, "Error to the Gaussian process"]
    return table(f"Test RMSE, and the time to fit: {title}", header, lines)


def ours(task, rows, units=128):
    X, y, _ = sampled(friedman, rows, 8, 0.05)
    X, y, key = X[:rows], y[:rows], jax.random.key(1)

    def fit(method, key=key):
        return rbf.fit(X, y, method, key=key, units=units)

    def error(rate):
        return ((fit(rbf.LMS(rate, epochs=20))(X) - y) ** 2).mean()

    if task == "predict":
        return partial(fit(rbf.LeastSquares()).predict, X)
    return {
        "vmap": partial(
            jax.jit(jax.vmap(partial(fit, rbf.LeastSquares()))), jax.random.split(key, 8)
        ),
        "sweep": partial(jn.sweep, error, {"rate": np.linspace(0.01, 0.1, 8)}),
        "grad": partial(jax.jit(jax.grad(error)), 0.05),
    }.get(task) or partial(fit, getattr(rbf, task)())


def in_sklearn(clustering, rows):
    from sklearn import cluster
    from sklearn.linear_model import Ridge
    from sklearn.metrics.pairwise import rbf_kernel

    X, y, _ = sampled(friedman, rows, 8, 0.05)

    def fit():
        centres = getattr(cluster, clustering)(128, random_state=0).fit(X[:rows]).cluster_centers_
        return Ridge(1e-6).fit(rbf_kernel(X[:rows], centres, gamma=0.1), y[:rows])

    return fit


def speed():
    rows = 100_000
    yield compare(
        "k-means and least squares: 8 features, 128 units",
        "rows",
        [
            Case(f"`LeastSquares`, {n:,} rows", partial(ours, "LeastSquares", n), n)
            for n in (rows, 10 * rows)
        ],
        [
            Case(
                f"scikit-learn `{name}` and `Ridge`, {rows:,} rows",
                partial(in_sklearn, name, rows),
                rows,
                "sklearn",
            )
            for name in ("KMeans", "MiniBatchKMeans")
        ],
    )
    cases = [
        Case(f"`{name}`", partial(ours, name, 1000, 32), 1000)
        for name in ("LMS", "Gradient", "Projection")
    ]
    cases += [
        Case("`Swarm`, 80 rows, 12 units", partial(ours, "Swarm", 80, 12), 80),
        Case("`jit(vmap)` of `LeastSquares` over 8 keys", partial(ours, "vmap", 1000, 32), 8000),
        Case("`sweep` of 20 LMS epochs over 8 rates", partial(ours, "sweep", 1000, 32), 8000),
        Case("`jit(grad)` of the same by the rate", partial(ours, "grad", 1000, 32), 1000),
        Case("`predict`, 100,000 rows, 128 units", partial(ours, "predict", rows), rows),
    ]
    yield compare("Other fits: 1,000 rows, 8 features, 32 units", "rows", cases)


def tables():
    yield from speed()
    if installed("sklearn"):
        yield accuracies("sets that no constant was chosen on", UNSEEN)
        yield accuracies("sets used in development", SYNTHETIC | {"diabetes": diabetes})
