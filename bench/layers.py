"""Learning costs through a solver: regret on new problems, with brute force as the judge."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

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
        tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, n))])
        edges = np.eye(n * n, dtype=np.float32)[tours * n + np.roll(tours, -1, axis=1)]
        self.n, self.indicators = n, edges.sum(axis=1)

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


def tables():
    rows = []
    for title, task in {"11 bits": Bits(11), "7 cities": Tours(7)}.items():
        for name in LOSSES:
            left, spent = in_fresh_process(trained, task, name)
            rows.append([title, name, with_range(left, ".1%"), seconds(spent)])
    header = ["Problem", "Loss", "Regret left, over 3 seeds", "A step"]
    yield table("A linear model after 300 Adam steps on batches of 32", header, rows)
