"""`minimize` on max-cut, against simulated annealing."""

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
)


def graph(name):
    if isinstance(name, str):
        lines = np.loadtxt(data_folder() / f"gset/{name}.txt", skiprows=1)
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
    from dwave.samplers import SimulatedAnnealingSampler

    from dimod import BinaryQuadraticModel  # isort: skip

    model = BinaryQuadraticModel(
        {}, dict(zip(map(tuple, edges.tolist()), weights, strict=True)), 0, "SPIN"
    )
    samples, spent = timed(
        lambda: [
            SimulatedAnnealingSampler()
            .sample(model, num_reads=32, num_sweeps=1000, seed=1)
            .first.energy
        ]
    )
    return [*row, f"{(weights.sum() - samples[0]) / 2:.0f}", seconds(spent)]


def cuts():
    names = ["G1", "G11", "G14"] * bool(data_folder())
    names += [
        (2000, 5000, False),
        (2000, 20_000, False),
        (2000, 12_000, True),
        (100_000, 10**6, False),
    ]
    header = ["Graph", "Network", "Polished", "Warm", "Cold", "Peak MB", "Annealing", "Its time"]
    title = "Max-cut, against dwave-samplers' simulated annealing (32 reads of 1,000 sweeps)"
    return table(title, header, [in_fresh_process(cut_row, name) for name in names])


def tables():
    yield cuts()
