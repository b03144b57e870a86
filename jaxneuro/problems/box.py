"""Functions to minimise inside a box."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, Scalar, as_real, cast, float_dtype, is_real, is_traced
from jaxneuro.core.control_flow import each
from jaxneuro.core.module import Module
from jaxneuro.core.rounding import rounding_to_float32
from jaxneuro.core.system import needs_of
from jaxneuro.core.tracing import advice_on_tracing
from jaxneuro.problems.box_search import descend
from jaxneuro.problems.constraints import as_limits, as_rows
from jaxneuro.problems.problem import Polished, Problem, in_float64_if

_FEWEST_POINTS = 10_000  # that float32 should have along each side
_LARGE = 4096  # a value beyond which float32 resolves less than 1e-3


class Limit(NamedTuple):
    """`lower ≤ measure · x ≤ upper`, or `measure(x)` for a function."""

    measure: Any
    lower: Array
    upper: Array


class Home(Module):
    """What a swarm is told beside the box. Each array has an entry for each coordinate."""

    start: Array | None
    scale: Array
    is_open: Array  # whether a bound only stands in for a missing one
    least: Array  # the spread below which whole numbers would stop changing
    is_noisy: bool = eqx.field(static=True)
    is_smooth: bool = eqx.field(static=True)  # as far as is known


class Box(Problem):
    """Minimise `fn(x)` for `lower <= x <= upper`.

    A box too narrow for float32 at its distance from 0, such as a minute of Unix time, is
    searched in float64, and its results are NumPy arrays.

    Args:
        fn: A JAX function from one point to one number. If it is random, it takes a `key` too.
        lower: The lower bound of each coordinate, or one for all. With a bound missing or
            infinite, `minimize` needs an `x0`.
        upper: Likewise.
        integer: Whether each coordinate, or all, must be a whole number.
        direct: How a Hopfield network's outputs `v` become a point. By default `[0, 1]` is
            stretched over the box; if `direct`, `x = v`, as in the paper's camel run.

    Example:
        >>> bowl = jn.problems.Box(lambda x: jnp.sum((x - 1) ** 2), lower=[-5, -5], upper=5)
        >>> float(bowl.value([1, 3]))
        4.0
    """

    fn: Callable[..., ArrayLike]
    lower: Float[Array, " dim"]
    upper: Float[Array, " dim"]
    integer: Bool[Array, " dim"] | None = eqx.field(repr=False)
    limits: tuple["Limit", ...] = eqx.field(repr=False)
    home: "Home | None" = eqx.field(repr=False)
    takes_key: bool = eqx.field(static=True, repr=False)
    direct: bool = eqx.field(static=True)
    lost_in_float32: bool = eqx.field(static=True, repr=False)  # type: ignore[misc]

    def __init__(
        self,
        fn: Callable[..., ArrayLike],
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        *,
        integer: ArrayLike | None = None,
        direct: bool = False,
    ) -> None:
        lower = as_real(-np.inf if lower is None else lower)
        upper = as_real(np.inf if upper is None else upper)
        shapes = {lower.shape, upper.shape} - {()} or {(1,)}
        shape = shapes.pop()
        if shapes or len(shape) != 1 or shape == (0,):
            raise ValueError(
                f"lower and upper have shapes {lower.shape} and {upper.shape}: "
                "give each one bound for every coordinate."
            )
        traced = is_traced((lower, upper))
        if not traced and not np.all(np.asarray(lower) <= np.asarray(upper)):
            raise ValueError(f"lower ({lower}) is above upper ({upper}), or one is NaN: swap them.")
        dtype = (lower if lower.shape == shape else upper).dtype
        xp = jnp if traced else np
        self.lower, self.upper = (xp.broadcast_to(b, shape).astype(dtype) for b in (lower, upper))  # type: ignore[assignment]
        self.fn, self.direct = fn, direct
        self.integer = None if integer is None else np.asarray(integer)  # type: ignore[assignment]
        if self.integer is not None and self.integer.dtype != bool:
            raise ValueError(
                "integer must be True or False for each coordinate, not a list of them."
            )
        self.limits, self.home, self.takes_key = (), None, _takes_key(fn)
        self.lost_in_float32 = not traced and self.is_bounded and too_fine(self.lower, self.upper)

    def subject_to(
        self,
        A: ArrayLike | Callable[..., ArrayLike],
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
    ) -> Self:
        """The same problem, with `lower ≤ A x ≤ upper`. No penalty has to be chosen.

        Args:
            A: A matrix, or a differentiable JAX function from a point to some numbers.
            lower: For each of those, or one for all; `None` for no bound.
            upper: Likewise.

        Returns:
            The `Box`. Its answer is feasible, or not `ok`.

        Example:
            >>> disc = jn.problems.Box(jnp.sum, [-2, -2], 2).subject_to(lambda x: x @ x, upper=2)
            >>> round(float(jn.minimize(disc, key=key).value), 3)
            -2.0
        """
        if not callable(A):
            A = as_rows(A, lower, upper, np.shape(A)[-1] if np.ndim(A) else 1).matrix  # type: ignore[arg-type]
        count = max(np.size(x) for x in (lower, upper))  # type: ignore[arg-type]
        return self.changed(limits=(*self.limits, Limit(A, *as_limits(lower, upper, count))))

    @property
    def is_bounded(self) -> bool:
        """Whether every bound is finite, as far as can be seen."""
        return all(
            is_traced(x) or np.isfinite(np.asarray(x)).all() for x in (self.lower, self.upper)
        )

    def require_plain(self) -> None:
        if not self.is_bounded:
            raise ValueError("This Box lacks a finite bound: give minimize an x0 to start from.")
        if self.integer is not None or self.limits:
            raise ValueError("Only minimize takes a Box with constraints or whole numbers.")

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

    def value(self, x: PyTree, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """Return `fn(x)` at one point."""
        if self.takes_key and key is None:
            raise ValueError("This function is random: pass a key, and minimise it with a swarm.")
        x = x if is_a_tree(x) else as_real(x)
        return in_float64_if(self.searched_in_float64, self._value, x, key)

    def _value(self, x: PyTree, key: PRNGKeyArray | None) -> Float[Array, ""]:
        if self.lower.size > 1 and not is_a_tree(x) and x.size != self.lower.size:
            raise ValueError(f"x has shape {x.shape}, but the box has {self.lower.shape}.")
        advice = advice_on_tracing("Box needs a JAX function: for others, use problems.external.")
        with advice, jax.numpy_dtype_promotion("standard"):  # the point's dtype is our choice
            value = jnp.asarray(self.fn(x, key=key) if self.takes_key else self.fn(x))
        if value.size != 1:
            raise ValueError(
                f"fn returned shape {value.shape} for one point: it must return one number."
            )
        return value.reshape(()).astype(next(filter(is_real, jax.tree.leaves(x))).dtype)

    def values(self, points: Float[Array, "points dim"]) -> Float[Array, " points"]:
        """Return `fn` at each row."""
        return jax.vmap(self.value)(points)

    def drowns(self, best: Array) -> bool:
        """Whether a constant part of `fn` has left float32 few digits for its rise above `best`."""
        if (
            self.home
            or is_traced(best)
            or best.dtype != np.float32
            or not _LARGE < abs(float(best)) < np.inf
        ):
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

    def polish(
        self, xs: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None = None
    ) -> Polished:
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


def is_a_tree(x: PyTree) -> bool:
    """Whether this point is more than an array, or a list of numbers."""
    if type(x) in (list, tuple):
        return any(np.ndim(leaf) for leaf in jax.tree.leaves(x)) or any(map(is_a_tree, x))
    return isinstance(x, dict | tuple | eqx.Module)


def _takes_key(fn: Callable) -> bool:
    with contextlib.suppress(ValueError, TypeError):  # a built-in may have no signature
        return needs_of(fn).get("key", False)
    return False


def too_fine(lower: ArrayLike, upper: ArrayLike) -> bool:
    """Whether float32 has too few numbers along some side, or would move a fixed coordinate."""
    if not isinstance(lower, np.ndarray) or lower.dtype != np.float64:
        return False
    limits, width, size = np.finfo(np.float32), upper - lower, np.maximum(-lower, upper)
    spacing = np.maximum(size * limits.eps, limits.tiny)
    coarse = np.where(
        width > 0, spacing * _FEWEST_POINTS > width, rounding_to_float32(lower) > 1e-3
    )
    return bool(np.any(coarse | (size > limits.max / 4)))
