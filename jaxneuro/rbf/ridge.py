"""Ridge least squares for the output layer, with the penalty chosen by cross-validation."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, optional_parameter
from jaxneuro.core.checks import require_choice, require_count, require_positive, require_scalars
from jaxneuro.core.numerics import argmin, at_least, matmul
from jaxneuro.core.result import status_where
from jaxneuro.rbf.method import (
    FitMethod,
    Inputs,
    Responses,
    RowWeights,
    Targets,
    Training,
    mean_row,
    placed,
    with_weights,
)
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.rows import BLOCK, sample_rows, sum_rows

# Below this, rounding a float32 network's responses would cost more than the fit gains.
SMALLEST_PENALTY = 1e-13
_PENALTIES = np.geomspace(SMALLEST_PENALTY, 1e2, 31)
_OVERLAPS = np.array([0.7, 1.4, 2.8, 5.6, 11.2])
_ROWS_FOR_WIDTHS = 2048

type Features = Callable[[Inputs], Array]
"""A module from rows of inputs to rows of responses."""


class LeastSquares(FitMethod):
    """k-means centres, k-nearest widths, and the weights that minimise `MSE + penalty |w|²`.

    Args:
        penalty: By default, the one that `criterion` likes best.
        criterion: `"loo"` for leave-one-out, or `"gcv"` for generalised cross-validation.
        overlap: The widths' multiplier; by default it is cross-validated too. 1 is the papers'.
        neighbours: The `k` of the k-nearest widths.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> net = jn.rbf.fit(x, x**2, jn.rbf.LeastSquares(), key=key, units=10)
        >>> round(float(net(2.0)))
        4
    """

    penalty: Scalar | None = optional_parameter()
    criterion: str = eqx.field(default="loo", static=True)
    overlap: Scalar | None = optional_parameter()
    neighbours: int = eqx.field(default=2, static=True)

    def __check_init__(self) -> None:
        require_scalars(penalty=self.penalty, overlap=self.overlap)
        require_positive("overlap", self.overlap)
        require_positive("penalty", None if self.penalty is None else self.penalty + 1e-300)
        require_choice("criterion", self.criterion, ("loo", "gcv"))
        require_count("neighbours", self.neighbours, 1)

    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Training:
        net = placed(net, z, key, self.neighbours)
        overlap = best_overlap(net, z, t, w, key)[0] if self.overlap is None else self.overlap
        fit = solve(net.replace(widths=net.widths * overlap), z, t, w, self.penalty, self.criterion)
        status = status_where(jnp.isfinite(fit.error))
        return Training(fit.net, fit.error[None], fit.score[None], status=status)


class Moments(NamedTuple):
    """Means and covariances of the responses and targets: all that a ridge fit needs."""

    response_mean: Float[Array, " units"]
    target_mean: Float[Array, " outputs"]
    gram: Float[Array, "units units"]
    cross: Float[Array, "units outputs"]

    def solve(self, penalty: Array) -> tuple[Array, Array]:
        """The weights and the bias, which is not penalised."""
        # The second term keeps the matrix positive in spite of rounding, whatever the kernel.
        ridge = penalty + 1e-15 * jnp.trace(self.gram) + 1e-30
        factor = jax.scipy.linalg.cho_factor(self.gram + ridge * jnp.eye(len(self.gram)))
        weights = jax.scipy.linalg.cho_solve(factor, self.cross)
        return weights, self.target_mean - matmul(self.response_mean, weights)


class Solved(NamedTuple):
    """A network with its output layer solved."""

    net: RBF
    error: Float[Array, ""]
    score: Float[Array, ""]  # the cross-validated error
    penalty: Float[Array, ""]


def moments(respond: Features, z: Inputs, t: Targets, w: RowWeights) -> Moments:
    """Measure the data in one pass."""
    # Wide units vary little about their mean, so a rough one is taken out before squaring.
    rough = lax.stop_gradient(respond(z[:: max(len(z) // 64, 1)]).mean(axis=0))
    target_mean = mean_row(w, t)

    def sums(w: Array, z: Inputs, t: Targets) -> tuple[Array, Array, Array]:
        root = jnp.sqrt(w)
        # Left to itself, XLA multiplies the rows as they lie, which takes twice as long.
        phi = lax.optimization_barrier((root * (respond(z) - rough[None])).T)
        products = matmul(phi, jnp.hstack([root, root * (t - target_mean[None])]))
        return products[:, 0], matmul(phi, phi.T), products[:, 1:]

    rest, square, cross = (total / len(z) for total in sum_rows(sums, w, z, t))
    return Moments(rough + rest, target_mean, square - jnp.outer(rest, rest), cross)


def solve(
    net: RBF,
    z: Inputs,
    t: Targets,
    w: RowWeights,
    penalty: Scalar | None = None,
    criterion: str = "loo",
    gates: Array | None = None,
) -> Solved:
    """Fit the output layer of `net`. Gradients treat a chosen penalty as fixed.

    A unit whose entry in `gates` is 0 is left out, and gets a weight of 0.
    """
    layer, *measures = ridge(Responses(net, gates), z, t, w, penalty, criterion)
    return Solved(with_weights(net, *layer), *measures)


def ridge(
    respond: Features,
    z: Inputs,
    t: Targets,
    w: RowWeights,
    penalty: Scalar | None = None,
    criterion: str = "loo",
) -> tuple[tuple[Array, Array], Array, Array, Array]:
    """The weights and bias on any features; then the error, the score and the penalty."""
    w = None if w is None else w / w.mean()
    if len(z) <= BLOCK:  # then the responses are computed once, not in each pass
        respond, z = eqx.nn.Identity(), lax.optimization_barrier(respond(z))
    measured = moments(respond, z, t, w)
    penalties = jnp.asarray(_PENALTIES if penalty is None else [penalty], z.dtype)
    errors, scores = _errors(*lax.stop_gradient((respond, z, t, w, measured, penalties)), criterion)
    scores = jnp.where(jnp.isnan(scores), jnp.inf, scores)
    best = len(scores) - 1 - argmin(scores[::-1])  # of equals, the smoothest
    return measured.solve(penalties[best]), errors[best], scores[best], penalties[best]


def best_overlap(
    net: RBF, z: Inputs, t: Targets, w: RowWeights, key: PRNGKeyArray
) -> tuple[Array, Array]:
    """The multiplier of the widths with the lowest leave-one-out error, and its penalty."""
    most = max(_ROWS_FOR_WIDTHS, 4 * net.units)
    net, data = lax.stop_gradient((net, sample_rows(key, most, z, t, w)))
    overlaps = jnp.asarray(_OVERLAPS, z.dtype)
    scores, penalties = lax.map(
        lambda k: solve(net.replace(widths=k * net.widths), *data)[2:], overlaps
    )
    return overlaps[argmin(scores)], penalties[argmin(scores)]


def _errors(
    respond: Features,
    z: Inputs,
    t: Targets,
    w: RowWeights,
    measured: Moments,
    penalties: Array,
    criterion: str,
) -> tuple[Array, Array]:
    """The training and cross-validated errors at every penalty, from one decomposition."""
    rows = len(z)
    variances, axes = jnp.linalg.eigh(measured.gram)
    variances = jnp.maximum(variances, 0)
    inverses = 1 / (variances[:, None] + penalties[None] + 1e-15 * variances.sum() + 1e-30)
    weights = inverses[..., None] * matmul(axes.T, measured.cross)[:, None]

    def sums(present: Array, z: Inputs, t: Targets) -> tuple[Array, Array]:
        phi = matmul(respond(z) - measured.response_mean[None], axes)
        residuals = (t - measured.target_mean[None])[:, None] - matmul(phi, weights)
        squares = present * jnp.mean(residuals**2, axis=-1)
        if criterion == "loo":
            leverages = present * (1 + matmul(phi**2, inverses)) / rows
        else:
            leverages = (1 + matmul(variances[None], inverses)) / rows
        return squares.sum(axis=0), jnp.sum(squares / at_least(1 - leverages, 1e-9) ** 2, axis=0)

    errors, scores = sum_rows(sums, w, z, t)
    return errors / rows, scores / rows
