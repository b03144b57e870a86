"""A fitted network that knows how sure it is."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, is_traced
from jaxneuro.core.numerics import matmul, safe_sqrt
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.rbf.method import Inputs, Targets, Training
from jaxneuro.rbf.process import Process
from jaxneuro.rbf.rows import map_rows

type Root = tuple[Float[Array, "units units"], Float[Array, "units units"]]
"""A matrix as float32 holds it, and what that rounding took."""

_VISIBLE = 0.03  # of the fit's own error
_FLOAT32_ROUNDING = 2e-7


class Posterior(Training):
    """The outcome of `posterior`: a network, read as the mean of a Gaussian process.

    Attributes:
        net: The fitted network.
        residuals: Each row's error by a fit that has not seen it, in standard deviations of `y`.
            With fewer units than rows, they are those of the fit itself.
        deviations: The standard deviation that each was expected to have.
    """

    residuals: Float[Array, "rows outputs"]
    deviations: Float[Array, "rows outputs"]
    variance: Float[Array, " outputs"]  # the unit of the covariance
    noise: Float[Array, ""]
    trend: Float[Array, ""]
    explained: Root  # what the function's values at the centres would tell
    unresolved: Root | None  # what the data leave open of those values

    def predict(self, X: ArrayLike) -> Float[Array, "rows *outputs"]:
        """Return the mean for each row: the network's output."""
        return self.net.predict(X)

    def std(self, X: ArrayLike, noise: bool = False) -> Float[Array, "rows *outputs"]:
        """Return the standard deviation for each row.

        Args:
            X: One row for each sample.
            noise: Give that of a new measurement of average weight, and not of the function.

        Returns:
            Deviations in the units of `y`. 1.96 of them make an interval of 95%.
        """
        z = self.net.standardised_rows(X)
        bare = dataclasses.replace(self, residuals=None, deviations=None, wild=None)  # type: ignore[arg-type]
        return run_in_precision(run_compiled, _std, bare, z, noise, like=z)

    def doubt(self, z: Inputs) -> Float[Array, " rows"]:
        """The function's variance at standardised inputs, in the unit of the covariance."""
        process = Process(self.net.structure, self.trend, self.noise)  # type: ignore[arg-type]

        def of_block(z: Inputs) -> Array:
            covariance = process.around(self.net.responses(z), z, self.net.centres)

            def length(root: Root) -> Array:
                return jnp.sum(matmul(covariance, (root[0] + root[1]).T) ** 2, axis=1)

            prior = 2 * process.structure.height + self.trend * jnp.sum(z * z, axis=1)
            left = jnp.maximum(prior - length(self.explained), 0)
            return left + (length(self.unresolved) if self.unresolved else 0)

        return map_rows(of_block, z)

    def misses(self, z: Inputs, t: Targets) -> tuple[Targets, Targets]:
        return self.residuals, self.deviations

    def trimmed(self, rows: int) -> Self:
        own = super().trimmed(rows)
        if is_traced(own):
            return dataclasses.replace(
                own, residuals=own.residuals[:rows], deviations=own.deviations[:rows]
            )
        own = jax.tree.map(np.asarray, own)
        used = np.flatnonzero(np.diagonal(own.explained[0]))
        count = used[-1] + 1 if len(used) else 1  # rows of weight 0 come last
        net = own.net.first_units(count)
        error = np.sqrt(np.median(own.residuals[:rows] ** 2) / 10)
        size = np.sqrt(np.sum(net.weights**2)) * net.structure.height + np.abs(net.bias).max()
        net = net.replace(
            structure=net.structure.trimmed(),
            trend=net.trend if own.trend else None,
            remainder=net.remainder if _FLOAT32_ROUNDING * size > _VISIBLE * error else None,
        )
        explained, unresolved = jax.tree.map(
            lambda x: x[:count, :count], (own.explained, own.unresolved)
        )
        parts = {"residuals": own.residuals[:rows], "deviations": own.deviations[:rows]}
        own = dataclasses.replace(own, net=net, explained=explained, unresolved=unresolved, **parts)
        return jax.device_put(own)


def _std(posterior: Posterior, z: Inputs, noise: bool) -> Array:
    doubt = posterior.doubt(z) + (posterior.noise if noise else 0)
    std = safe_sqrt(doubt[:, None] * posterior.variance[None]) * posterior.net.outputs.spread[None]
    return std.reshape(len(z), *posterior.net.bias.shape)
