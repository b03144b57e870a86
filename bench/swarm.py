"""Swarms: quality on BBOB, and speed, against pygmo, evosax and pycma."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxneuro as jn
from bench.harness import Case, compare, in_fresh_process, installed, table, with_range
from jaxneuro.swarm import CMA, PSO, SACPSO

BUDGET, TARGETS = 20_000, np.logspace(2, -8, 51)
INSTANCES = {10: range(31, 41), 30: range(31, 33)}
CURRENT = []  # one Python function serves every BBOB problem, so that it compiles once


def current(x):
    return CURRENT[0](x)


def ours(method, dim, seed):
    box = jn.problems.external(current, [-5] * dim, [5] * dim)
    jn.minimize(box, method, key=jax.random.key(seed), max_evaluations=BUDGET)


def pygmo_pso(dim, seed):
    import pygmo

    class Problem:
        def fitness(self, x):
            return [current(x)]

        def get_bounds(self):
            return [-5] * dim, [5] * dim

    population = pygmo.population(Problem(), 40, seed=seed)
    pygmo.algorithm(pygmo.pso(gen=BUDGET // 40 - 1, seed=seed)).evolve(population)


@cache
def evosax_swarm(particles, dim):
    from evosax.algorithms import PSO as Peer

    peer = Peer(population_size=particles, solution=jnp.zeros(dim))
    return peer, peer.default_params, jax.jit(peer.ask), jax.jit(peer.tell)


def evosax_pso(dim, seed):
    peer, settings, ask, tell = evosax_swarm(40, dim)
    keys = list(jax.random.split(jax.random.key(seed), BUDGET // 40))
    points = jax.random.uniform(keys[0], (40, dim), minval=-5, maxval=5)
    state = peer.init(keys[0], points, jnp.array(current(np.asarray(points))), settings)
    for key in keys[1:]:
        points, state = ask(key, state, settings)
        values = np.array(current(np.clip(np.asarray(points), -5, 5)))
        state, _ = tell(key, points, values, state, settings)


def pycma_with_restarts(dim, seed):
    import cma

    starts = np.random.default_rng(seed)
    options = {"bounds": [-5, 5], "maxfevals": BUDGET, "seed": seed, "verbose": -9, "verb_log": 0}

    def within_budget(x):
        return current(x) if CURRENT[0].state.evaluations < BUDGET else 1e30

    options["termination_callback"] = lambda _: (
        CURRENT[0].state.current_best.y - CURRENT[0].optimum.y < 1e-8
    )
    cma.fmin2(within_budget, lambda: starts.uniform(-4, 4, dim), 2, options, restarts=9)


def shares_of_targets(solver, dim, instances):
    """For each instance, the mean over the 24 functions."""
    import ioh

    jax.config.update("jax_enable_x64", True)

    def share(function, instance):
        CURRENT[:] = [problem := ioh.get_problem(function, instance, dim)]
        solver(dim, 100 * instance + function)
        assert problem.state.evaluations <= BUDGET
        return np.mean(problem.state.current_best.y - problem.optimum.y <= TARGETS)

    return [np.mean([share(f, instance) for f in range(1, 25)]) for instance in instances]


def quality():
    # The plain swarms are so far behind that two instances tell.
    solvers = [
        ("default (`Hybrid`)", partial(ours, None), "ioh", None),
        ("pycma, with restarts", pycma_with_restarts, "cma", None),
        ("`PSO`", partial(ours, PSO()), "ioh", 2),
        ("`SACPSO`", partial(ours, SACPSO()), "ioh", 2),
        ("pygmo `pso`", pygmo_pso, "pygmo", 2),
        ("evosax `PSO`", evosax_pso, "evosax", 2),
    ]

    def cell(solver, dim, instances):
        run = partial(in_fresh_process, shares_of_targets, solver, dim)
        with ThreadPoolExecutor() as pool:
            shares = np.concatenate(list(pool.map(run, [instances[::2], instances[1::2]])))
        return f"{with_range(shares, '.3f')} on {len(shares)}"

    rows = [
        [name, *(cell(solver, dim, instances[:most]) for dim, instances in INSTANCES.items())]
        for name, solver, needs, most in solvers
        if installed(needs) and installed("ioh")
    ]
    title = "BBOB: share of the 51 targets hit in 20,000 evaluations, on instances from 31"
    return table(title, ["Method", *(f"{dim}-D" for dim in INSTANCES)], rows)


def swarms(interface, runs, steps=1000, method=None):
    box, key = jn.problems.rosenbrock(30), jax.random.key(1)

    def values(w=0.7298, runs=runs):
        return jn.trials(box, method or PSO(128, w=w), key=key, runs=runs, steps=steps).value

    return {
        "plain": values,
        "jit": partial(jax.jit(values), 0.7298),
        "sweep": partial(jn.sweep, partial(values, runs=1), {"w": np.linspace(0.6, 0.75, runs)}),
    }[interface]


def evosax_runs(peer, start, box, runs, steps):
    settings, ask, tell = peer.default_params, jax.jit(peer.ask), jax.jit(peer.tell)

    def step(state, key):
        points, state = ask(key, state, settings)
        return tell(key, points, box.values(points), state, settings)[0], None

    def one(key):
        return jax.lax.scan(step, start(key), jax.random.split(key, steps))[0].best_fitness

    return partial(jax.jit(jax.vmap(one)), jax.random.split(jax.random.key(1), runs))


def evosax_swarms(runs, steps=1000):
    (peer, settings, _, _), box = evosax_swarm(128, 30), jn.problems.rosenbrock(30)

    def start(key):
        points = jax.random.uniform(key, (128, 30), minval=-5, maxval=10)
        return peer.init(key, points, box.values(points), settings)

    return evosax_runs(peer, start, box, runs, steps)


def evosax_clouds(runs, steps=1000):
    from evosax.algorithms import CMA_ES

    peer, box = CMA_ES(population_size=128, solution=jnp.zeros(30)), jn.problems.rosenbrock(30)
    start = partial(peer.init, mean=jnp.full(30, 2.5), params=peer.default_params)
    return evosax_runs(peer, start, box, runs, steps)


def on_one_core(prepare):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    return prepare()


def evosax_cases(name, swarms, work):
    """XLA's own threads can slow a small step down, so the peer is tried without them too."""
    cases = [Case(name, partial(swarms, 16), work, "evosax")]
    if hasattr(os, "sched_setaffinity"):
        cases.append(
            Case("the same on one core", partial(on_one_core, cases[0].prepare), work, "evosax")
        )
    return cases


