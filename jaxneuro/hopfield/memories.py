"""Associative memories of patterns of ±1: Hebbian, projection and dense."""

import abc
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxneuro.core.arrays import (
    ArrayLike,
    Scalar,
    as_real,
    cast,
    is_traced,
    on_device,
    optional_parameter,
    parameter,
)
from jaxneuro.core.checks import (
    require_count,
    require_finite,
    require_memory,
    require_positive,
    require_scalars,
)
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import matmul
from jaxneuro.core.system import System
from jaxneuro.execution import run_compiled

Rows = Float[Array, "inputs n"]


class AssociativeMemory(System):
    """A step moves a pattern, or each of a batch, towards a stored one."""

    shape: tuple[int, ...] = eqx.field(static=True)

    @abc.abstractmethod
    def update(self, rows: Rows) -> Rows:
        """One step of flattened patterns."""

    def step(self, x: ArrayLike) -> Array:
        rows, shape = self._rows(x)
        return cast(self, rows.dtype).update(rows).reshape(shape)

    def recall(self, x: ArrayLike, steps: int = 50) -> Array:
        """Step a pattern, or each of a batch, until nothing changes.

        Args:
            x: The cue; a 0 in it is a value that is not known.
            steps: The most steps to take. To train the memory as a layer, take one or a few.

        Returns:
            The outputs, in the shape of `x`.
        """
        rows, shape = self._rows(x)
        return run_compiled(_recalled, self, rows, require_count("steps", steps, 1)).reshape(shape)

    def _rows(self, x: ArrayLike) -> tuple[Rows, tuple[int, ...]]:
        x = as_real(x)
        if x.shape[-len(self.shape) :] != self.shape:
            raise ValueError(
                f"x has shape {x.shape}, but must end in the patterns' shape, {self.shape}."
            )
        require_finite("x", x, "write 0 for a value that is not known")
        return jnp.asarray(x).reshape(-1, math.prod(self.shape)), x.shape


class Binary(AssociativeMemory):
    """`x' = sign(W x)`, or `tanh(beta W x)`: the outcome of `hebbian` and of `projection`.

    The even neurons are updated and then the odd ones, which breaks most cycles of two steps.

    Attributes:
        weights: `W`.
        beta: The gain; `None` for the sign, whose gradient is taken to be that of a gain of 1.
    """

    weights: Float[Array, "n n"]
    beta: Scalar | None = optional_parameter()

    def __check_init__(self) -> None:
        require_scalars(beta=self.beta)
        require_positive("beta", self.beta)

    def update(self, rows: Rows) -> Rows:
        for first in 0, 1:
            fields = matmul(rows, self.weights[first::2].T)
            outputs = jnp.tanh(fields if self.beta is None else self.beta * fields)
            if self.beta is None:
                signs = jnp.where(fields == 0, jnp.clip(rows[:, first::2], -1, 1), jnp.sign(fields))
                outputs = jax.lax.stop_gradient(signs) + (outputs - jax.lax.stop_gradient(outputs))
            rows = rows.at[:, first::2].set(outputs)
        return rows

    def energy(self, x: ArrayLike) -> Float[Array, "*inputs"]:
        """Return `-½ xᵀWx`."""
        rows, shape = self._rows(x)
        energies = -jnp.sum(rows * matmul(rows, cast(self.weights, rows.dtype)), axis=1) / 2
        return energies.reshape(shape[: len(shape) - len(self.shape)])


class Dense(AssociativeMemory):
    """`x' = Pᵀ softmax(beta P x)`, with a pattern in each row of `P`: the outcome of `dense`."""

    patterns: Float[Array, "patterns n"]
    beta: Scalar = parameter(1.0)

    def __check_init__(self) -> None:
        require_scalars(beta=self.beta)
        require_positive("beta", self.beta)

    def update(self, rows: Rows) -> Rows:
        return matmul(jax.nn.softmax(self.beta * matmul(rows, self.patterns.T)), self.patterns)

    def recall(self, x: ArrayLike, steps: int = 1) -> Array:
        """Return the output for a pattern, or each of a batch. One step is usually enough."""
        return super().recall(x, steps)


