"""Tuning a network's parameters by gradient, through its unrolled dynamics."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import all_finite, is_real, on_device
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.driver import drive
from jaxneuro.core.result import Result
from jaxneuro.core.system import System
from jaxneuro.hopfield.mean_field import EdgeField
from jaxneuro.hopfield.network import Network
from jaxneuro.problems import TSP, Box, Method, Problem

Loss = Callable[[Network, Any], Float[Array, ""]]

_CANDIDATES = 9  # along the descent, the start among them
_MOST_JUDGING_RUNS = 768


class Tuned(Result):
    """The outcome of `tune`.

    Attributes:
        method: The method with its new parameters.
        losses: The mean loss at each step of the optimiser.
    """

    method: Any
    losses: Float[Array, " steps"]


def relaxed_loss(network: Network, state: Any) -> Float[Array, ""]:
    """The mean energy if each neuron were on with the probability that its output gives."""
    problem = network.problem
    if isinstance(problem, Box) or isinstance(network, EdgeField):
        return network.energy(state)
    v = jnp.clip(network.output(state), 0, 1)
    is_tour = isinstance(problem, TSP)
    own_weights = -(problem.A + problem.B) if is_tour else problem.self_weights()
    return problem.energy(v) - jnp.sum(own_weights * v * (1 - v)) / 2


def tune(
    method: Method,
    problems: Problem | Sequence[Problem],
    *,
    key: PRNGKeyArray,
    steps: int = 60,
    horizon: int = 100,
    burn_in: int | None = None,
    runs: int = 32,
    optimizer: Any = None,
    loss: Loss = relaxed_loss,
    progress: bool = False,
) -> Tuned:
    """Descend a loss by a method's real parameters, through the last steps of its runs.

    Each parameter is learnt as a factor on its first value, so it keeps its sign and a 0 stays 0.
    Nine points along the descent, the start among them, are then tried on fresh runs, and the one
    whose answers are best is returned.

    Args:
        method: Where to start, such as `Euler(Fourier())`.
        problems: The problems to tune on, all of one size.
        key: The source of the starts.
        steps: Steps of the optimiser.
        horizon: Steps of the network to differentiate through; memory grows with its root.
            Ripples make a run chaotic, and over hundreds of steps its gradient is noise.
        burn_in: Steps of the network before those; by default, the rest of a usual run.
        runs: Runs to a step, each on a problem drawn at random.
        optimizer: Any optax optimiser; by default Adam, with a cosine decay.
        loss: A function of the network and its last state. One of your own also picks the
            point that is returned.
        progress: Show a progress bar.
    """
    require_key(key)
    problems = on_device([problems] if isinstance(problems, Problem) else list(problems))
    if len({_layout(problem) for problem in problems}) != 1:
        raise ValueError("problems must hold one or more problems, all of one kind and size.")
    horizon = require_count("horizon", horizon, 1)
    burn_in = max(method.default_steps(problems[0]) - horizon, 0) if burn_in is None else burn_in
    sizes = _Sizes(
        require_count("steps", steps, 1),
        require_count("burn_in", burn_in),
        horizon,
        require_count("runs", runs, 1),
        len(problems),
    )
    stacked = jax.tree.map(lambda *x: jnp.stack(x) if eqx.is_array(x[0]) else x[0], *problems)
    return _tune(on_device(method), stacked, key, sizes, optimizer, loss, progress)


def _layout(problem: Problem) -> Any:
    leaves, structure = jax.tree.flatten(problem)
    return structure, *(leaf.shape if eqx.is_array(leaf) else leaf for leaf in leaves)


class _Sizes(NamedTuple):
    steps: int
    burn_in: int
    horizon: int
    runs: int
    problems: int


@eqx.filter_jit
def _tune(
    method: Method,
    problems: Problem,
    key: PRNGKeyArray,
    sizes: _Sizes,
    optimizer: Any,
    loss: Loss,
    progress: bool,
) -> Tuned:
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(0.05, sizes.steps))
    tuner = _Tuner(method, problems, optimizer, loss, sizes)
    descent_key, judge_key = jax.random.split(key)
    logs = jax.tree.map(jnp.zeros_like, eqx.filter(method, is_real))
    start = logs, optimizer.init(logs), jnp.zeros((), problems.dtype)
    run = drive(
        tuner, start, sizes.steps, key=descent_key, record=lambda s: s[::2], progress=progress
    )
    path, losses = run.trace
    # A decaying rate covers most of the way early, so the candidates are closest together there.
    picks = np.unique(np.rint(np.linspace(0, 1, _CANDIDATES) ** 1.5 * sizes.steps).astype(int))
    candidates = jax.tree.map(lambda first, x: jnp.insert(x, 0, first, 0)[picks], logs, path)
    return Tuned(tuner.scaled(tuner.best_of(candidates, judge_key)), losses, status=run.status)


class _Tuner(System):
    """One step of the optimiser on the logarithms of the factors."""

    method: Method
    problems: Problem
    optimizer: Any
    loss: Loss
    sizes: _Sizes

    def scaled(self, logs: PyTree) -> Method:
        numbers, rest = eqx.partition(self.method, is_real)
        return eqx.combine(jax.tree.map(lambda x, log: x * jnp.exp(log), numbers, logs), rest)

    def step(self, state: tuple[Any, Any, Array], key: PRNGKeyArray) -> tuple[Any, Any, Array]:
        logs, memory, _ = state

        def capped(key: PRNGKeyArray) -> tuple[Array, Any]:
            """At unit length, because a few chaotic runs would drown the rest."""
            value, slope = jax.value_and_grad(lambda logs: self.loss(*self._run(logs, key)))(logs)
            length = optax.tree.norm(slope)
            return value, jax.tree.map(
                lambda x: jnp.where(jnp.isfinite(length), x / jnp.maximum(length, 1), 0), slope
            )

        values, slopes = jax.vmap(capped)(jax.random.split(key, self.sizes.runs))
        updates, memory = self.optimizer.update(
            jax.tree.map(lambda x: x.mean(axis=0), slopes), memory, logs
        )
        return optax.apply_updates(logs, updates), memory, jnp.nanmean(values)

    def diverged(self, state: tuple[Any, Any, Array]) -> Bool[Array, ""]:
        return ~all_finite(state[0])  # a point whose runs all fail just loses the final trial

    def best_of(self, candidates: PyTree, key: PRNGKeyArray) -> PyTree:
        """The candidate that the others beat least often, from the same starts."""

        def outcome(logs: PyTree, key: PRNGKeyArray) -> Float[Array, ""]:
            network, state = self._run(logs, key)
            if self.loss is not relaxed_loss:
                return self.loss(network, state)
            _, value, valid = network.answer(state)
            return jnp.where(valid, value, jnp.inf)

        runs = self.sizes.runs  # whole batches, so there is one shape to compile
        keys = jax.random.split(
            key, runs * max(min(self.sizes.steps // 2, _MOST_JUDGING_RUNS // runs), 1)
        )
        values = lax.map(
            lambda logs: lax.map(lambda k: outcome(logs, k), keys, batch_size=runs),
            candidates,
        )
        values = jnp.where(jnp.isnan(values), jnp.inf, values)
        rounding = 16 * jnp.finfo(values.dtype).eps * jnp.abs(values)
        defeats = jnp.sum(values[:, None] > values + rounding, axis=(1, 2))
        return jax.tree.map(lambda x: x[defeats.argmin()], candidates)

    def _run(self, logs: PyTree, key: PRNGKeyArray) -> tuple[Any, Any]:
        _, burn_in, horizon, _, problems = self.sizes
        pick_key, start_key = jax.random.split(key)
        pick = jax.random.randint(pick_key, (), 0, problems)
        problem = jax.tree.map(lambda x: x[pick] if eqx.is_array(x) else x, self.problems)
        network, frozen = (
            self.scaled(x).system(problem, burn_in + horizon)
            for x in (logs, lax.stop_gradient(logs))
        )
        state = (
            drive(frozen, frozen.init(start_key), burn_in).state
            if burn_in
            else network.init(start_key)
        )
        return network, drive(network, state, horizon).state
