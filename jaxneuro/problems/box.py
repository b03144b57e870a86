"""Functions to minimise inside a box."""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, as_real, cast, float_dtype, is_traced
from jaxneuro.core.checks import require_finite
from jaxneuro.core.control_flow import each
from jaxneuro.core.rounding import rounding_to_float32
from jaxneuro.core.tracing import advice_on_tracing
from jaxneuro.problems.box_search import descend
from jaxneuro.problems.problem import Polished, Problem, in_float64_if

_FEWEST_POINTS = 10_000  # that float32 should have along each side
_LARGE = 4096  # a value beyond which float32 resolves less than 1e-3


class Box(Problem):
    """Minimise `fn(x)` for `lower <= x <= upper`.

    A box too narrow for float32 at its distance from 0, such as a minute of Unix time, is
    searched in float64, and its results are NumPy arrays.

    Args:
        fn: A JAX function from one point to one number.
        lower: The lower bound of each coordinate. One of the bounds may be a single number.
        upper: The upper bound of each coordinate.
        direct: How a Hopfield network's outputs `v` become a point. By default `[0, 1]` is
            stretched over the box; if `direct`, `x = v`, as in the paper's camel run.

    Example:
        >>> bowl = jn.problems.Box(lambda x: jnp.sum((x - 1) ** 2), lower=[-5, -5], upper=5)
        >>> float(bowl.value([1, 3]))
        4.0
    """

    fn: Callable[[Array], ArrayLike]
    lower: Float[Array, " dim"]
    upper: Float[Array, " dim"]
    direct: bool = eqx.field(static=True)
    lost_in_float32: bool = eqx.field(static=True, repr=False)  # type: ignore[misc]

    def __init__(
        self,
        fn: Callable[[Array], ArrayLike],
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        direct: bool = False,
    ) -> None:
        lower, upper = as_real(lower), as_real(upper)
        shapes = {lower.shape, upper.shape} - {()} or {(1,)}
        shape = shapes.pop()
        if shapes or len(shape) != 1 or shape == (0,):
            raise ValueError(
                f"lower and upper have shapes {lower.shape} and {upper.shape}: "
                "give each one bound for every coordinate."
            )
        require_finite("lower", lower, "choose a wide but finite box")
        require_finite("upper", upper, "choose a wide but finite box")
        traced = is_traced((lower, upper))
        if not traced and np.any(np.asarray(lower) > np.asarray(upper)):
            raise ValueError(f"lower ({lower}) is above upper ({upper}): swap them.")
        dtype = (lower if lower.shape == shape else upper).dtype
        xp = jnp if traced else np
        self.lower, self.upper = (xp.broadcast_to(b, shape).astype(dtype) for b in (lower, upper))  # type: ignore[assignment]
        self.fn, self.direct = fn, direct
        self.lost_in_float32 = not traced and _too_fine(self.lower, self.upper)

    def for_float32(self) -> Self:
        """The bounds rounded inwards, so that no point strays outside by a rounding."""
        if (
            not isinstance(self.lower, np.ndarray)
            or not self.dtype == np.float32 != self.lower.dtype
        ):
            return self
        low, high = (np.asarray(bound, np.float32) for bound in (self.lower, self.upper))
        bounds = (
            np.where(low < self.lower, np.nextafter(low, high), low),
            np.where(high > self.upper, np.nextafter(high, low), high),
        )
        return eqx.tree_at(lambda box: (box.lower, box.upper), self, bounds)

    @property
    def neurons(self) -> tuple[int, ...]:
        return self.lower.shape

    @property
    def dtype(self) -> np.dtype:
        return float_dtype(self.lower)

    def value(self, x: ArrayLike) -> Float[Array, ""]:
        """Return `fn(x)` at one point."""
        return in_float64_if(self.searched_in_float64, self._value, as_real(x))

    def _value(self, x: Array) -> Float[Array, ""]:
        if x.shape != self.lower.shape:
            raise ValueError(f"x has shape {x.shape}, but the box has {self.lower.shape}.")
        advice = advice_on_tracing("Box needs a JAX function: for others, use problems.external.")
        with advice, jax.numpy_dtype_promotion("standard"):  # the point's dtype is our choice
            value = jnp.asarray(self.fn(x))
        if value.size != 1:
            raise ValueError(
                f"fn returned shape {value.shape} for one point: it must return one number."
            )
        return value.reshape(()).astype(x.dtype)

    def values(self, points: Float[Array, "points dim"]) -> Float[Array, " points"]:
        """Return `fn` at each row."""
        return jax.vmap(self.value)(points)

    def drowns(self, best: Array) -> bool:
        """Whether a constant part of `fn` has left float32 few digits for its rise above `best`."""
        if is_traced(best) or best.dtype != np.float32 or not _LARGE < abs(float(best)) < np.inf:
            return False
        shares = np.random.default_rng(0).random((8, *self.neurons))
        lower, upper = np.asarray(self.lower), np.asarray(self.upper)
        rise = np.median(self.values(lower + shares * (upper - lower))) - float(best)
        return bool(rise < 0.01 * abs(float(best)))

    def polish_steps(self, requested: bool) -> int:
        return 500 if requested else 0  # not by default, since it needs a gradient

    def local_search(self, x: Array, steps: int, key: PRNGKeyArray) -> Array:
        """Return the end of a descent by projected L-BFGS."""
        return descend(self, x, steps).x

    def polish(self, xs: Array, steps: int, keys: PRNGKeyArray) -> Polished:
        return each(lambda x: descend(self, x, steps), xs)

    def point(self, v: Float[Array, " dim"]) -> Float[Array, " dim"]:
        """The point in the box that the outputs `v` stand for."""
        lower, upper = cast((self.lower, self.upper), v.dtype)
        return jnp.clip(v if self.direct else lower + v * (upper - lower), lower, upper)

    def energy(self, v: Array) -> Float[Array, ""]:
        return self.value(self.point(v))

    def drive(self, v: Array) -> Array:
        """Minus the gradient of `fn`, scaled so that a step moves `x` alike in any box."""
        slope = jax.grad(self.value)(self.point(v))
        if self.direct:
            return -slope
        width = jnp.asarray(self.upper - self.lower, v.dtype)
        return -slope / jnp.where(width > 0, width, 1)

    def decode(self, v: Array) -> tuple[Array, Bool[Array, ""]]:
        return self.point(v), jnp.isfinite(v).all()


def _too_fine(lower: ArrayLike, upper: ArrayLike) -> bool:
    """Whether float32 has too few numbers along some side, or would move a fixed coordinate."""
    if not isinstance(lower, np.ndarray) or lower.dtype != np.float64:
        return False
    limits, width, size = np.finfo(np.float32), upper - lower, np.maximum(-lower, upper)
    spacing = np.maximum(size * limits.eps, limits.tiny)
    coarse = np.where(
        width > 0, spacing * _FEWEST_POINTS > width, rounding_to_float32(lower) > 1e-3
    )
    return bool(np.any(coarse | (size > limits.max / 4)))
