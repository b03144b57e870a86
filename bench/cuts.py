"""`minimize` on max-cut, against simulated annealing."""

import json
from functools import partial

import jax
import numpy as np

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


def graph(name):
    if isinstance(name, str):
        lines = np.loadtxt(
            data_folder() / (f"gset/{name}.txt" if name[0] == "G" else f"biqmac/{name}"), skiprows=1
        )
        return lines[:, :2].astype(int) - 1, lines[:, 2]
    nodes, count, signed = name
    rng = np.random.default_rng(count)
    edges = np.unique(np.sort(rng.integers(0, nodes, (count, 2))), axis=0)
    edges = edges[edges[:, 0] != edges[:, 1]]
    return edges, rng.choice([-1.0, 1.0] if signed else [1.0], len(edges))


def cut_row(name):
    edges, weights = graph(name)
    solve = partial(jn.minimize, jn.problems.max_cut(edges, weights), key=jax.random.key(1))
    (_, cold), (found, warm) = timed(solve), timed(solve)
    label = (
        name
        if isinstance(name, str)
        else f"{name[0]:,} nodes, {len(edges):,} edges" + " of ±1" * name[2]
    )
    row = [
        label,
        f"{-found.unpolished:.0f}",
        f"{-found.value:.0f}",
        seconds(warm),
        seconds(cold),
        f"{peak_megabytes():.0f}",
    ]
    if len(edges) > 200_000 or not installed("dwave"):
        return [*row, "skipped", ""]
    cut, spent = by_annealing(edges, weights, 1)
    return [*row, f"{cut:.0f}", seconds(spent)]


def by_annealing(edges, weights, seed):
    from dimod import BinaryQuadraticModel
    from dwave.samplers import SimulatedAnnealingSampler

    couplings = dict(zip(map(tuple, edges.tolist()), weights, strict=True))
    model, sample = (
        BinaryQuadraticModel({}, couplings, 0, "SPIN"),
        SimulatedAnnealingSampler().sample,
    )
    energy, spent = timed(
        lambda: sample(model, num_reads=32, num_sweeps=1000, seed=seed).first.energy
    )
    return (weights.sum() - energy) / 2, spent


def unseen_row(name, best):
    edges, weights = graph(name)
    solve = partial(jn.minimize, jn.problems.max_cut(edges, weights))
    ours = [timed(partial(solve, key=jax.random.key(seed))) for seed in (1, 2, 3)]
    theirs = [by_annealing(edges, weights, seed) for seed in (1, 2, 3)]
    return [
        f"{name}, {edges.max() + 1:,} nodes",
        with_range([1 + float(found.value) / best for found, _ in ours], ".2%"),
        seconds(min(spent for _, spent in ours[1:])),
        seconds(ours[0][1]),
        with_range([1 - cut / best for cut, _ in theirs], ".2%"),
        seconds(min(spent for _, spent in theirs)),
    ]


def unseen():
    gset, biqmac = (
        json.loads((data_folder() / folder / "best_known.json").read_text())
        for folder in ("gset", "biqmac")
    )
    best = {name: gset[name] for name in ("G32", "G55", "G59")}
    names = "g05_100.0", "pw05_100.0", "ising2.5-200_5555", "t2g20_5555", "t3g7_5555"
    best |= {name: biqmac[name]["best"] for name in names}
    return table(
        "Cuts that no constant was chosen on: gap to the best known, over 3 keys",
        ["Graph", "`minimize`", "Warm", "First call", "Annealing", "Its time"],
        [in_fresh_process(unseen_row, *pair) for pair in best.items()],
    )


def cuts():
    names = ["G1", "G11", "G14"] * bool(data_folder())
    names += [
        (2000, 5000, False),
        (2000, 20_000, False),
        (2000, 12_000, True),
        (100_000, 10**6, False),
    ]
    header = [
        "Graph",
        "Network",
        "Polished",
        "Warm",
        "First call",
        "Peak MB",
        "Annealing",
        "Its time",
    ]
    title = "Graphs of the kinds used in development: the cut, with one key"
    return table(title, header, [in_fresh_process(cut_row, name) for name in names])


def tables():
    if data_folder() and installed("dwave"):
        yield unseen()
    yield cuts()
