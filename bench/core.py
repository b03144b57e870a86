"""The driver, sweeps, files and the command line."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jaxneuro as jn
from bench.harness import Case, compare, data_folder, seconds, table, timed

HENON = jn.maps.Henon()


def driver(interface, steps):
    def last(x):
        return jn.run(HENON.replace(a=0.2), x, steps, record=False).state.sum()

    x0 = np.full(2, 0.1)
    if interface == "vmap":
        return partial(jax.jit(jax.vmap(last)), np.tile(x0, (100, 1)))
    return partial(
        {"plain": last, "jit": jax.jit(last), "grad": jax.jit(jax.grad(last))}[interface], x0
    )


def point(a, b):
    return jn.maps.trajectory(jn.maps.Henon(a, b), [0.1, 0.1], 1, burn_in=99).state[0]


def sweep(points, checkpoint=False):
    grid = {"a": np.linspace(0, 1.4, points // 100), "b": np.linspace(0, 0.3, 100)}

    def call():
        with tempfile.TemporaryDirectory() as folder:
            return jn.sweep(point, grid, checkpoint=folder if checkpoint else None)

    return call


def round_trip(units):
    net = jn.rbf.RBF.random(100, None, units, key=jax.random.key(0))

    def call():
        with tempfile.TemporaryDirectory() as folder:
            jn.save(Path(folder) / "net", net)
            return jn.load(Path(folder) / "net")

    return call


def command(*arguments):
    def run():
        process = subprocess.Popen(
            [sys.executable, "-m", "jaxneuro", *arguments], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    peak, spent = timed(run)
    return [
        f"`jaxneuro {' '.join(Path(a).name for a in arguments[:2] if a != '--out')}`",
        seconds(spent),
        f"{peak:.0f}",
    ]


def tables():
    cases = [
        Case(f"`run`, {steps:,} steps", partial(driver, "plain", steps), steps)
        for steps in (100, 100_000)
    ]
    cases += [
        Case(f"the same under `{how}`{note}", partial(driver, how, 100_000), 100_000 * copies)
        for how, note, copies in [("jit", "", 1), ("vmap", ", 100 starts", 100), ("grad", "", 1)]
    ]
    cases += [
        Case(f"`sweep`, {n:,} points of 100 steps", partial(sweep, n), 100 * n)
        for n in (10**3, 10**6, 10**7)
    ]
    cases.append(Case("the same with a checkpoint", partial(sweep, 10**7, True), 10**9))
    cases += [
        Case(f"`save` and `load`, {n:,} units", partial(round_trip, n)) for n in (100, 100_000)
    ]
    yield compare("The core, on the Hénon map", "steps", cases)
    with tempfile.TemporaryDirectory() as folder:
        rows = [command("reproduce", "--out", folder)]
    if data_folder():
        rows.append(command("tsp", str(data_folder() / "tsplib/kroA100.tsp")))
    yield table("The command line, from start to finish", ["Command", "Time", "Peak MB"], rows)
