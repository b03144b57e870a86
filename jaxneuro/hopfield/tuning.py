"""Tuning a network's parameters by gradient, through its unrolled dynamics."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.arrays import is_real, on_device
from jaxneuro.core.checks import require_count
from jaxneuro.core.driver import drive
from jaxneuro.core.result import Result
from jaxneuro.core.system import System
from jaxneuro.hopfield.network import Network
from jaxneuro.problems import TSP, Method, Problem

Loss = Callable[[Network, Any], Float[Array, ""]]


class Tuned(Result):
    """The outcome of `tune`.

    Attributes:
        method: The method with its new parameters.
        losses: The mean loss at each step of the optimiser.
    """

    method: Any
    losses: Float[Array, " steps"]


def relaxed_loss(network: Network, state: Any) -> Float[Array, ""]:
    """The energy of the outputs cut off at 0 and 1 and, for a tour, a little for indecision."""
    v = jnp.clip(network.output(state), 0, 1)
    indecision = jnp.sum(v * (1 - v))
    return network.problem.energy(v) + (
        0.05 * indecision if isinstance(network.problem, TSP) else 0
    )


def tune(
    method: Method,
    problems: Problem | Sequence[Problem],
    *,
    key: PRNGKeyArray,
    steps: int = 200,
    horizon: int = 200,
    runs: int = 32,
    optimizer: Any = None,
    loss: Loss = relaxed_loss,
    progress: bool = False,
) -> Tuned:
    """Descend a loss at the end of short runs, by every real parameter of a method.

    Each parameter is learnt as a factor on its first value, so it keeps its sign and a 0 stays 0.
    A run's gradient is capped at unit length, because a few chaotic ones would drown the rest.

    Args:
        method: Where to start, such as `Euler(Fourier())`.
        problems: The problems to tune on, all of one size.
        key: The source of the starts.
        steps: Steps of the optimiser.
        horizon: Steps of the network to differentiate through; memory grows with its root.
        runs: Runs to a step, each on a problem drawn at random.
        optimizer: Any optax optimiser; by default Adam, with a cosine decay.
        loss: A function of the network and its last state.
        progress: Show a progress bar.
    """
    problems = [problems] if isinstance(problems, Problem) else list(problems)
    if len({(type(problem), problem.neurons) for problem in problems}) != 1:
        raise ValueError("problems must hold one or more problems, all of one kind and size.")
    stacked = jax.tree.map(
        lambda *x: jnp.stack(x) if eqx.is_array(x[0]) else x[0], *on_device(problems)
    )
    counts = require_count("horizon", horizon, 1), require_count("runs", runs, 1), len(problems)
    return _tune(
        on_device(method),
        stacked,
        key,
        require_count("steps", steps, 1),
        counts,
        optimizer,
        loss,
        progress,
    )


@eqx.filter_jit
def _tune(
    method: Method,
    problems: Problem,
    key: PRNGKeyArray,
    steps: int,
    counts: tuple[int, int, int],
    optimizer: Any,
    loss: Loss,
    progress: bool,
) -> Tuned:
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(0.05, steps))
    tuner = _Tuner(method, problems, optimizer, loss, *counts)
    logs = jax.tree.map(jnp.zeros_like, eqx.filter(method, is_real))
    start = logs, optimizer.init(logs), jnp.zeros((), problems.dtype)
    run = drive(tuner, start, steps, key=key, record=lambda state: state[2], progress=progress)
    return Tuned(tuner.scaled(run.state[0]), run.trace, status=run.status)


class _Tuner(System):
    method: Method
    problems: Problem
    optimizer: Any
    loss: Loss
    horizon: int
    runs: int
    choices: int

    def scaled(self, logs: Any) -> Method:
        numbers, rest = eqx.partition(self.method, is_real)
        return eqx.combine(jax.tree.map(lambda x, log: x * jnp.exp(log), numbers, logs), rest)

    def step(self, state: tuple[Any, Any, Array], key: PRNGKeyArray) -> tuple[Any, Any, Array]:
        logs, memory, _ = state

        def capped(key: PRNGKeyArray) -> tuple[Array, Any]:
            value, slope = jax.value_and_grad(self._run)(logs, key)
            length = optax.tree.norm(slope)
            return value, jax.tree.map(
                lambda x: jnp.where(jnp.isfinite(length), x / jnp.maximum(length, 1), 0), slope
            )

        values, slopes = jax.vmap(capped)(jax.random.split(key, self.runs))
        updates, memory = self.optimizer.update(
            jax.tree.map(lambda x: x.mean(axis=0), slopes), memory, logs
        )
        return optax.apply_updates(logs, updates), memory, jnp.nanmean(values)

    def _run(self, logs: Any, key: PRNGKeyArray) -> Float[Array, ""]:
        pick_key, start_key = jax.random.split(key)
        pick = jax.random.randint(pick_key, (), 0, self.choices)
        problem = jax.tree.map(lambda x: x[pick] if eqx.is_array(x) else x, self.problems)
        network: Any = self.scaled(logs).system(problem, self.horizon)
        return self.loss(network, drive(network, network.init(start_key), self.horizon).state)
