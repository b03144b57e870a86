"""A pendulum's policy as a pytree, from its own initialisation, beside evosax."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp

import jaxneuro as jn
from bench.harness import in_fresh_process, installed, seconds, table, timed

POPULATION, GENERATIONS = 64, 300


def cost(policy):
    """Of swinging up and balancing for 10 s, as a mean over eight starts."""

    def step(state, _):
        angle, speed = state
        torque = 2 * jnp.tanh(policy(jnp.stack([jnp.cos(angle), jnp.sin(angle), speed / 8])))
        speed = jnp.clip(speed + 0.05 * (15 * jnp.sin(angle) + 3 * torque), -8, 8)
        off = (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi
        return (angle + 0.05 * speed, speed), off**2 + 0.1 * speed**2 + 0.001 * torque**2

    def episode(angle):
        return jax.lax.scan(step, (angle, 0.0), length=200)[1].sum()

    return jax.vmap(episode)(jnp.linspace(-3, 3, 8)).mean()


def first_policy(seed):
    return eqx.nn.MLP(3, "scalar", 16, 2, jnp.tanh, key=jax.random.key(seed))


def by_evosax(name, seed):
    """The best cost, and the warm time by which it had come within 2% of that."""
    from evosax import algorithms

    weights, rest = eqx.partition(first_policy(seed), eqx.is_array)
    peer = getattr(algorithms, name)(population_size=POPULATION, solution=weights)
    settings = peer.default_params

    def step(state, key):
        policies, state = peer.ask(key, state, settings)
        costs = jax.vmap(lambda weights: cost(eqx.combine(weights, rest)))(policies)
        return peer.tell(key, policies, costs, state, settings)[0], costs.min()

    keys = jax.random.split(jax.random.key(seed), GENERATIONS)
    run = jax.jit(lambda: jax.lax.scan(step, peer.init(keys[0], weights, settings), keys)[1])
    costs, spent = timed(run.lower().compile())
    goal = 1.02 * float(costs.min())
    return goal, spent * (1 + int(jnp.argmax(costs <= goal))) / GENERATIONS


def row(seed):
    goal, spent = min(by_evosax(name, seed) for name in ("Sep_CMA_ES", "SNES"))
    options = {
        "x0": first_policy(seed),
        "target": goal,
        "max_evaluations": POPULATION * GENERATIONS,
    }
    solve = partial(jn.minimize, jn.problems.Box(cost), key=jax.random.key(seed), **options)
    (_, cold), (found, warm) = timed(solve), timed(solve)
    return [seed, f"{goal:.1f}", seconds(spent), f"{found.value:.1f}", seconds(warm), seconds(cold)]


def tables():
    if installed("evosax"):
        header = ["Seed", "evosax's cost", "Its time", "Ours", "Warm", "First call"]
        yield table(
            "353 weights, beside the better of `Sep_CMA_ES` and `SNES`",
            header,
            [in_fresh_process(row, x) for x in range(31, 39)],
        )
