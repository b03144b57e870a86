"""Batches under the user's own `jit`, with a CPU device for each core, beside `sweep`."""

import os
from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import Case, in_fresh_process, measure, seconds, table


def valid_share(alpha):
    method = jn.hopfield.Euler(jn.hopfield.Fourier(alpha=alpha))
    return jn.trials(jn.problems.ten_cities(), method, key=jax.random.key(0), runs=1000).valid


def exponents(a):
    return jn.maps.lyapunov_spectrum(jn.maps.Henon(a), [0.1, 0.1], 10_000).exponents


def lowest(w):
    return jn.minimize(
        jn.problems.rosenbrock(30), jn.swarm.PSO(128, w), key=jax.random.key(0)
    ).value


JOBS = {
    "5 × 1,000 `trials` of ten cities": (valid_share, np.linspace(0, 0.1, 5)),
    "16,384 Hénon spectra": (exponents, np.linspace(0.2, 1.4, 16_384)),
    "16 swarms of 128": (lowest, np.linspace(0.5, 0.7, 16)),
}


def prepare(name, swept):
    jax.config.update("jax_num_cpu_devices", os.cpu_count())
    fn, values = JOBS[name]
    if swept:
        return partial(jn.sweep, fn, {fn.__code__.co_varnames[0]: values})
    return partial(jax.jit(jax.vmap(fn)), values)


def tables():
    rows = []
    for name in JOBS:
        swept, own = (
            in_fresh_process(measure, Case(name, partial(prepare, name, x))) for x in (True, False)
        )
        times = map(seconds, (swept.warm, swept.cold, own.warm, own.cold))
        rows.append([name, *times, f"{swept.warm / own.warm:.2f}"])
    header = [
        "Job",
        "`sweep`",
        "First call",
        "`jit(vmap)`",
        "First call",
        "Share of `sweep`'s rate",
    ]
    yield table("With a CPU device for each core", header, rows)
