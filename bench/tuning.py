"""Single runs on ten cities: the paper's settings, tuned ones, and stronger dynamics."""

from functools import partial

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import (
    in_fresh_process,
    seconds,
    table,
    timed,
)
from jaxneuro import hopfield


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
        gains = [
            f"{g.mean():+.1%} ± {1.96 * g.std(ddof=1) / 10:.1%}" for g in (shares - baseline).T
        ]
        papers = (
            jn.trials(jn.problems.ten_cities(), method, key=key, runs=2000).value < 2.6777
        ).mean()
        means = [f"{share:.1%}" for share in (papers, *shares.mean(axis=0))]
        rows.append([name, *means, *gains])
    return rows


def tables():
    header = [
        "Method",
        "Optimal on the paper's cities",
        "Valid on 100 random instances",
        "Optimal on them",
        "Gain in valid, 95% interval",
        "Gain in optimal",
    ]
    yield table(
        "Ten cities: shares of single runs, unpolished",
        header,
        in_fresh_process(tuning_rows),
    )
