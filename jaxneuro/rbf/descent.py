"""What gradient fits share: minibatches, held-out rows and early stopping."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import nan_unless, select
from jaxneuro.core.descent import Descent, Iterate, Slope
from jaxneuro.core.driver import Run
from jaxneuro.core.system import StepNumber
from jaxneuro.rbf.method import Inputs, RowWeights, Targets, mean_square_error
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.rows import sample_rows

_MOST_HELD_OUT = 1024


class Split(NamedTuple):
    """Rows to learn from, and rows to judge by."""

    learn: tuple[Inputs, Targets, RowWeights]
    judge: tuple[Inputs, Targets, RowWeights]


def shuffled(
    z: Inputs, t: Targets, w: RowWeights, key: PRNGKeyArray
) -> tuple[Inputs, Targets, RowWeights]:
    """The rows in a random order."""
    order = jax.random.permutation(key, len(z))
    return jax.tree.map(lambda x: x[order], (z, t, w))


def split(z: Inputs, t: Targets, w: RowWeights, share: float, key: PRNGKeyArray) -> Split:
    """Hold out the first of the `shuffled` rows."""
    held, rows = min(int(share * len(z)), _MOST_HELD_OUT), shuffled(z, t, w, key)
    return Split(jax.tree.map(lambda x: x[held:], rows), jax.tree.map(lambda x: x[:held], rows))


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


class Notes(NamedTuple):
    """The training and held-out errors at the last step, and the best network so far."""

    errors: Float[Array, "2"]
    best: RBF
    best_error: Float[Array, ""]
    since_best: Int[Array, ""]  # steps


class Fitting(Descent):
    """`objective(parameters, z, t, w)` returns the loss, then the network and its error."""

    objective: Callable[[PyTree, Inputs, Targets, RowWeights], tuple[Array, tuple[RBF, Array]]]
    rows: Split
    batch_size: int
    patience: int
    trusted_steps: int = 0  # steps that cannot overfit, and so are kept without evidence
    margin: float = 0.0  # the share by which a later step must beat the last trusted one
    costly_step = True

    def run(
        self, parameters: PyTree, net: RBF, steps: int, key: PRNGKeyArray, progress: bool
    ) -> Run:
        """Descend. The state is `Notes`, and the trace both errors; they are NaN after a stop."""
        worst = jnp.full(2, jnp.inf, net.centres.dtype)
        notes, errors = Notes(worst, net, worst[0], jnp.int32(0)), lambda state: state.notes.errors
        run = self.descend(
            parameters, steps, notes=notes, key=key, record=errors, progress=progress
        )
        trace = nan_unless(jnp.arange(steps, dtype=jnp.int32) < run.steps, run.trace)
        return Run(run.state.notes, trace, run.steps, status=run.status)

    def slope(self, state: Iterate, step_number: StepNumber, key: PRNGKeyArray) -> Slope:  # type: ignore[override]
        batch, so_far = sample_rows(key, self.batch_size, *self.rows.learn), state.notes
        value_and_gradient = jax.value_and_grad(self.objective, has_aux=True)
        (loss, (net, error)), gradient = value_and_gradient(state.parameters, *batch)
        judged = len(self.rows.judge[0]) > 0
        unseen = mean_square_error(net, *self.rows.judge) if judged else error * jnp.nan
        score = unseen if judged else error
        trusted = step_number < self.trusted_steps
        better = jnp.isfinite(score) & (trusted | (score < so_far.best_error))
        bar = jnp.where(trusted, (1 - self.margin) * score, score)
        kept = so_far.best, so_far.best_error, so_far.since_best + 1
        notes = Notes(jnp.stack([error, unseen]), *select(better, (net, bar, jnp.int32(1)), kept))
        return Slope(
            gradient, notes, loss, lambda parameters: self.objective(parameters, *batch)[0]
        )

    def done(self, state: Iterate) -> Bool[Array, ""]:
        return (state.notes.since_best > self.patience) | jnp.isnan(state.notes.errors[0])

    def diverged(self, state: Iterate) -> Bool[Array, ""]:
        return jnp.asarray(False)  # the best network so far survives a step that blows up
