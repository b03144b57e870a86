"""Penalty QUBOs beside dwave-samplers, knapsacks beside HiGHS, and QAPLIB beside SciPy's FAQ."""

import json
from functools import partial

import jax
import numpy as np
from scipy.optimize import LinearConstraint, milp, quadratic_assignment

import jaxneuro as jn
from bench.harness import (
    data_folder,
    in_fresh_process,
    installed,
    seconds,
    table,
    timed,
    with_range,
)

SEEN = "nug30", "els19", "tai30b", "tho40"


def squared(rows, wanted):
    """The QUBO of `|rows · x - wanted|²`, less its constant."""
    rows = np.atleast_2d(rows)
    return rows.T @ rows - 2 * np.diag(wanted * rows.sum(axis=0))


def choose_k(rng, n):
    return np.diag(rng.random(n)) + 2 * squared(np.ones(n), n // 10)


def portfolio(rng, n):
    factors = rng.normal(size=(n, 8)) / 8
    return factors @ factors.T - np.diag(rng.random(n) / 4) + squared(np.ones(n), n // 20)


def colouring(rng, n):
    nodes = n // 4
    edges = np.triu(rng.random((nodes, nodes)) < 9 / nodes, 1)
    return np.kron(edges, np.eye(4)) + 2 * squared(np.kron(np.eye(nodes), np.ones(4)), 1)


def knapsack(rng, n):
    weights, worth = rng.integers(1, 30, (2, n - 6))
    row = np.append(weights, 2 ** np.arange(6))
    return 4 * squared(row, weights.sum() // 3) - np.diag(np.pad(worth, (0, 6)))


def independent_set(rng, n):
    return 2 * np.triu(rng.random((n, n)) < 0.08, 1) - np.eye(n)


def bisection(rng, n):
    edges = np.triu(rng.random((n, n)) < 6 / n, 1) * 1.0
    return np.diag((edges + edges.T).sum(axis=1)) - 2 * edges + squared(np.ones(n), n // 2) / 2


def penalty_row(make):
    from dimod import BQM
    from dwave.samplers import SimulatedAnnealingSampler, TabuSampler

    key, wins, ratios, times = jax.random.key(1), 0, [], []
    for n in 120, 120, 400, 400:
        matrix = make(np.random.default_rng(100 + len(times)), n).astype(float)
        model, solve = (
            BQM(matrix, "BINARY"),
            partial(jn.minimize, jn.problems.qubo(matrix), key=key),
        )
        peers = [
            timed(
                lambda sampler=sampler, model=model: (
                    sampler.sample(model, num_reads=16, seed=1).record.energy
                )
            )
            for sampler in (SimulatedAnnealingSampler(), TabuSampler())
        ]
        best = min(energies.min() for energies, _ in peers)
        best += 1e-7 * abs(best)
        x = np.asarray(solve().x)
        wins += x @ matrix @ x <= best
        # The expected time to that value, with a read on each of two cores.
        theirs = min(spent / 2 / max(np.sum(energies <= best), 1e-9) for energies, spent in peers)
        times.append([timed(partial(solve, target=best))[1] for _ in range(2)])
        ratios.append(theirs / times[-1][1])
    mean = f"{np.exp(np.log(ratios).mean()):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"
    return [make.__name__.replace("_", " "), f"{wins} of 4", mean, seconds(times[0][0])]


def knapsacks():
    gaps = []
    for seed in range(100, 110):
        rng = np.random.default_rng(seed)
        A = rng.integers(1, 1000, (3, 60))
        worth, room = A.mean(axis=0) + rng.integers(0, 500, 60), A.sum(axis=1) // (2 + seed % 3)
        best = milp(-worth, constraints=LinearConstraint(A, ub=room), integrality=1, bounds=(0, 1))
        problem = jn.problems.qubo(np.diag(-worth)).subject_to(A, upper=room)
        found, spent = timed(partial(jn.minimize, problem, key=jax.random.key(1)))
        assert np.all(A @ np.asarray(found.x) <= room)
        gaps.append(1 - float(found.value) / best.fun)
    return [with_range(gaps, ".2%"), seconds(spent)]


def qaplib_row(name, best):
    problem = jn.problems.read(data_folder() / f"qaplib/{name}.dat")
    ours = [timed(partial(jn.minimize, problem, key=jax.random.key(k))) for k in (1, 2, 3)]
    alone = jn.minimize(problem, key=jax.random.key(1), polish=False)
    options = {"P0": "randomized", "rng": np.random.default_rng(1)}
    faq, spent = timed(
        lambda: min(
            quadratic_assignment(problem.A, problem.B, options=options).fun for _ in range(100)
        )
    )
    gaps = [float(found.value) / best - 1 for found, _ in ours]
    times = seconds(min(x for _, x in ours[1:])), seconds(ours[0][1])
    peers = f"{alone.value / best - 1:.2%}", f"{faq / best - 1:.2%}", seconds(spent)
    return np.mean(gaps), [name, with_range(gaps, ".2%"), *times, *peers]


def tables():
    if installed("dwave"):
        kinds = choose_k, portfolio, colouring, knapsack, independent_set, bisection
        header = ["Kind", "As good as both peers", "Speed to their value", "First call"]
        yield table(
            "Penalty QUBOs of 120 and 400 bits",
            header,
            [in_fresh_process(penalty_row, x) for x in kinds],
        )
    title = "Ten knapsacks of 60 items and 3 rows, by `subject_to`"
    yield table(title, ["Gap to `milp`", "Warm"], [in_fresh_process(knapsacks)])
    if data_folder():
        known = json.loads((data_folder() / "qaplib/best_known.json").read_text())
        gaps, rows = zip(
            *(in_fresh_process(qaplib_row, *x) for x in known.items() if x[0] not in SEEN),
            strict=True,
        )
        header = [
            "Instance",
            "Gap",
            "Warm",
            "First call",
            "The network alone",
            "FAQ, 100 starts",
            "Its time",
        ]
        rows = [*rows, ["mean", f"{np.mean(gaps):.2%}", *[""] * 5]]
        yield table("QAPLIB instances that no constant was chosen on, over 3 keys", header, rows)
