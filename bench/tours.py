"""`minimize` on freshly drawn tours, against LKH."""

from functools import partial

import jax
import numpy as np
from scipy.spatial.distance import cdist

import jaxneuro as jn
from bench.harness import (
    in_fresh_process,
    installed,
    peak_megabytes,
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
            alone = jn.minimize(problem, key=key, polish=False)
            gaps.append([float(length) / best - 1 for length in (alone.value, found.value)])
            times.append(spent)
            method = hopfield.MeanField()  # the very runs that `alone` chose from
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


def one_tour(cities, key):
    place_key, search_key = jax.random.split(key)
    problem = jn.problems.TSP.from_coordinates(jax.random.uniform(place_key, (cities, 2)))
    return jn.minimize(problem, key=search_key).value


def scale_row(cities, count):
    key, points = jax.random.key(1), np.random.default_rng(cities).random((cities, 2))
    if count == 1:
        call = lambda: jn.minimize(jn.problems.TSP.from_coordinates(points), key=key).value  # noqa: E731
    else:
        call = lambda: jn.sweep(partial(one_tour, cities), {}, key=key, repeats=count).values  # noqa: E731
    (lengths, first), (_, warm) = timed(call), timed(call)
    cells = seconds(warm / count), seconds(first), f"{peak_megabytes():.0f}"
    return [f"{cities:,}", count, f"{np.mean(lengths):.2f}", *cells]


def tables():
    rows = [in_fresh_process(scale_row, *size) for size in [(20, 256), (100, 32), (10_000, 1)]]
    header = ["Cities", "Tours", "Mean length", "Warm, for each", "First call", "Peak MB"]
    yield table("Random cities in the unit square; a batch runs under `sweep`", header, rows)
    if installed("elkai"):
        yield unseen()
