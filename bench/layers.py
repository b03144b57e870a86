"""Learning costs through a solver: regret on new problems, with brute force as the judge."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import LinearConstraint, milp
from scipy.sparse.csgraph import connected_components

import jaxneuro as jn
from bench.harness import in_fresh_process, seconds, table, timed, with_range

FEATURES, BATCH, STEPS = 5, 32, 300


class Bits:
    def __init__(self, n):
        self.n, bits = n, np.array(list(itertools.product([0.0, 1], repeat=n)), np.float32)
        self.indicators = (bits[:, :, None] * bits[:, None]).reshape(len(bits), -1)

    def costs(self, weights, x):
        return (x @ weights).reshape(self.n, self.n)

    problem = staticmethod(jn.problems.qubo)

    def soft_cost(self, v, costs):
        return self.problem(costs).energy(v)


class Tours:
    def __init__(self, n):
        self.n = n
        if n < 9:
            tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, n))])
            edges = np.eye(n * n, dtype=np.float32)[tours * n + np.roll(tours, -1, axis=1)]
            self.indicators = edges.sum(axis=1)

    def costs(self, weights, x):
        square = (x @ weights).reshape(self.n, self.n)
        return jax.nn.softplus(square + square.T)

    problem = staticmethod(jn.problems.TSP)

    def soft_cost(self, v, costs):
        return jnp.sum(v * costs)


def exact_spo_plus(task, guess, truth, key):
    table = jnp.asarray(task.indicators)
    blend = table @ (2 * guess - truth).ravel()
    return blend[jnp.argmin(table @ truth.ravel())] - blend.min()


LOSSES = {
    "`relaxed`": lambda task, guess, truth, key: task.soft_cost(
        jn.layers.relaxed(task.problem(guess), key=key), truth
    ),
    "`perturbed`": lambda task, guess, truth, key: task.soft_cost(
        jn.layers.perturbed(task.problem(guess), key=key), truth
    ),
    "`regret_loss`": lambda task, guess, truth, key: jn.layers.regret_loss(
        task.problem(guess), task.problem(truth), key=key
    ),
    "SPO+ by brute force": exact_spo_plus,
}


def batch_loss(task, loss, weights, hidden, key):
    x, costs = jax.random.normal(key, (BATCH, FEATURES)), jax.vmap(task.costs, (None, 0))
    each = jax.vmap(partial(loss, task))
    return each(costs(weights, x), costs(hidden, x), jax.random.split(key, BATCH)).mean()


def regret(task, weights, hidden):
    x = jax.random.normal(jax.random.key(99), (500, FEATURES))
    guess, truth = (
        jax.vmap(task.costs, (None, 0))(w, x).reshape(500, -1) @ task.indicators.T
        for w in (weights, hidden)
    )
    return float(jnp.mean(truth[np.arange(500), guess.argmin(axis=1)] - truth.min(axis=1)))


def trained(task, name, seeds=(1, 2, 3)):
    """The share of the untrained regret that is left for each seed, and a step's time."""
    adam, left = optax.adam(0.03), []

    @jax.jit
    def step(weights, memory, hidden, key):
        slope = jax.grad(partial(batch_loss, task, LOSSES[name]))(weights, hidden, key)
        updates, memory = adam.update(slope, memory)
        return weights + updates, memory

    for seed in seeds:
        hidden, first = jax.random.normal(jax.random.key(seed), (2, FEATURES, task.n**2)) / 2
        state = first, adam.init(first)
        for key in jax.random.split(jax.random.key(seed), STEPS):
            state, spent = timed(partial(step, *state, hidden, key))
        left.append(regret(task, state[0], hidden) / regret(task, first, hidden))
    return left, spent


def by_milp(costs):
    """HiGHS, adding a constraint for each loop that it meets."""
    n, (i, j) = len(costs), np.triu_indices(len(costs), 1)
    rows = [LinearConstraint(np.eye(n)[:, i] + np.eye(n)[:, j], 2, 2)]
    while True:
        found = milp(costs[i, j], constraints=rows, integrality=1, bounds=(0, 1))
        count, parts = connected_components(
            np.bincount(i * n + j, found.x.round(), n * n).reshape(n, n)
        )
        if count == 1:
            return found.fun
        inside = [(parts[i] == k) & (parts[j] == k) for k in range(count)]
        rows.append(LinearConstraint(np.array(inside, float), ub=np.bincount(parts) - 1))


def twenty_cities():
    task, key = Tours(20), jax.random.key(1)
    hidden, weights = jax.random.normal(key, (2, FEATURES, 400)) / 2
    step = jax.jit(jax.value_and_grad(partial(batch_loss, task, LOSSES["`regret_loss`"])))
    (_, cold), ((loss, _), warm) = (timed(partial(step, weights, hidden, key)) for _ in range(2))
    x = jax.random.normal(key, (BATCH, FEATURES))
    guess, truth = (np.asarray(jax.vmap(task.costs, (None, 0))(w, x)) for w in (weights, hidden))
    lowest, peer = timed(lambda: [by_milp(c) for c in 2 * guess - truth])
    best = np.array([jn.minimize(jn.problems.TSP(c), key=key).x for c in truth])
    blend = (2 * guess - truth)[np.arange(BATCH)[:, None], best, np.roll(best, 1, axis=1)]
    exact = np.mean(blend.sum(axis=1) - lowest)
    return [
        seconds(warm),
        seconds(cold),
        seconds(peer),
        f"{peer / warm:.0f}×",
        f"{loss / exact:.3f}",
    ]


def tables():
    rows = []
    for title, task in {"11 bits": Bits(11), "7 cities": Tours(7)}.items():
        for name in LOSSES:
            left, spent = in_fresh_process(trained, task, name)
            rows.append([title, name, with_range(left, ".1%"), seconds(spent)])
    header = ["Problem", "Loss", "Regret left, over 3 seeds", "A step"]
    yield table("A linear model after 300 Adam steps on batches of 32", header, rows)
    header = ["Warm", "First call", "HiGHS's 32 solves", "Ratio", "Loss, to the exact one"]
    yield table(
        "A step of `regret_loss` on 32 tours of 20 cities",
        header,
        [in_fresh_process(twenty_cities)],
    )
