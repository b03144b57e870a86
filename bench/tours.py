"""`minimize` on freshly drawn tours, against LKH."""

from functools import partial

import jax
import numpy as np
from scipy.spatial.distance import cdist

import jaxneuro as jn
from bench.harness import (
    in_fresh_process,
    installed,
    seconds,
    table,
    timed,
    with_range,
)
from jaxneuro import hopfield

KEYS = 1, 2, 3


def by_lkh(problem):
    import elkai

    solver = elkai.DistanceMatrix(problem.distances.astype(int).tolist())
    tour, spent = timed(partial(solver.solve_tsp, runs=1))
    return float(problem.length(np.array(tour[:-1]))), spent


def drawn(kind, cities, seed):
    rng = np.random.default_rng([cities, seed])
    points = rng.random((cities, 2))
    if kind == "clustered":
        points = 0.04 * rng.normal(size=(cities, 2)) + points[rng.integers(0, 6, cities)]
    detours = rng.uniform(1, 1.3, (cities, cities)) if kind == "asymmetric" else 1
    return jn.problems.TSP(np.rint(1e4 * detours * cdist(points, points)))


def unseen_row(kind, cities):
    gaps, valid, times, peer_times = [], [], [], []
    for problem in (drawn(kind, cities, seed) for seed in range(3)):
        best, spent = by_lkh(problem)
        peer_times.append(spent)
        for key in map(jax.random.key, KEYS):
            found, spent = timed(partial(jn.minimize, problem, key=key))
            gaps.append([float(length) / best - 1 for length in (found.unpolished, found.value)])
            times.append(spent)
            method = hopfield.MeanField()  # the very runs that `minimize` chose from
            valid += jn.trials(problem, method, key=key, runs=4).valid.tolist()
    return [
        f"{cities}, {kind}",
        f"{sum(valid)} of {len(valid)}",
        *(with_range(column, ".2%") for column in np.transpose(gaps)),
        *map(seconds, (np.mean(times[1:]), times[0], np.mean(peer_times))),
    ]


def unseen():
    kinds = ("uniform", 60), ("uniform", 150), ("clustered", 100), ("asymmetric", 80)
    header = ["Cities", "Runs valid before repair", "Network, repaired", "Polished"]
    return table(
        "Tours that no constant was chosen on: gap to LKH, over 3 instances × 3 keys",
        [*header, "Warm", "First call", "LKH's time"],
        [in_fresh_process(unseen_row, *kind) for kind in kinds],
    )


def tables():
    if installed("elkai"):
        yield unseen()
