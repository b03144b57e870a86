"""Objectives written in plain Python."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, as_parameter
from jaxneuro.problems.box import Box


class External(Box):
    """A box whose function is called from compiled code, one NumPy point at a time."""

    searched_in_float64 = True

    def polish_steps(self, requested: bool) -> int:
        if requested:
            raise ValueError("polish needs a gradient, and an external function has none: omit it.")
        return 0

    def drive(self, v: Array) -> Array:
        raise ValueError("An external function has no gradient: minimise it with a swarm.")


def external(fn: Callable[[np.ndarray], float], lower: ArrayLike, upper: ArrayLike) -> External:
    """Minimise any Python function of one NumPy point, such as a simulation.

    The search runs in float64 whatever the caller's x64 flag, and calls `fn` from one thread.

    Args:
        fn: A function from one NumPy point to one number.
        lower: The lower bound of each coordinate.
        upper: The upper bound of each coordinate.

    Returns:
        A `Box` for swarms. It has no gradient.

    Example:
        >>> float(jn.problems.external(np.linalg.norm, [-5, -5], 5).value([3, 4]))
        5.0
    """
    return External(_Callback(fn), as_parameter(lower), as_parameter(upper))  # type: ignore[call-arg, arg-type]


class _Callback:
    """Equal for the same function, so that a rebuilt problem is not compiled again."""

    def __init__(self, fn: Callable[[np.ndarray], float]) -> None:
        self.fn = fn

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Callback) and other.fn is self.fn

    def __hash__(self) -> int:
        return id(self.fn)

    def __call__(self, x: Float[Array, " dim"]) -> Float[Array, ""]:
        # Callbacks run where x64 may be off, so each float64 travels as two 32-bit words.
        words = lax.bitcast_convert_type(x, jnp.uint32)
        result = jax.ShapeDtypeStruct((2,), jnp.uint32)
        answer = jax.pure_callback(self._evaluate, result, words, vmap_method="expand_dims")
        return lax.bitcast_convert_type(answer, jnp.float64)

    def _evaluate(self, words: np.ndarray) -> np.ndarray:
        points = np.array(words).view(np.float64).reshape(-1, words.shape[-2])
        values = np.array([_one_number(self.fn(point)) for point in points])
        return values.view(np.uint32).reshape(*words.shape[:-2], 2)


def _one_number(value: ArrayLike) -> float:
    if value is None or np.size(value) != 1:
        raise ValueError(f"fn must return one number for a point, not {value!r}.")
    return float(np.asarray(value).item())
