"""The descent behind `tune`, and the trial of its candidates."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree
lazy import optax

from jaxneuro.core.arrays import all_finite, is_real
from jaxneuro.core.descent import Descent, Iterate, Slope
from jaxneuro.core.driver import run_steps
from jaxneuro.core.result import Result
from jaxneuro.core.system import StepNumber
from jaxneuro.hopfield.network import Network
from jaxneuro.problems import Method, Problem

Loss = Callable[[Network, PyTree], Float[Array, ""]]

_CANDIDATES = 9  # along the descent, the start among them
_MOST_JUDGING_RUNS = 768


class Tuned(Result):
    """The outcome of `tune`.

    Attributes:
        method: The method with its new parameters.
        losses: The mean loss at each step of the optimiser.
    """

    method: Method
    losses: Float[Array, " steps"]


def relaxed_loss(network: Network, state: PyTree) -> Float[Array, ""]:
    """The mean energy if each neuron were on with the probability that its output gives.

    Args:
        network: A method's `system(problem)`.
        state: One of its states.

    Returns:
        One number, which can be differentiated by the state and the parameters.

    Example:
        >>> network = jn.hopfield.Euler(jn.hopfield.Sigmoid()).system(jn.problems.max_cut([(0, 1)]))
        >>> float(jn.hopfield.relaxed_loss(network, jnp.zeros(2)))
        -0.5
    """
    return network.expected_energy(state)


class Sizes(NamedTuple):
    steps: int
    burn_in: int
    horizon: int
    runs: int
    problems: int


def tuned(
    method: Method,
    problems: Problem,
    key: PRNGKeyArray,
    sizes: Sizes,
    optimizer: optax.GradientTransformation | None,
    loss: Loss,
    progress: bool,
) -> Tuned:
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(0.05, sizes.steps))
    tuner = _Tuner(optimizer, method, problems, loss, sizes)
    descent_key, judge_key = jax.random.split(key)
    logs = jax.tree.map(jnp.zeros_like, eqx.filter(method, is_real))
    run = tuner.descend(
        logs,
        sizes.steps,
        notes=jnp.zeros((), problems.dtype),
        key=descent_key,
        record=lambda state: (state.parameters, state.notes),
        progress=progress,
    )
    path, losses = run.trace
    # A decaying rate covers most of the way early, so the candidates are closest together there.
    picks = np.unique(np.rint(np.linspace(0, 1, _CANDIDATES) ** 1.5 * sizes.steps).astype(int))
    candidates = jax.tree.map(lambda first, x: jnp.insert(x, 0, first, 0)[picks], logs, path)
    return Tuned(tuner.scaled(tuner.best_of(candidates, judge_key)), losses, status=run.status)


class _Tuner(Descent):
    """Descends by the logarithms of the factors, and notes the mean loss."""

    method: Method
    problems: Problem
    loss: Loss
    sizes: Sizes

    def scaled(self, logs: PyTree) -> Method:
        numbers, rest = eqx.partition(self.method, is_real)
        return eqx.combine(jax.tree.map(lambda x, log: x * jnp.exp(log), numbers, logs), rest)

    def slope(self, state: Iterate, step_number: StepNumber, key: PRNGKeyArray) -> Slope:  # type: ignore[override]
        logs = state.parameters

        def capped(key: PRNGKeyArray) -> tuple[Array, PyTree]:
            """At unit length, because a few chaotic runs would drown the rest."""
            value, slope = jax.value_and_grad(lambda logs: self.loss(*self._run(logs, key)))(logs)
            length = optax.tree.norm(slope)
            return value, jax.tree.map(
                lambda x: jnp.where(jnp.isfinite(length), x / jnp.maximum(length, 1), 0), slope
            )

        values, slopes = jax.vmap(capped)(jax.random.split(key, self.sizes.runs))
        return Slope(jax.tree.map(lambda x: x.mean(axis=0), slopes), jnp.nanmean(values))

    def diverged(self, state: Iterate) -> Bool[Array, ""]:
        return ~all_finite(state.parameters)  # a point whose runs all fail loses the final trial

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
        defeats = jnp.sum(values[:, None] > (values + rounding)[None], axis=(1, 2))
        return jax.tree.map(lambda x: x[defeats.argmin()], candidates)

    def _run(self, logs: PyTree, key: PRNGKeyArray) -> tuple[PyTree, PyTree]:
        _, burn_in, horizon, _, problems = self.sizes
        pick_key, start_key = jax.random.split(key)
        pick = jax.random.randint(pick_key, (), 0, problems)
        problem = jax.tree.map(lambda x: x[pick] if eqx.is_array(x) else x, self.problems)
        network, frozen = (
            self.scaled(x).system(problem, burn_in + horizon)
            for x in (logs, lax.stop_gradient(logs))
        )
        state = (
            run_steps(frozen, frozen.init(start_key), burn_in).state
            if burn_in
            else network.init(start_key)
        )
        return network, run_steps(network, state, horizon).state
