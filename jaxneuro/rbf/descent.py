"""The loop that gradient fits share: minibatches, held-out rows and early stopping."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import select
from jaxneuro.core.driver import Run, drive
from jaxneuro.core.system import System
from jaxneuro.rbf.method import Inputs, Targets, mean_square_error
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.rows import sample_rows

_MOST_HELD_OUT = 1024


class Split(NamedTuple):
    """Rows to learn from, and rows to judge by."""

    learn: tuple[Inputs, Targets]
    judge: tuple[Inputs, Targets]


def shuffled(z: Inputs, t: Targets, key: PRNGKeyArray) -> tuple[Inputs, Targets]:
    """The rows in a random order."""
    order = jax.random.permutation(key, len(z))
    return z[order], t[order]


def held_out(rows: int, share: float) -> int:
    """How many of so many rows `split` holds out."""
    return min(int(share * rows), _MOST_HELD_OUT)


def split(z: Inputs, t: Targets, share: float, key: PRNGKeyArray) -> Split:
    """Hold out the first of the `shuffled` rows."""
    held, (z, t) = held_out(len(z), share), shuffled(z, t, key)
    return Split((z[held:], t[held:]), (z[:held], t[:held]))


def clear_margin(rows: int) -> float:
    """The share by which one error must undercut another, on so many rows, to be believed."""
    return min(1.5 / max(rows, 1) ** 0.5, 0.5)


def shape_of(net: RBF) -> dict[str, Array]:
    """The hidden layer's parameters, in the form in which a step size suits them all."""
    return {"centres": net.centres, "widths": jnp.log(net.widths), "scales": jnp.log(net.scales)}


def with_shape(net: RBF, parameters: dict[str, Array]) -> RBF:
    """The inverse of `shape_of`."""
    widths, scales = jnp.exp(parameters["widths"]), jnp.exp(parameters["scales"])
    return net.replace(centres=parameters["centres"], widths=widths, scales=scales)


class Progress(NamedTuple):
    """The state of a descent."""

    parameters: PyTree
    optimiser: optax.OptState
    errors: Float[Array, "2"]  # training and held-out, at the last step
    best: RBF
    best_error: Float[Array, ""]
    best_step: Int[Array, ""]
    step: Int[Array, ""]


class Descent(System):
    """`objective(parameters, z, t)` returns the loss, then the network and its training error."""

    objective: Callable[[PyTree, Inputs, Targets], tuple[Array, tuple[RBF, Array]]]
    optimiser: Any
    rows: Split
    batch_size: int
    patience: int
    trusted_steps: int = 0  # steps that cannot overfit, and so are kept without evidence
    margin: float = 0.0  # the share by which a later step must beat the last trusted one

    def run(
        self, parameters: PyTree, net: RBF, steps: int, key: PRNGKeyArray, progress: bool
    ) -> Run:
        """Descend, recording both errors; they are NaN after an early stop."""
        worst, zero = jnp.full(2, jnp.inf, net.centres.dtype), jnp.int32(0)
        start = Progress(
            parameters, self.optimiser.init(parameters), worst, net, worst[0], zero, zero
        )
        run = drive(
            self, start, steps, key=key, record=lambda state: state.errors, progress=progress
        )
        trace = jnp.where(jnp.arange(steps)[:, None] < run.steps, run.trace, jnp.nan)
        return Run(run.state, trace, run.steps, status=run.status)

    def step(self, state: Progress, key: PRNGKeyArray) -> Progress:
        # Stopping early saves no time in a recorded run unless the work is skipped here.
        return jax.lax.cond(self.done(state), lambda: state, lambda: self._descend(state, key))

    def _descend(self, state: Progress, key: PRNGKeyArray) -> Progress:
        batch = sample_rows(key, self.batch_size, *self.rows.learn)
        value_and_slope = jax.value_and_grad(self.objective, has_aux=True)
        (loss, (net, error)), slope = value_and_slope(state.parameters, *batch)
        updates, optimiser = optax.with_extra_args_support(self.optimiser).update(
            slope,
            state.optimiser,
            state.parameters,
            value=loss,
            grad=slope,
            value_fn=lambda parameters: self.objective(parameters, *batch)[0],
        )
        judged = len(self.rows.judge[0]) > 0
        unseen = mean_square_error(net, *self.rows.judge) if judged else error * jnp.nan
        score = unseen if judged else error
        trusted = state.step < self.trusted_steps
        better = jnp.isfinite(score) & (trusted | (score < state.best_error))
        bar = jnp.where(trusted, (1 - self.margin) * score, score)
        best = select(
            better, (net, bar, state.step), (state.best, state.best_error, state.best_step)
        )
        parameters = optax.apply_updates(state.parameters, updates)
        return Progress(parameters, optimiser, jnp.stack([error, unseen]), *best, state.step + 1)

    def done(self, state: Progress) -> Bool[Array, ""]:
        return (state.step - state.best_step > self.patience) | jnp.isnan(state.errors[0])

    def diverged(self, state: Progress) -> Bool[Array, ""]:
        return jnp.asarray(False)  # the best network so far survives a step that blows up
