"""What a way of fitting promises, and what it hands back."""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import trailing
from jaxneuro.core.module import Module
from jaxneuro.core.result import Result
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.placement import clusters, nearest_widths

Inputs = Float[Array, "rows dim"]
Targets = Float[Array, "rows outputs"]


class Training(Result):
    """The outcome of `train`. Errors are mean squares, as shares of the variance of `y`.

    Attributes:
        net: The fitted network.
        losses: The training error after each epoch or step.
        validation_losses: The error on held-out rows beside it; for least squares, the
            cross-validated error. NaN where no rows were held out.
    """

    net: RBF
    losses: Float[Array, " steps"]
    validation_losses: Float[Array, " steps"]

    @property
    def steps(self) -> Int[Array, ""]:
        """The epochs or steps that were taken before the fit ended or stopped."""
        return jnp.count_nonzero(~jnp.isnan(self.losses), axis=-1).astype(jnp.int32)


class FitMethod(Module):
    """A way to fit an RBF network."""

    @abc.abstractmethod
    def train(self, net: RBF, z: Inputs, t: Targets, key: PRNGKeyArray, progress: bool) -> Training:
        """Fit standardised data. `net` gives the size, the kernel and the starting scales."""

    def default_units(self, rows: int, dim: int, outputs: int) -> int:
        """The size to use when the caller names none."""
        return max(min(rows // 4, round(2 * rows**0.5), 256), 1)

    def finish(self, net: RBF) -> RBF:
        """A last step outside compiled code, which may change the network's size."""
        return net


class Responses(eqx.Module):
    """A network's hidden layer on standardised inputs, with any gated units switched off."""

    net: RBF
    gates: Float[Array, " units"] | None = None

    def __call__(self, z: Array) -> Array:
        return self.net.responses(z) * (1 if self.gates is None else trailing(self.gates, z))


def placed(net: RBF, z: Inputs, key: PRNGKeyArray, neighbours: int = 2, steps: int = 30) -> RBF:
    """`net` with k-means centres and k-nearest widths."""
    centres = clusters(z, net.scales, net.units, key, steps)
    widths = nearest_widths(centres * net.scales[None], neighbours)
    return net.replace(centres=centres, widths=widths)


def with_weights(net: RBF, weights: Array, bias: Array) -> RBF:
    """`net` with this output layer, in its own shapes."""
    return net.replace(
        weights=weights.reshape(net.weights.shape), bias=bias.reshape(net.bias.shape)
    )


def mean_square_error(net: RBF, z: Inputs, t: Targets) -> Float[Array, ""]:
    """On standardised data; NaN if there are no rows."""
    return jnp.mean((net.combine(net.responses(z)) - t) ** 2)