def pygmo_swarm(steps=1000):
    import pygmo

    population = pygmo.population(pygmo.rosenbrock(30), 128, seed=1)
    return partial(pygmo.algorithm(pygmo.pso(gen=steps, seed=1)).evolve, population)


def tables():
    yield from speed()
    yield quality()


def speed():
    work = 128 * 1000
    many = 16 * work
    cases = [
        Case(f"`PSO`, {how}", partial(swarms, how, 16), many) for how in ("plain", "jit", "sweep")
    ]
    chaotic = partial(swarms, "plain", 16, method=SACPSO(128))
    yield compare(
        "16 swarms of 128 on the 30-D Rosenbrock, 1,000 steps, float32",
        "evaluations",
        [*cases, Case("`SACPSO`, which has no peer", chaotic, many, comparable=False)],
        evosax_cases("evosax `PSO` under `jit(vmap(scan))`", evosax_swarms, many),
    )
    yield compare(
        "The same by CMA-ES",
        "evaluations",
        [Case("`CMA`", partial(swarms, "plain", 16, method=CMA(128)), many)],
        evosax_cases("evosax `CMA_ES`", evosax_clouds, many),
    )
    yield compare(
        "One swarm of 128 on the 30-D Rosenbrock, 1,000 steps",
        "evaluations",
        [
            Case("`PSO`, float64", partial(swarms, "plain", 1), work, x64=True),
            Case("`PSO`, float32 (the peers are float64)", partial(swarms, "plain", 1), work),
        ],
        [
            Case("pygmo `pso` on its built-in function", pygmo_swarm, work, "pygmo"),
            Case(
                "evosax `PSO`",
                partial(on_one_core, partial(evosax_swarms, 1)),
                work,
                "evosax",
                True,
            ),
        ],
    )