def hebbian(patterns: ArrayLike, beta: Scalar | None = None) -> Binary:
    """Hopfield's (1982) memory: `W = Σ p pᵀ / n`, with a diagonal of 0.

    It holds about `0.138 n` random patterns (Amit, Gutfreund and Sompolinsky, 1985).

    Args:
        patterns: One to a row, or a stack of pictures, with values of -1 and 1.
        beta: The gain of a smooth neuron; by default, a neuron is a sign.

    Returns:
        The `Binary` memory.

    Example:
        >>> jn.hopfield.hebbian([[1, -1, 1, -1]]).recall([1, -1, 0, 0]).tolist()
        [1.0, -1.0, 1.0, -1.0]
    """
    rows, shape = _signs(patterns)
    return Binary(shape, _hollow(matmul(rows.T, rows) / rows.shape[1]), beta)


def projection(patterns: ArrayLike, beta: Scalar | None = None) -> Binary:
    """The memory whose `W` projects onto the patterns, with a diagonal of 0.

    It holds up to nearly `n` patterns, alike or not (Personnaz, Guyon and Dreyfus, 1985; Kanter and
    Sompolinsky, 1987). The arguments are those of `hebbian`.

    Returns:
        The `Binary` memory.

    Example:
        >>> alike = [[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, -1, -1]]
        >>> jn.hopfield.projection(alike).recall(alike).tolist() == alike
        True
    """
    rows, shape = _signs(patterns)
    return Binary(shape, _hollow(matmul(jnp.linalg.pinv(rows), rows)), beta)


def dense(patterns: ArrayLike, beta: Scalar = 1.0) -> Dense:
    """The modern Hopfield memory, of exponential capacity (Ramsauer and others, 2021).

    Args:
        patterns: One to a row, or a stack of pictures: any real numbers, of about equal length.
        beta: How sharply the best match is preferred.

    Returns:
        The `Dense` memory.

    Example:
        >>> jn.hopfield.dense([[1, -1], [-1, 1]], beta=20).recall([0.5, 0]).tolist()
        [1.0, -1.0]
    """
    rows, shape = _stack(patterns)
    return Dense(shape, rows, beta)


def _stack(patterns: ArrayLike) -> tuple[Rows, tuple[int, ...]]:
    patterns = as_real(patterns)
    if patterns.ndim == 0 or patterns.size == 0:
        raise ValueError(
            f"patterns must hold one or more patterns, not have shape {patterns.shape}."
        )
    require_finite("patterns", patterns)
    shape = patterns.shape[1:] or patterns.shape
    return on_device(patterns.reshape(-1, math.prod(shape)).copy()), shape


def _signs(patterns: ArrayLike) -> tuple[Rows, tuple[int, ...]]:
    rows, shape = _stack(patterns)
    if not is_traced(rows) and np.any(np.abs(np.asarray(rows)) != 1):
        raise ValueError(
            "patterns must hold only -1 and 1: for bits b pass 2 * b - 1, or use dense."
        )
    require_memory(f"The weights of {rows.shape[1]:,} neurons", 8 * rows.shape[1] ** 2, "use dense")
    return rows, shape


def _hollow(weights: Array) -> Array:
    return jnp.fill_diagonal(weights, 0, inplace=False)


class _Settling(System):
    memory: AssociativeMemory
    costly_step = True

    def step(self, state: tuple[Rows, Array]) -> tuple[Rows, Array]:
        rows = self.memory.update(state[0])
        return rows, jnp.all(rows == state[0])

    def done(self, state: tuple[Rows, Array]) -> Bool[Array, ""]:
        return state[1]


def _recalled(memory: AssociativeMemory, rows: Rows, steps: int) -> Rows:
    return run_steps(_Settling(cast(memory, rows.dtype)), (rows, jnp.asarray(False)), steps).state[
        0
    ]
