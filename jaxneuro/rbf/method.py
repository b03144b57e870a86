"""What a way of fitting promises, and what it hands back."""

import abc
import dataclasses
from typing import ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import is_traced, trailing
from jaxneuro.core.module import Module
from jaxneuro.core.result import Result
from jaxneuro.rbf.kernels import Kernel
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.placement import ROWS_PER_CENTRE, clusters, nearest_widths
from jaxneuro.rbf.rows import map_rows

Inputs = Float[Array, "rows dim"]
Targets = Float[Array, "rows outputs"]
type RowWeights = Float[Array, " rows"] | None

_STEPS_ON_A_SAMPLE = 10


class Training(Result):
    """The outcome of `train`. Errors are mean squares, as shares of the variance of `y`.

    Attributes:
        net: The fitted network.
        losses: The training error after each epoch or step.
        validation_losses: The error on held-out rows beside it; for least squares, the
            cross-validated error. NaN where no rows were held out.
        wild: Whether each row was left out as wild; `None` if the method does not look.
    """

    net: RBF
    losses: Float[Array, " steps"]
    validation_losses: Float[Array, " steps"]
    wild: Bool[Array, " rows"] | None = eqx.field(default=None, kw_only=True)

    @property
    def steps(self) -> Int[Array, ""]:
        """The epochs or steps that were taken before the fit ended or stopped."""
        return jnp.count_nonzero(~jnp.isnan(self.losses), axis=-1).astype(jnp.int32)

    def misses(self, z: Inputs, t: Targets) -> tuple[Targets, Targets]:
        """The residuals on the standardised data, and their expected sizes up to a factor."""
        return t - map_rows(self.net.output, z), jnp.ones_like(t)

    def trimmed(self, rows: int) -> Self:
        """Without the padding beyond so many rows, and what else is not needed."""
        if self.wild is None:
            return self
        wild = self.wild if is_traced(self.wild) else np.asarray(self.wild)
        return dataclasses.replace(self, wild=wild[:rows])  # type: ignore[arg-type]


class FitMethod(Module):
    """A way to fit an RBF network."""

    resists: ClassVar[bool] = False
    """Whether it leaves out wild targets."""

    @abc.abstractmethod
    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Training:
        """Fit standardised data, with any weights `w` of mean 1. `net` gives its form."""

    def chosen(self, units: int | None, kernel: Kernel, normalised: bool) -> FitMethod:
        """The method that does the work for such a network."""
        return self

    def padded_rows(self, rows: int) -> int:
        """The rows that it wants, the extra ones with a weight of 0."""
        return rows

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
    if len(z) > ROWS_PER_CENTRE * net.units:  # further steps would only follow the sample
        steps = min(steps, _STEPS_ON_A_SAMPLE)
    centres = clusters(z, net.scales, net.units, key, steps)
    widths = nearest_widths(centres * net.scales[None], neighbours)
    return net.replace(centres=centres, widths=widths)


def with_weights(net: RBF, weights: Array, bias: Array) -> RBF:
    """`net` with this output layer, in its own shapes."""
    return net.replace(
        weights=weights.reshape(net.weights.shape), bias=bias.reshape(net.bias.shape)
    )


def weighted(w: RowWeights, rows: Array) -> Array:
    """Each row of a matrix times its weight."""
    return rows if w is None else w[:, None] * rows


def mean_row(w: RowWeights, rows: Array) -> Array:
    """The weighted mean of a matrix's rows."""
    return weighted(w, rows).mean(axis=0) / (1 if w is None else w.mean() + 1e-200)


def mean_square_error(net: RBF, z: Inputs, t: Targets, w: RowWeights = None) -> Float[Array, ""]:
    """On standardised data; NaN if there are no rows."""
    return mean_row(w, (net.output(z) - t) ** 2).mean()
