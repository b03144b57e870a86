"""Adam on the hidden layer, with the weights solved exactly at every step."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree
lazy import optax

from jaxneuro.core.arrays import Scalar, parameter
from jaxneuro.core.checks import require_count, require_positive, require_scalars
from jaxneuro.core.draws import fold_in
from jaxneuro.core.numerics import matmul
from jaxneuro.core.result import status_where
from jaxneuro.rbf.descent import Fitting, clear_margin, shape_of, split, with_shape
from jaxneuro.rbf.evidence import of_features
from jaxneuro.rbf.method import (
    FitMethod,
    Inputs,
    RowWeights,
    Targets,
    Training,
    mean_row,
    placed,
    weighted,
    with_weights,
)
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.ridge import SMALLEST_PENALTY, best_overlap, solve

_HELD_OUT = 0.125
_BATCH_SIZE = 2048
_MOST_STEPS, _SCALE_STEPS, _PATIENCE = 140, 20, 40


class Projection(FitMethod):
    """Variable projection, judged by Bayesian evidence.

    The first steps learn only the features' scales and the ridge penalty, which are too few to
    overfit. Then centres and widths move too, and are kept if held-out rows clearly gain. Last,
    the weights are solved on all rows; a gradient of the fit flows through that solve alone.

    After Golub and Pereyra (1973), with the evidence of MacKay (1992).

    Args:
        learning_rate: Adam's rate for the centres and widths.
        steps: The most steps to take; by default, fewer for larger networks.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> net = jn.rbf.fit(x, x**2, jn.rbf.Projection(), key=key, units=10)
        >>> round(float(net(2.0)))
        4
    """

    learning_rate: Scalar = parameter(0.08)
    steps: int | None = eqx.field(default=None, static=True)

    def __check_init__(self) -> None:
        require_scalars(learning_rate=self.learning_rate)
        require_positive("learning_rate", self.learning_rate)
        require_count("steps", 1 if self.steps is None else self.steps, 1)

    def default_units(self, rows: int, dim: int, outputs: int) -> int:
        return max(min(rows // 3, 96), super().default_units(rows, dim, outputs))

    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Training:
        net, losses = self._shape(
            *lax.stop_gradient((self.learning_rate, net, z, t, w)), key, progress
        )
        fit = solve(net, z, t, w)
        return Training(fit.net, *losses.T, status=status_where(jnp.isfinite(fit.error)))

    def _shape(
        self,
        rate: Scalar,
        net: RBF,
        z: Inputs,
        t: Targets,
        w: RowWeights,
        key: PRNGKeyArray,
        progress: bool,
    ) -> tuple[RBF, Array]:
        place_key, batch_key = jax.random.split(fold_in(key, 1))
        rows = split(z, t, w, _HELD_OUT, key)
        net = placed(net, rows.learn[0], place_key, steps=5)
        net = net.replace(widths=jnp.sqrt(net.widths * net.widths.mean()))
        overlap, penalty = best_overlap(net, *rows.learn, place_key)
        net = net.replace(widths=net.widths * overlap)
        steps = int(self.steps or max(min(_MOST_STEPS, _MOST_STEPS * 192 // net.units), 40))
        trusted = min(_SCALE_STEPS, steps // 3)

        def objective(
            parameters: PyTree, z: Inputs, t: Targets, w: RowWeights
        ) -> tuple[Array, tuple[RBF, Array]]:
            penalty = SMALLEST_PENALTY + jnp.exp(parameters["penalty"])
            loss, fitted = _minus_log_evidence(with_shape(net, parameters), z, t, w, penalty)
            return (loss + _scale_prior(parameters["scales"])) / len(z), fitted

        def adam(rate: Scalar, wait: int = 0) -> optax.GradientTransformation:
            decay = optax.cosine_decay_schedule(1.0, steps, alpha=0.05)
            return optax.adam(
                lambda step: rate * decay(step) * jnp.clip((step - wait + 1) / 5, 0, 1),
                b1=0.8,
                b2=0.9,
            )

        rates = {"scales": adam(0.12), "penalty": adam(0.4)}
        rates |= {"centres": adam(rate, trusted), "widths": adam(rate, trusted)}
        optimiser = optax.partition(rates, {name: name for name in rates})  # type: ignore[arg-type]
        margin = clear_margin(len(rows.judge[0]))
        batch_size = max(_BATCH_SIZE, 8 * net.units)
        descent = Fitting(optimiser, objective, rows, batch_size, _PATIENCE, trusted, margin)
        start = shape_of(net) | {"penalty": jnp.log(penalty)}
        run = descent.run(start, net, steps, batch_key, progress)
        return run.state.best, run.trace


def _scale_prior(log_scales: Array) -> Array:
    """-2 log prior. Features count alike, unless the data say that they differ."""
    return 4 * jnp.sum(jnp.sqrt(0.02 + (log_scales - log_scales.mean()) ** 2))


def _minus_log_evidence(
    net: RBF, z: Inputs, t: Targets, w: RowWeights, penalty: Array
) -> tuple[Array, tuple[RBF, Array]]:
    """With a Gaussian prior on the weights and none on the bias; then the network and its error."""
    phi, root = net.responses(z), None if w is None else jnp.sqrt(w)
    mean, target_mean = lax.stop_gradient(mean_row(w, phi)), mean_row(w, t)
    phi, t = weighted(root, phi - mean[None]), weighted(root, t - target_mean[None])
    loss, (weights, _) = of_features(phi, t, len(z) * penalty)
    fitted = with_weights(net, weights, target_mean - matmul(mean, weights))
    return loss, (fitted, jnp.mean((t - matmul(phi, weights)) ** 2))
