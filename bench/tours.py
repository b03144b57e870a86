"""`minimize` on TSPLIB, against LKH and against its own polish of random tours."""

import json
from functools import partial

import jax
import numpy as np
from scipy.spatial.distance import cdist

import jaxneuro as jn
from bench.harness import (
    data_folder,
    in_fresh_process,
    installed,
    peak_megabytes,
    seconds,
    table,
    timed,
    with_range,
)
from jaxneuro import hopfield
from jaxneuro.optimize.defaults import polish_steps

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


def tour_row(name, entry):
    problem, key = (
        jn.problems.read_tsplib(data_folder() / "tsplib" / entry["file"]),
        jax.random.key(1),
    )
    found, cold = timed(partial(jn.minimize, problem, key=key))
    memory, restarts = peak_megabytes(), hopfield.MeanField().default_restarts(problem)
    # The network takes under a quarter of the time, so a third more polish more than repays it.
    longer = polish_steps(problem, True) * 4 // 3
    blind = jn.minimize(
        problem, hopfield.Euler(), key=key, steps=0, restarts=restarts, polish=longer
    )
    lengths, times = [found.unpolished, found.value, blind.value, np.nan], [cold, np.nan]
    if installed("elkai"):
        lengths[3], times[1] = by_lkh(problem)
    return [*(100 * (float(length) / entry["optimum"] - 1) for length in lengths), *times, memory]


def tours():
    listed = json.loads((data_folder() / "tsplib/optima.json").read_text())
    small = {
        name: in_fresh_process(tour_row, name, e)
        for name, e in listed.items()
        if e["dimension"] <= 200
    }
    rows = {
        f"mean of the {len(small)} with up to 200 cities": np.mean(list(small.values()), axis=0),
        "worst of them, by column": np.max(list(small.values()), axis=0),
        "pr1002": in_fresh_process(tour_row, "pr1002", listed["pr1002"]),
    }
    header = [
        "Instances",
        "Network, repaired",
        "Polished",
        "Polish of random tours",
        "LKH",
        "First call",
        "LKH's time",
        "Peak MB",
    ]
    cells = [
        [name, *(f"{gap:.2f}%" for gap in r[:4]), *map(seconds, r[4:6]), f"{r[6]:.0f}"]
        for name, r in rows.items()
    ]
    return table(
        "TSPLIB, which was used in development: gap to the optimum, with one key", header, cells
    )


def tables():
    if installed("elkai"):
        yield unseen()
    if data_folder():
        yield tours()
