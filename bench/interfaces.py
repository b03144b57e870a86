"""Each family through every interface, at a small size, a usual one and ten times that."""

from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import Case, in_fresh_process, measure, seconds, table

HENON, START = jn.maps.OGYHenon(), [0.1, 0.1]
VALUES = np.linspace(0.9, 1.1, 4)


def random(*shape):
    return np.random.default_rng(0).random(shape)


def mean_energy(problem, method, runs, steps):
    states = jn.trials(problem, method, key=jax.random.key(0), runs=runs, steps=steps).state
    return jax.vmap(method.system(problem, steps).energy)(states).mean()


def euler(runs):
    return lambda p: mean_energy(jn.problems.ten_cities(), jn.hopfield.Euler(dt=0.4 * p), runs, 100)


def mean_field(cities):
    problem = jn.problems.TSP.from_coordinates(random(cities, 2))
    return lambda p: mean_energy(problem, jn.hopfield.MeanField(hot=0.7 * p), 1, 20)


def momentum(nodes):
    problem = jn.problems.max_cut(np.floor(nodes * random(3 * nodes, 2)))
    return lambda p: mean_energy(problem, jn.hopfield.Momentum(coupling=p), 16, 100)


def swarm(particles):
    box, key = jn.problems.rastrigin(10), jax.random.key(0)
    return lambda p: jn.minimize(box, jn.swarm.PSO(particles, w=0.7 * p), key=key, steps=100).value


def spectrum(steps):
    return lambda p: jn.maps.largest_exponent(HENON.replace(a=0.8 * p), START, steps)


def diagram(count):
    values = np.linspace(0.1, 0.8, count)
    return lambda p: jn.maps.bifurcation_diagram(
        HENON.replace(b=0.3 * p), "a", values, START
    ).points.mean()


def closed_loop(count):
    controller = jn.control.ogy(HENON, "a", [0.884, 0.884], max_perturbation=0.2)
    starts = 0.88 + 0.01 * random(count, 2)
    return lambda p: jn.control.simulate(
        HENON.replace(a=1.39 + p / 100), controller, starts, 100
    ).effort.mean()


def least_squares(rows):
    X, key = random(rows, 4), jax.random.key(0)
    return lambda p: jn.rbf.fit(
        X, X.prod(axis=1), jn.rbf.LeastSquares(1e-6, overlap=2 * p), key=key, units=32
    )(X[0])


def memory(count):
    patterns = random(count, 64)
    return lambda p: (
        jn.fuzzy.store(patterns, jn.fuzzy.Hamacher(p)).recall(patterns[::-1] / 2).mean()
    )


FEATURES = {
    "`Euler`, 100 steps: runs": (euler, 8, 200),
    "`MeanField`, 20 steps: cities": (mean_field, 10, 30),
    "`Momentum`, 16 runs of 100 steps: nodes": (momentum, 30, 500),
    "`PSO`, 100 steps: particles": (swarm, 8, 100),
    "`largest_exponent`: steps": (spectrum, 100, 100_000),
    "`bifurcation_diagram`: values": (diagram, 10, 500),
    "`simulate`, 100 steps: loops": (closed_loop, 10, 1000),
    "`LeastSquares`: rows": (least_squares, 100, 5000),
    "`store` and `recall`: patterns": (memory, 10, 500),
}
INTERFACES = {
    "Plain call": lambda fn: partial(fn, 1.0),
    "`jit`": lambda fn: partial(jax.jit(fn), 1.0),
    "`jit(vmap)` of 4": lambda fn: partial(jax.jit(jax.vmap(fn)), VALUES),
    "`jit(grad)`": lambda fn: partial(jax.jit(jax.grad(fn)), 1.0),
    "`sweep` of 4": lambda fn: partial(jn.sweep, fn, {"p": VALUES}),
}


def prepare(feature, size, interface):
    return INTERFACES[interface](feature(size))


def cell(feature, size, interface):
    timing = in_fresh_process(measure, Case("", partial(prepare, feature, size, interface)), 0.05)
    return (
        f"{seconds(timing.warm)} / {timing.cold - timing.warm:.1f} s / {timing.peak_megabytes:.0f}"
    )


def tables():
    rows = [
        [name, f"{size:,}", *(cell(feature, size, interface) for interface in INTERFACES)]
        for name, (feature, small, usual) in FEATURES.items()
        for size in (small, usual, 10 * usual)
    ]
    yield table("Warm time / compile time / peak MB", ["Feature", "Size", *INTERFACES], rows)
