"""Flows: differential equations with named parameters."""

import abc
from collections.abc import Callable
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import ArrayLike, Scalar, as_real, cast
from jaxneuro.core.checks import parameters_of
from jaxneuro.core.parameters import Parameterised
from jaxneuro.maps.map import OwnFunction, as_point, like_the_state


class VectorField(Parameterised):
    """`dx/dt = f(x)`. A subclass declares its parameters and writes `field(x)` or `field(x, t)`."""

    dimension: ClassVar[int | None] = None
    """The number of coordinates, if it is fixed."""

    @abc.abstractmethod
    def field(self, x: Array, /, *args: Array) -> ArrayLike:
        """dx/dt, as an array or as a sequence of its coordinates."""

    @property
    def is_forced(self) -> bool:
        """Whether the field depends on the time."""
        return len(parameters_of(self.field)) > 1

    def __call__(self, x: ArrayLike, t: Scalar = 0.0) -> Array:
        """Return dx/dt, in the shape and dtype of `x`."""
        x = jnp.asarray(as_real(x))
        time = [jnp.asarray(t, x.dtype)] * self.is_forced
        return like_the_state("flow", lambda: cast(self, x.dtype).field(x, *time), x)

    def prepare(self, state: ArrayLike) -> Array:
        """Check a starting point, and return it as an array."""
        return as_point(self, state)


class Flow(OwnFunction, VectorField):
    """Your own flow, `dx/dt = fn(x, **parameters)`, in any dimension.

    Args:
        fn: A JAX function of the state and the parameters. If it also has an argument named `t`
            or `time`, the flow is forced.
        parameters: Their values, by name.

    Example:
        >>> pendulum = jn.flows.Flow(lambda x, g: (x[1], -g * jnp.sin(x[0])), g=9.81)
        >>> pendulum([0, 2]).tolist()
        [2.0, -0.0]
    """

    def __check_init__(self) -> None:
        if next(iter(parameters_of(self.fn)), None) in ("t", "time"):
            raise ValueError("fn must take the state first: write fn(x, t) in place of fn(t, x).")

    @property
    def is_forced(self) -> bool:
        return bool(self._clocks)

    def field(self, x: Array, t: Array | None = None) -> ArrayLike:  # type: ignore[override]
        return self.fn(x, **dict.fromkeys(self._clocks, t), **self.values)

    @property
    def _clocks(self) -> set[str]:
        return {"t", "time"} & parameters_of(self.fn).keys() - self.values.keys()


type FlowLike = VectorField | Callable[..., PyTree]


def as_flow(flow: FlowLike) -> VectorField:
    """Accept a flow, or a function from the state to dx/dt."""
    if isinstance(flow, VectorField):
        return flow
    if isinstance(flow, type) or not callable(flow):
        raise ValueError(f"flow must be a flow such as Lorenz(), or a function, not {flow!r}.")
    return Flow(flow)  # type: ignore[call-arg]
