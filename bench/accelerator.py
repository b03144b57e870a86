"""Batches that are large enough to fill a GPU. On a CPU the suite is skipped."""

from functools import partial

import jax
import jax.numpy as jnp

from bench import hopfield, maps, swarm
from bench.harness import Case, compare, in_fresh_process


def backend():
    return jax.default_backend()


def tables():
    if in_fresh_process(backend) == "cpu":
        return
    points, steps = 2**20, 20_000
    yield compare(
        "Hénon spectra at 1,048,576 values of a",
        "steps",
        [
            Case(
                f"`{how}`, {dtype.__name__}",
                partial(maps.spectra, how, "henon", points, steps, dtype),
                points * (steps + maps.BURN_IN),
            )
            for how, dtype in [
                ("sweep", jnp.float32),
                ("vmap", jnp.float32),
                ("sweep", jnp.float64),
            ]
        ],
    )
    yield compare(
        "Ten cities, 1,000 steps, float32",
        "neuron updates",
        [
            hopfield.ours(f"`trials`, {runs:,} runs", "plain", 10, runs, 1000)
            for runs in (2000, 32_768, 262_144)
        ],
    )
    work = 1024 * 128 * 1000
    yield compare(
        "1,024 swarms of 128 on the 30-D Rosenbrock, 1,000 steps, float32",
        "evaluations",
        [Case("`PSO`", partial(swarm.swarms, "plain", 1024), work)],
        [Case("evosax `PSO`", partial(swarm.evosax_swarms, 1024), work, "evosax")],
    )
