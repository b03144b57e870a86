"""`minimize` on TSPLIB, against LKH."""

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
from bench.tours import by_lkh


def tour_row(name, entry):
    problem, key = (
        jn.problems.read_tsplib(data_folder() / "tsplib" / entry["file"]),
        jax.random.key(1),
    )
    found, cold = timed(partial(jn.minimize, problem, key=key))
    memory, warm = peak_megabytes(), timed(partial(jn.minimize, problem, key=key))[1]
    lengths, times = [found.value, np.nan], [warm, cold, np.nan]
    if installed("elkai"):
        lengths[1], times[2] = by_lkh(problem)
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
        "`minimize`",
        "LKH",
        "Warm",
        "First call",
        "LKH's time",
        "Peak MB",
    ]
    cells = [
        [name, *(f"{gap:.2f}%" for gap in r[:2]), *map(seconds, r[2:5]), f"{r[5]:.0f}"]
        for name, r in rows.items()
    ]
    return table(
        "TSPLIB, which was used in development: gap to the optimum, with one key", header, cells
    )


def tables():
    if data_folder():
        yield tours()
