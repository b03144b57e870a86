"""RBF fits against a Gaussian process, and against k-means with ridge regression."""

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
    peak_megabytes,
    seconds,
    table,
    timed,
)
from bench.regressions import UNSEEN, UNSEEN_REAL, friedman, robot_arm, sampled
from jaxneuro import rbf


def gaussian_process(data):
    """scikit-learn's, with a scale for each feature and a noise level."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    smooth = kernels.ConstantKernel() * kernels.RBF(np.ones(data.X.shape[1]))
    process = GaussianProcessRegressor(
        smooth + kernels.WhiteKernel(0.1, (1e-10, 10)), normalize_y=True
    )
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(StandardScaler(), process).fit(data.X, data.y)


def error(model, data):
    return float(np.sqrt(np.mean((np.asarray(model.predict(data.new_X)) - data.truth) ** 2)))


def with_wild_targets(y):
    """One target in a hundred is off by 3 to 30 standard deviations."""
    rng, y = np.random.default_rng(len(y)), y.copy()
    rows = rng.choice(len(y), -(-len(y) // 100), replace=False)
    y[rows] += y.std() * rng.choice([-1, 1], len(rows)) * rng.uniform(3, 30, len(rows))
    return y


def accuracy(name):
    data = (UNSEEN | UNSEEN_REAL)[name]()
    fit = partial(rbf.posterior, data.X, key=jax.random.key(1))
    (found, cold), (_, warm) = (timed(partial(fit, data.y)) for _ in range(2))
    peer, peer_time = timed(partial(gaussian_process, data))
    misses = np.abs(found.predict(data.new_X) - data.measured)
    held = np.mean(misses < 1.96 * found.std(data.new_X, noise=True))
    own = error(found, data)
    wild = error(fit(with_wild_targets(data.y)), data) / own
    times = [seconds(x) for x in (warm, cold, peer_time)]
    return own / error(peer, data), [len(data.y), *times, f"{held:.1%}", f"{wild:.2f}"]


def accuracies(title, sets):
    found = {name: in_fresh_process(accuracy, name) for name in sets}
    lines = [[name, f"{ratio:.2f}", *cells] for name, (ratio, cells) in found.items()]
    mean = np.exp(np.mean([np.log(ratio) for ratio, _ in found.values()]))
    lines.append(["geometric mean", f"{mean:.2f}", *[""] * 6])
    header = ["Data", "Error to the peer's", "Rows", "Warm", "First call", "Peer's time"]
    header += ["Held by 95% intervals", "Error with 1% wild, to clean"]
    return table(f"`posterior` beside scikit-learn's Gaussian process: {title}", header, lines)


def large(fn, rows, dim):
    data = sampled(fn, rows, dim, 0.05)
    net, spent = timed(partial(rbf.fit, data.X, data.y, key=jax.random.key(1)))
    share = error(net, data) / data.truth.std()
    return [fn.__name__, f"{rows:,}", seconds(spent), f"{peak_megabytes():.0f}", f"{share:.2g}"]


def ours(task, rows, units=128):
    X, y, *_ = sampled(friedman, rows, 8, 0.05)
    X, y, key = X[:rows], y[:rows], jax.random.key(1)

    def fit(method, key=key):
        return rbf.fit(X, y, method, key=key, units=units)

    def loss(rate):
        return ((fit(rbf.LMS(rate, epochs=20))(X) - y) ** 2).mean()

    if task == "predict":
        return partial(fit(rbf.LeastSquares()).predict, X)
    return {
        "vmap": partial(
            jax.jit(jax.vmap(partial(fit, rbf.LeastSquares()))), jax.random.split(key, 8)
        ),
        "sweep": partial(jn.sweep, loss, {"rate": np.linspace(0.01, 0.1, 8)}),
        "grad": partial(jax.jit(jax.grad(loss)), 0.05),
    }.get(task) or partial(fit, getattr(rbf, task)())


def in_sklearn(clustering, rows):
    from sklearn import cluster
    from sklearn.linear_model import Ridge
    from sklearn.metrics.pairwise import rbf_kernel

    X, y, *_ = sampled(friedman, rows, 8, 0.05)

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
    sizes = (friedman, 10**5, 8), (robot_arm, 10**5, 6), (friedman, 10**6, 8)
    header = ["Function", "Rows", "First call", "Peak MB", "Error, in standard deviations"]
    yield table("The default on large data", header, [in_fresh_process(large, *x) for x in sizes])
    if installed("sklearn"):
        yield accuracies("synthetic sets that no constant was chosen on", UNSEEN)
        yield accuracies("real sets that no constant was chosen on", UNSEEN_REAL)
