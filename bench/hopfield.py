"""The paper's network on tours, against batched NumPy."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxneuro as jn
from bench.harness import Case, compare
from jaxneuro.hopfield import Euler, Fourier

ALPHAS, MUS = [0, 0.02, 0.05, 0.1, 0.3], [1.0, 2.0, 3.0, 5.0]


def cities(n):
    if n == 10:
        return jn.problems.ten_cities()
    return jn.problems.TSP.from_coordinates(np.random.default_rng(n).random((n, 2)))


def method(alpha=0.02, mu=5.0):
    return Euler(Fourier(mu0=1, mu1=mu, mu2=mu, alpha1=alpha, alpha2=alpha), dt=0.4)


def through(interface, n, runs, steps):
    problem, key = cities(n), jax.random.key(1)

    def trials(alpha, mu=5.0):
        return jn.trials(problem, method(alpha, mu), key=key, runs=runs, steps=steps)

    def valid_share(alpha, mu=5.0):
        return trials(alpha, mu).valid.mean()

    def mean_energy(alpha):
        return jax.vmap(method(alpha).system(problem).energy)(trials(alpha).state).mean()

    network = method().system(problem)
    return {
        "plain": partial(trials, 0.02),
        "jit": partial(jax.jit(trials), 0.02),
        "vmap": partial(jax.jit(jax.vmap(valid_share)), jnp.array(ALPHAS)),
        "grad": partial(jax.jit(jax.grad(mean_energy)), 0.02),
        "sweep": partial(jn.sweep, valid_share, {"alpha": ALPHAS, "mu": MUS}),
        "run": partial(jn.run, network, network.init(key), steps),
    }[interface]


def batched_numpy(n, runs, steps, chunk, runs_last):
    problem = cities(n)
    weighted = (problem.D * problem.distances).astype(np.float32)
    shape = (n, n, chunk) if runs_last else (chunk, n, n)
    city, position = (0, 1) if runs_last else (1, 2)

    def simulate():
        for seed in range(runs // chunk):
            u = np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)
            for _ in range(steps):
                phase = 5 * u
                v = 0.5 + 0.5 * np.tanh(0.5 * u) + 0.02 * (np.cos(phase) + np.sin(phase))
                following = np.roll(v, -1, position)
                flat = following.reshape(n, -1) if runs_last else following
                cost = (weighted @ flat).reshape(shape)
                cost += v.sum(position, keepdims=True) - 2
                cost += v.sum(city, keepdims=True)
                u -= 0.4 * cost
        return u

    return simulate


def ours(name, interface, n, runs, steps, copies=1):
    prepare, work = partial(through, interface, n, runs, steps), n * n * runs * steps * copies
    return Case(name, prepare, work, comparable=interface != "grad")


def numpy_layouts(n, runs, steps, chunks):
    return [
        Case(
            f"NumPy, {chunk:,} at a time, on the {'last' if last else 'first'} axis",
            partial(batched_numpy, n, runs, steps, chunk, last),
            n * n * runs * steps,
        )
        for chunk, last in chunks
    ]


def tables():
    unit, size = "neuron updates", (10, 2000, 1000)
    yield compare(
        "Ten cities, 2,000 runs of 1,000 steps, float32",
        unit,
        [
            ours("`trials`", "plain", *size),
            ours("`sweep` over 5 alpha × 4 mu", "sweep", *size, copies=20),
            ours("`jit(trials)`", "jit", *size),
            ours("`jit(vmap(trials))` over 5 alpha", "vmap", *size, copies=5),
            ours("`jit(grad)` of the mean final energy", "grad", *size),
        ],
        numpy_layouts(*size, [(2000, False), (2000, True), (400, True)]),
    )
    yield compare(
        "Ten cities, one run of 1,000 steps",
        unit,
        [
            ours("`run`, with its trace", "run", 10, 1, 1000),
            ours("`trials`", "plain", 10, 1, 1000),
            ours("`jit(grad)`", "grad", 10, 1, 1000),
        ],
        numpy_layouts(10, 1, 1000, [(1, False)]),
    )
    for n, runs, chunks in (50, 64, [(64, False), (16, False)]), (200, 8, [(8, False), (1, False)]):
        yield compare(
            f"{n} random cities, {runs} runs of 1,000 steps",
            unit,
            [ours("`trials`", "plain", n, runs, 1000), ours("`jit(trials)`", "jit", n, runs, 1000)],
            numpy_layouts(n, runs, 1000, chunks),
        )
