"""`minimize` on tours and cuts, against LKH and simulated annealing; and tuning by gradient."""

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
)
from jaxneuro import hopfield
from jaxneuro.optimize.defaults import polish_steps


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
        import elkai

        solver = elkai.DistanceMatrix(problem.distances.astype(int).tolist())
        tour, times[1] = timed(partial(solver.solve_tsp, runs=1))
        lengths[3] = problem.length(np.array(tour[:-1]))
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
        "Network",
        "Polished",
        "Polish of random tours",
        "LKH",
        "Cold time",
        "LKH's time",
        "Peak MB",
    ]
    cells = [
        [name, *(f"{gap:.2f}%" for gap in r[:4]), *map(seconds, r[4:6]), f"{r[6]:.0f}"]
        for name, r in rows.items()
    ]
    return table("TSPLIB: gap to the optimum", header, cells)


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


def tuning_rows():
    key, points = jax.random.key(1), np.random.default_rng(1).random((132, 10, 2))
    problems = [jn.problems.TSP.from_coordinates(xy) for xy in points]
    tuned, spent = timed(partial(hopfield.tune, hopfield.Euler(), problems[:32], key=key))
    optima = [jn.minimize(problem, key=key).value * (1 + 1e-5) for problem in problems[32:]]
    methods = {
        "`Euler`, the paper's settings": hopfield.Euler(),
        f"`Euler`, tuned on 32 others in {seconds(spent)}": tuned.method,
    }
    methods |= {"`TransientChaos`": hopfield.TransientChaos(), "`MeanField`": hopfield.MeanField()}
    rows, baseline = [], None
    for name, method in methods.items():
        runs = [jn.trials(p, method, key=key, runs=64) for p in problems[32:]]
        shares = np.array(
            [[r.valid.mean(), (r.value <= o).mean()] for r, o in zip(runs, optima, strict=True)]
        )
        baseline = baseline if rows else shares
        gain = shares[:, 1] - baseline[:, 1]
        papers = (
            jn.trials(jn.problems.ten_cities(), method, key=key, runs=2000).value < 2.6777
        ).mean()
        means = [f"{share:.1%}" for share in (papers, *shares.mean(axis=0))]
        rows.append([name, *means, f"{gain.mean():+.1%} ± {1.96 * gain.std(ddof=1) / 10:.1%}"])
    return rows


def tables():
    header = [
        "Method",
        "Optimal on the paper's cities",
        "Valid on 100 random instances",
        "Optimal on them",
        "Gain, 95% interval",
    ]
    yield table(
        "Ten cities: shares of single runs, unpolished",
        header,
        in_fresh_process(tuning_rows),
    )
    yield cuts()
    if data_folder():
        yield tours()
