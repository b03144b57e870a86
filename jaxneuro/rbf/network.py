"""The radial basis function network."""

import copy
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, as_real, cast, float_dtype, on_device, trailing
from jaxneuro.core.checks import require_choice, require_count, require_finite, require_positive
from jaxneuro.core.module import Module
from jaxneuro.core.numerics import in_two_parts, matmul
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.rbf.columns import by_name
from jaxneuro.rbf.kernels import KERNELS, Kernel, squared_distances
from jaxneuro.rbf.rows import map_rows
from jaxneuro.rbf.scaling import Standardiser, centring
from jaxneuro.rbf.structure import Structure


class RBF(Module):
    """`y = bias + Σ_j weights[j] kernel(|scales · (x - centres[j])|² / widths[j]²)`.

    `x` and `y` are standardised on the way in and out, and the parameters are in those units.
    A network from `fit` has its data's means and spreads; one built here has none. If it was
    fitted on a data frame, it finds the same `columns` by name in any other.

    A fit may add a linear `trend`, and a `structure` that makes each response a sum of parts. If
    its weights cancel beyond float32's digits, it keeps their `remainder` and works in float64.

    From Broomhead and Lowe (1988).

    Args:
        centres: One row for each unit.
        widths: One for each unit, or one for all.
        weights: `[units]` for a scalar output, or `[units, outputs]`.
        bias: Added to the output.
        scales: How much each feature counts in a distance; 0 ignores it.
        kernel: `"gaussian"` (`exp(-q / 2)`), `"matern"` (of order 5/2), `"inverse_quadratic"`,
            `"inverse_multiquadric"`, `"multiquadric"`, `"thin_plate"`, `"cubic"`, or a function
            of `q`.
        normalised: Divide the units' responses by their sum.

    Example:
        >>> float(RBF(centres=[[0.0]], widths=1.0, weights=[2.0], bias=1.0)(0.0))
        3.0
    """

    centres: Float[Array, "units dim"]
    widths: Float[Array, " units"]
    scales: Float[Array, " dim"]
    weights: Float[Array, "units *outputs"]
    bias: Float[Array, "*outputs"]
    trend: Float[Array, "dim *outputs"] | None
    structure: Structure | None
    remainder: tuple[Array, Array, Array] | None = eqx.field(repr=False)  # weights, bias, trend
    inputs: Standardiser
    outputs: Standardiser
    kernel: Kernel = eqx.field(static=True)
    normalised: bool = eqx.field(static=True)
    columns: tuple[str, ...] | None = eqx.field(static=True, repr=False)
    embedding: tuple[int, int] | None = eqx.field(static=True, repr=False)  # delay and horizon

    def __init__(
        self,
        centres: ArrayLike,
        widths: ArrayLike,
        weights: ArrayLike,
        bias: ArrayLike = 0.0,
        *,
        scales: ArrayLike = 1.0,
        kernel: Kernel = "gaussian",
        normalised: bool = False,
    ) -> None:
        centres, weights = as_real(centres), as_real(weights)
        if centres.ndim != 2 or weights.ndim not in (1, 2) or len(weights) != len(centres):
            raise ValueError(
                f"centres must be [units, dim] and weights [units] or [units, outputs], "
                f"not {centres.shape} and {weights.shape}."
            )
        require_positive("widths", widths)
        require_kernel(kernel, normalised)
        dtype = float_dtype(centres)
        shift = centring(centres, dtype)
        centres = shift.apply(centres, dtype) if shift else centres
        self.centres, self.weights = cast((centres, weights), dtype)
        self.widths, self.scales, self.bias = (
            jnp.broadcast_to(jnp.asarray(as_real(value), dtype), shape)
            for value, shape in [
                (widths, centres.shape[:1]),
                (scales, centres.shape[1:]),
                (bias, weights.shape[1:]),
            ]
        )
        self.inputs = on_device(shift) or Standardiser.identity(centres.shape[1], dtype)
        self.outputs = Standardiser.identity(self.bias.size, dtype)
        self.kernel, self.normalised = kernel, normalised
        self.columns = self.embedding = self.trend = self.structure = self.remainder = None

    @classmethod
    def random(
        cls, inputs: int, outputs: int | None, units: int, *, key: PRNGKeyArray, **form: Any
    ) -> Self:
        """An untrained layer for inputs of about unit size.

        Args:
            inputs: The number of features.
            outputs: The number of outputs; `None` gives a scalar.
            units: The number of hidden units.
            key: The source of the centres and weights.
            form: `scales`, `kernel` and `normalised`.

        Returns:
            The network.

        Example:
            >>> jn.rbf.RBF.random(3, 2, 16, key=key)(np.zeros(3)).shape
            (2,)
        """
        inputs, units = require_count("inputs", inputs, 1), require_count("units", units, 1)
        shape = (units,) if outputs is None else (units, require_count("outputs", outputs, 1))
        centre_key, weight_key = jax.random.split(key)
        weights = jax.random.normal(weight_key, shape) / units**0.5
        return cls(jax.random.normal(centre_key, (units, inputs)), inputs**0.5, weights, **form)

    @property
    def units(self) -> int:
        """The number of hidden units."""
        return self.centres.shape[-2]

    @property
    def dimension(self) -> int:
        """The number of input features."""
        return self.centres.shape[-1]

    @property
    def raw_centres(self) -> Float[Array, "units dim"]:
        """The centres in the units of the data."""
        return self.inputs.undo(self.centres)

    @property
    def choice(self) -> str:
        """What the network is made of, in words."""
        names = list(self.columns or (f"feature {i}" for i in range(self.dimension)))
        phrases = [f"{self.units} {getattr(self.kernel, '__name__', self.kernel)} units"]
        phrases += self.structure.described(names) if self.structure else []
        has_trend = self.trend is not None and np.any(self.trend)
        return "; ".join(phrases + ["a linear trend"] * bool(has_trend))

    def __call__(self, x: ArrayLike) -> Float[Array, "*outputs"]:
        """Return the output at one point, or at each along the last axis."""
        return self._in_units(self.output(self.standardised(x)))

    def predict(self, X: ArrayLike) -> Float[Array, "rows *outputs"]:
        """Return the output for each row, in memory that does not grow with rows × units."""
        z = self.standardised_rows(X)
        if self.outputs.remainder is None:
            return run_compiled(_predict, self, z)
        bare = self.replace(outputs=Standardiser.identity(self.bias.size, self.bias.dtype))
        return self._in_units(run_compiled(_predict, bare, z).reshape(len(z), -1))

    def standardised_rows(self, X: ArrayLike) -> Float[Array, "rows dim"]:
        """Samples, checked and in the units of the centres."""
        X = as_real(by_name(X, self.columns))
        X = X[:, None] if X.ndim == 1 and self.dimension == 1 else X
        if X.ndim != 2:
            raise ValueError(
                f"X must have one row a sample, not shape {X.shape}: use net(x) for one."
            )
        require_finite("X", X)
        return self.standardised(X)

    def features(self, x: ArrayLike) -> Float[Array, "*rows units"]:
        """Return the hidden units' responses."""
        return self.responses(self.standardised(x))

    def standardised(self, x: ArrayLike) -> Float[Array, "*rows dim"]:
        """Inputs in the units of the centres."""
        x = as_real(by_name(x, self.columns))
        x = x[None] if x.ndim == 0 else x
        if x.shape[-1] != self.dimension:
            raise ValueError(
                f"The network takes {self.dimension} features along the last axis, "
                f"but the input has shape {x.shape}."
            )
        return self.inputs.apply(x, float_dtype(x))

    def responses(self, z: Float[Array, "*rows dim"]) -> Float[Array, "*rows units"]:
        """`features` of inputs that are already standardised."""
        centres, widths, scales = cast((self.centres, self.widths, self.scales), z.dtype)
        points, centres = z * trailing(scales, z), centres * scales[None]
        if self.structure is not None:
            rows = points.reshape(-1, self.dimension)
            phi = cast(self.structure, z.dtype)(str(self.kernel), rows, centres)
            return phi.reshape(*z.shape[:-1], self.units)
        q = squared_distances(points, centres)
        q *= trailing(1 / (widths * widths + 1e-18), q)
        if self.normalised and self.kernel == "gaussian":
            q -= jax.lax.stop_gradient(q.min(axis=-1, keepdims=True))  # or far away all are 0
        phi = (KERNELS[self.kernel] if isinstance(self.kernel, str) else self.kernel)(q)
        return phi / (phi.sum(axis=-1, keepdims=True) + 1e-18) if self.normalised else phi

    def output(self, z: Float[Array, "*rows dim"]) -> Float[Array, "*rows outputs"]:
        """From standardised inputs to standardised outputs, always with an axis of their own."""
        if self.remainder is not None:
            return run_in_precision(run_compiled, _with_all_digits, self, z, like=z)
        sums = self.combine(self.responses(z))
        if self.trend is None:
            return sums
        return sums + matmul(z, cast(self.trend, z.dtype).reshape(self.dimension, -1))

    def combine(self, responses: Float[Array, "*rows units"]) -> Float[Array, "*rows outputs"]:
        """The standardised outputs from the units' responses, without any trend."""
        weights, bias = cast((self.weights, self.bias), responses.dtype)
        sums = matmul(responses, weights.reshape(self.units, -1))
        return sums + trailing(bias.ravel(), sums)

    def with_exact_layer(self, weights: Array, bias: Array, trend: Array) -> Self:
        """The network with this float64 output layer, whose digits then survive float32."""
        rounded, remainder = zip(*map(in_two_parts, (weights, bias, trend)), strict=True)
        return self.replace(
            weights=rounded[0], bias=rounded[1], trend=rounded[2], remainder=remainder
        )

    def first_units(self, count: int) -> Self:
        """The network of its first so many units."""
        parts = {name: getattr(self, name)[:count] for name in ("centres", "widths", "weights")}
        rest = self.remainder and (self.remainder[0][:count], *self.remainder[1:])
        return self.replace(remainder=rest, **parts)

    def replace(self, **changes: PyTree) -> Self:
        """Return the same network with these fields changed."""
        net = copy.copy(self)  # `eqx.tree_at` would not reach the static fields
        for name, value in changes.items():
            getattr(self, name)
            object.__setattr__(net, name, value)
        return net

    def _in_units(self, t: Float[Array, "*rows outputs"]) -> Float[Array, "..."]:
        return self.outputs.undo(t).reshape(t.shape[:-1] + self.bias.shape)


def require_kernel(kernel: Kernel, normalised: bool) -> None:
    """Refuse a kernel that does not exist, or whose responses can sum to 0."""
    if not callable(kernel):
        require_choice("kernel", kernel, KERNELS)
    if normalised and kernel == "thin_plate":
        raise ValueError("thin_plate changes sign, so it cannot be normalised: use another kernel.")


def _predict(net: RBF, z: Array) -> Array:
    return map_rows(lambda block: net._in_units(net.output(block)), z)


def _with_all_digits(net: RBF, z: Array) -> Array:
    assert net.remainder is not None
    weights, bias, slopes = net.remainder
    trend = None if net.trend is None else net.trend + slopes
    whole = {"weights": net.weights + weights, "bias": net.bias + bias, "trend": trend}
    return net.replace(remainder=None, **whole).output(z)
