"""What a notebook waits for: a first call, and then five more sizes within 2% of it."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import in_fresh_process, seconds, table, timed
from jaxneuro import problems


def cut(rng, nodes, key):
    graph = problems.max_cut(rng.integers(0, nodes, (6 * nodes, 2)), nodes=nodes)
    return jn.minimize(graph, key=key)


def tour(rng, cities, key):
    return jn.minimize(problems.TSP.from_coordinates(rng.random((cities, 2))), key=key)


def box(rng, dim, key):
    return jn.minimize(problems.rastrigin(dim), key=key)


def fit(rng, rows, key):
    X = rng.random((rows, 4))
    return jn.rbf.fit(X, np.sin(4 * X[:, 0]) + X.prod(axis=1) + rng.normal(0, 0.02, rows), key=key)


def trials(rng, runs, key):
    return jn.trials(problems.ten_cities(), jn.hopfield.Euler(), key=key, runs=runs)


SIZES = {cut: 800, tour: 150, box: 10, fit: 300, trials: 2000}


def waits(job):
    rng, key = np.random.default_rng(0), jax.random.key(0)
    sizes = np.rint(SIZES[job] * np.array([1, 1.003, 1.007, 1.013, 0.993, 0.987])).astype(int)
    return [timed(lambda size=size: job(rng, int(size), key))[1] for size in sizes]


def reproductions():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jaxneuro", "reproduce", "--out", folder]
        cache = {
            "JAX_COMPILATION_CACHE_DIR": f"{folder}/cache",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        run = partial(
            subprocess.run, command, env=os.environ | cache, check=True, capture_output=True
        )
        return [seconds(timed(run)[1]) for _ in range(2)]


def tables():
    rows = []
    for job, size in SIZES.items():
        first, *others = in_fresh_process(waits, job)
        rows.append([job.__name__, f"{size:,}", seconds(first), seconds(sum(others))])
    yield table("With nothing compiled", ["Default", "Size", "First call", "Five more"], rows)
    yield table("`jaxneuro reproduce`", ["With an empty cache", "Again"], [reproductions()])
