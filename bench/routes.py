"""Learning the costs of 20-city tours by SPO+, beside PyEPO. Both are given the true tours."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.optimize import LinearConstraint, milp
from scipy.sparse.csgraph import connected_components

import jaxneuro as jn
from bench.harness import in_fresh_process, installed, seconds, table

CITIES, FEATURES, BATCH, STEPS, RATE = 20, 5, 32, 120, 0.03
ROWS, COLUMNS = np.triu_indices(CITIES, 1)


def best_edges(costs):
    """HiGHS, adding a constraint for each loop that it meets."""
    n, ends = CITIES, np.eye(CITIES)
    rows = [LinearConstraint(ends[:, ROWS] + ends[:, COLUMNS], 2, 2)]
    while True:
        edges = milp(costs, constraints=rows, integrality=1, bounds=(0, 1)).x.round()
        count, parts = connected_components(
            np.bincount(ROWS * n + COLUMNS, edges, n * n).reshape(n, n)
        )
        if count == 1:
            return edges
        inside = [(parts[ROWS] == k) & (parts[COLUMNS] == k) for k in range(count)]
        rows.append(LinearConstraint(np.array(inside, float), ub=np.bincount(parts) - 1))


def as_tour(edges):
    ends, tour = np.stack([ROWS, COLUMNS], 1)[edges > 0], [0]
    while len(tour) < CITIES:
        tour.append(min(set(ends[(ends == tour[-1]).any(1)].ravel()) - set(tour)))
    return tour


def problems(hidden, seed, count):
    x = np.random.default_rng(seed).normal(size=(count, FEATURES)).astype(np.float32)
    costs = np.logaddexp(0, x @ hidden)
    return x, costs, np.array([best_edges(c) for c in costs], np.float32)


def regret(weights, x, costs, edges):
    chosen = np.array([best_edges(c) for c in np.logaddexp(0, x @ weights)])
    return np.mean(np.sum(costs * (chosen - edges), axis=1))


def train(step, count, *data):
    """The weights at the end, and each step's time."""
    times = []
    for number in range(count):
        batch = [x[(number * BATCH + np.arange(BATCH)) % len(x)] for x in data]
        start = time.perf_counter()
        weights = np.array(step(*batch))
        times.append(time.perf_counter() - start)
    return weights, times


def ours(first, count, x, costs, edges):
    adam = optax.adam(RATE)

    def tsp(costs):
        upper = jnp.zeros((CITIES, CITIES)).at[ROWS, COLUMNS].set(costs)
        return jn.problems.TSP(upper + upper.T)

    def loss(weights, x, costs, tours, key):
        def one(guess, truth, tour, key):
            return jn.layers.regret_loss(tsp(guess), tsp(truth), key=key, solution=tour)

        guesses = jax.nn.softplus(x @ weights)
        return jax.vmap(one)(guesses, costs, tours, jax.random.split(key, BATCH)).mean()

    @jax.jit
    def update(weights, memory, key, *batch):
        key, own = jax.random.split(key)
        updates, memory = adam.update(jax.grad(loss)(weights, *batch, own), memory)
        return weights + updates, memory, key

    state = [first, adam.init(first), jax.random.key(0)]

    def step(*batch):
        state[:] = update(*state, *batch)
        return state[0]

    return train(step, count, x, costs, np.array([as_tour(e) for e in edges]))


def subtour_model():
    from pyepo.model.opt import optModel

    class Subtours(optModel):
        def _getModel(self):
            return None, list(ROWS)

        def setObj(self, c):
            self.costs = np.asarray(c, float)

        def solve(self):
            edges = best_edges(self.costs)
            return edges.astype(np.float32), float(edges @ self.costs)

    return Subtours()


def flow_model():
    from pyepo.model.omo import tspGGModel

    return tspGGModel(CITIES, solver="appsi_highs")


def pyepo(model, first, count, *data):
    """In one process, as ours is on one core: its pool cannot pickle on Python 3.15."""
    import torch
    from pyepo.func import SPOPlus

    torch.set_num_threads(1)  # its threads would only spin beside the solver's
    weights, loss = torch.tensor(first, requires_grad=True), SPOPlus(model())
    adam = torch.optim.Adam([weights], RATE)

    def step(*batch):
        x, costs, edges = map(torch.tensor, batch)
        adam.zero_grad()
        lengths = (costs * edges).sum(1, keepdim=True)
        loss(torch.nn.functional.softplus(x @ weights), costs, edges, lengths).backward()
        adam.step()
        return weights.detach().numpy()

    return train(step, count, *data)


def tables():
    rng = np.random.default_rng(1)
    hidden, first = rng.normal(0, 0.7, (2, FEATURES, len(ROWS))).astype(np.float32)
    known, unseen = problems(hidden, 2, 8 * BATCH), problems(hidden, 3, 100)
    cases = {"`regret_loss`, under `jit`": (ours, first, STEPS)}
    if installed("pyepo"):
        cases["PyEPO on HiGHS, with subtour cuts"] = pyepo, subtour_model, first, STEPS
        cases["PyEPO's own flow model on HiGHS"] = pyepo, flow_model, first, 3
    rows, untrained = [], regret(first, *unseen)
    for name, case in cases.items():
        weights, (cold, *warm) = in_fresh_process(*case, *known)
        left = f"{regret(weights, *unseen) / untrained:.2%}" if case[-1] == STEPS else ""
        rows.append(
            [
                name,
                np.mean(warm),
                f"{seconds(min(warm))} to {seconds(max(warm))}",
                seconds(cold),
                left,
            ]
        )
    yield table(
        f"{STEPS} Adam steps on batches of {BATCH}; regret on 100 new problems, by exact solves",
        ["Loss", "A step", "To ours", "Range", "First step", "Regret left"],
        [[name, seconds(t), f"{t / rows[0][1]:.1f}×", *rest] for name, t, *rest in rows],
    )
