"""The classic flows, each at its usual chaotic parameters, and the continuous Hopfield network."""

import math
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter, parameter
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.core.numerics import cos_turns, matmul
from jaxneuro.flows.flow import VectorField


class _Classic(VectorField):
    dimension = 3

    def __check_init__(self) -> None:
        require_scalars(**self.parameters)


class Lorenz(_Classic):
    """`x' = sigma (y - x)`, `y' = x (rho - z) - y`, `z' = x y - beta z`.

    From Lorenz (1963).

    Example:
        >>> jn.flows.Lorenz()([1, 0, 0]).tolist()
        [-10.0, 28.0, 0.0]
    """

    sigma: Scalar = parameter(10.0)
    rho: Scalar = parameter(28.0)
    beta: Scalar = parameter(8 / 3)

    def field(self, state: Array) -> ArrayLike:  # type: ignore[override]
        x, y, z = state
        return self.sigma * (y - x), x * (self.rho - z) - y, x * y - self.beta * z


class Rossler(_Classic):
    """`x' = -y - z`, `y' = x + a y`, `z' = b + z (x - c)`.

    From Rössler (1976).

    Example:
        >>> jn.flows.Rossler(b=0.25)([1, 0, 0]).tolist()
        [-0.0, 1.0, 0.25]
    """

    a: Scalar = parameter(0.2)
    b: Scalar = parameter(0.2)
    c: Scalar = parameter(5.7)

    def field(self, state: Array) -> ArrayLike:  # type: ignore[override]
        x, y, z = state
        return -y - z, x + self.a * y, self.b + z * (x - self.c)


class Duffing(_Classic):
    """`x'' + delta x' + alpha x + beta x³ = gamma cos(omega t)`, with the state `(x, x')`.

    After Duffing (1918). The defaults are a double well.

    Example:
        >>> jn.flows.Duffing()([1, 0]).round(3).tolist()
        [0.0, 0.5]
    """

    dimension = 2
    delta: Scalar = parameter(0.3)
    alpha: Scalar = parameter(-1.0)
    beta: Scalar = parameter(1.0)
    gamma: Scalar = parameter(0.5)
    omega: Scalar = parameter(1.2)

    @property
    def period(self) -> Scalar:
        """That of the forcing."""
        return math.tau / self.omega

    def field(self, state: Array, t: Array) -> ArrayLike:  # type: ignore[override]
        x, v = state
        forcing = self.gamma * cos_turns(t * (self.omega * (1 / math.tau)))
        return v, forcing - self.delta * v - x * (self.alpha + self.beta * x * x)


class Hopfield(VectorField):
    """`du/dt = -u / tau + W activation(u) + b`: the continuous network, with its leak.

    From Hopfield (1984). With symmetric weights it comes to rest; with others it can be chaotic.

    Args:
        weights: `W`, whose row `i` holds the weights into neuron `i`.
        bias: `b`.
        tau: The time constant of the leak, for all neurons or for each.
        activation: Any elementwise function, such as `hopfield.Fourier()`; by default tanh.

    Example:
        >>> jn.flows.Hopfield([[0, 1], [1, 0]], bias=[1, 2])([0, 0]).tolist()
        [1.0, 2.0]
    """

    weights: Float[Array, "n n"] = parameter()
    bias: Float[Array, " n"] | Scalar = parameter(0.0)
    tau: Float[Array, " n"] | Scalar = parameter(1.0)
    activation: Callable[[Array], Array] | None = eqx.field(default=None)

    def __check_init__(self) -> None:
        shape = self.weights.shape
        if len(shape) != 2 or shape[0] != shape[1]:
            raise ValueError(f"weights must be a square matrix, not of shape {shape}.")
        if {jnp.shape(self.bias), jnp.shape(self.tau)} - {(), shape[:1]}:
            raise ValueError(f"bias and tau must each hold one number, or {shape[0]}.")
        require_positive("tau", self.tau)

    @property
    def dimension(self) -> int:  # type: ignore[override]
        return len(self.weights)

    def output(self, u: ArrayLike) -> Array:
        """Return the neurons' outputs."""
        return (self.activation or jnp.tanh)(jnp.asarray(as_parameter(u)))

    def field(self, u: Array) -> ArrayLike:  # type: ignore[override]
        return matmul(self.weights, self.output(u)) + self.bias - u / self.tau
