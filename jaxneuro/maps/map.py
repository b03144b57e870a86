"""Maps: systems whose state is one array, with named parameters."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PyTree

from jaxneuro.core.arrays import ArrayLike, as_parameter, as_real, cast
from jaxneuro.core.checks import require_choice, require_finite
from jaxneuro.core.system import System, SystemLike
from jaxneuro.core.tracing import IN_JAX, advice_on_tracing

ESCAPE_RADIUS = 1e30


class DiscreteMap(System):
    """`x' = F(x)`. A subclass declares its parameters and writes `apply`."""

    dimension: ClassVar[int | None] = None
    """The number of coordinates, if it is fixed."""

    @abc.abstractmethod
    def apply(self, x: Array) -> ArrayLike:
        """The next state, as an array or as a sequence of its coordinates."""

    def step(self, x: ArrayLike) -> Array:
        """Return the next state, in the shape and dtype of `x`."""
        x = jnp.asarray(as_real(x))
        advice = advice_on_tracing("A map must be written in JAX: " + IN_JAX)
        with advice, jax.numpy_dtype_promotion("standard"):  # the state's dtype is our choice
            following = as_real(jnp.asarray(cast(self, x.dtype).apply(x))).astype(x.dtype)
        if following.size != x.size:
            raise ValueError(
                f"The map turned a state of shape {x.shape} into one of shape {following.shape}: "
                "give x0 one number for each coordinate."
            )
        return following.reshape(x.shape)

    def jacobian(self, x: ArrayLike) -> Float[Array, "dim dim"]:
        """Return the derivative of `step` at `x`, by autodiff."""
        x = jnp.asarray(as_real(x))
        return jax.jacfwd(self.step)(x).reshape(x.size, x.size)

    def difference(self, x: Array, y: Array) -> Array:
        """`x - y`; a map on a torus takes the short way round."""
        return x - y

    def prepare(self, state: ArrayLike) -> Array:
        x = as_real(state)
        if x.size == 0 or self.dimension not in (None, x.size) or (self.dimension and x.ndim > 1):
            raise ValueError(
                f"x0 has shape {x.shape}, but {type(self).__name__} needs one point of "
                f"{self.dimension or 'one or more'} coordinates: use jax.vmap for many starts."
            )
        require_finite("x0", x)
        return x

    def diverged(self, state: PyTree) -> Bool[Array, ""]:
        return escaped(state)

    @property
    def parameters(self) -> dict[str, PyTree]:
        """The parameters by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def get(self, name: str) -> PyTree:
        """Return the value of one parameter."""
        require_choice("parameter", name, self.parameters)
        return self.parameters[name]

    def replace(self, **changes: PyTree) -> Self:
        """Return the same map with these parameters changed."""
        values = [as_parameter(value) for value in changes.values()]
        return eqx.tree_at(lambda old: [old.get(name) for name in changes], self, values)


class Map(DiscreteMap):
    """Your own map, `x' = fn(x, **parameters)`, in any dimension.

    Args:
        fn: A JAX function of the state and the parameters.
        parameters: Their values, by name.

    Example:
        >>> ricker = Map(lambda x, r: x * jnp.exp(r * (1 - x)), r=2.0)
        >>> float(ricker.jacobian(1.0)[0, 0])
        -1.0
    """

    fn: Callable[..., PyTree]
    values: dict[str, PyTree]

    def __init__(self, fn: Callable[..., PyTree], /, **parameters: PyTree) -> None:
        self.fn = fn
        self.values = {
            name: value if callable(value) else as_parameter(value)
            for name, value in parameters.items()
        }

    def apply(self, x: Array) -> ArrayLike:
        return self.fn(x, **self.values)

    @property
    def parameters(self) -> dict[str, PyTree]:
        return self.values

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["values"][name]
        except KeyError:
            raise AttributeError(f"This map has no parameter {name!r}.") from None


MapLike: TypeAlias = DiscreteMap | SystemLike
"""A map, any system whose state is one array, or a function of the state."""


def as_map(system: MapLike) -> DiscreteMap:
    """Accept a map, any system whose state is one array, or a function of the state."""
    if isinstance(system, DiscreteMap):
        return system
    if isinstance(system, type) or not callable(step := getattr(system, "step", system)):
        raise ValueError(f"map must be a map such as Henon(), or a function, not {system!r}.")
    return Map(step)


def escaped(state: PyTree) -> Bool[Array, ""]:
    """Whether any coordinate is NaN or beyond the escape radius."""
    inside = jnp.asarray(True)
    for part in jax.tree.leaves(state):
        inside &= jnp.all(jnp.abs(part) < ESCAPE_RADIUS)
    return ~inside
