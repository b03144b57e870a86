"""Maps: systems whose state is one array, with named parameters."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, as_parameter, as_real, cast
from jaxneuro.core.checks import require_finite
from jaxneuro.core.parameters import Parameterised
from jaxneuro.core.system import Needs, StepNumber, System, needs_of, supplied
from jaxneuro.core.tracing import IN_JAX, advice_on_tracing

ESCAPE_RADIUS = 1e30


class DiscreteMap(System, Parameterised):
    """`x' = F(x)`. A subclass declares its parameters and writes `apply`.

    After the state, `apply` may declare `step_number` if it is forced, and `key` if it is random.
    """

    dimension: ClassVar[int | None] = None
    """The number of coordinates, if it is fixed."""

    is_steady: ClassVar[bool] = True  # whether `later` changes nothing

    @abc.abstractmethod
    def apply(self, x: Array, /, *args: Any, **kwargs: Any) -> ArrayLike:
        """The next state, as an array or as a sequence of its coordinates."""

    def step(
        self, x: ArrayLike, step_number: StepNumber | int = 0, key: PRNGKeyArray | None = None
    ) -> Array:
        """Return the next state, in the shape and dtype of `x`."""
        x, given = jnp.asarray(as_real(x)), supplied(self.needs, step_number, key)
        return like_the_state("map", lambda: cast(self, x.dtype).apply(x, **given), x)

    def jacobian(self, x: ArrayLike) -> Float[Array, "dim dim"]:
        """Return the derivative of `step` at `x`, by autodiff."""
        x = jnp.asarray(as_real(x))
        return jax.jacfwd(self.step)(x).reshape(x.size, x.size)

    def difference(self, x: Array, y: Array) -> Array:
        """`x - y`; a map on a torus takes the short way round."""
        return x - y

    def prepare(self, state: ArrayLike) -> Array:
        return as_point(self, state)

    def diverged(self, state: PyTree) -> Bool[Array, ""]:
        return escaped(state)

    @property
    def needs(self) -> Needs:
        """What `apply` takes after the state."""
        return needs_of(self.apply)

    @property
    def precision(self) -> float:
        """The relative error of a step, beyond rounding."""
        return 0.0

    @property
    def may_wrap(self) -> bool:
        """Whether to look for coordinates that are circles, which `difference` does not know."""
        return type(self).difference is DiscreteMap.difference

    def later(self, steps: StepNumber | int) -> Self:
        """The map as it is so many steps from now."""
        return self

    def log_volume(self, x: Array, step_number: StepNumber | int = 0) -> Array | None:
        """log |det J|, if the map knows it better than its Jacobian shows it."""
        return None

    def own_state(self, x: Array) -> PyTree:
        """The state as the system itself has it."""
        return x


class OwnFunction(Parameterised):
    """A user's function, and the values of its parameters."""

    fn: Callable[..., PyTree]
    values: dict[str, PyTree]

    def __init__(self, fn: Callable[..., PyTree], /, **parameters: PyTree) -> None:
        self.fn = fn
        self.values = {
            name: value if callable(value) else as_parameter(value)
            for name, value in parameters.items()
        }

    @property
    def parameters(self) -> dict[str, PyTree]:
        return self.values

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["values"][name]
        except KeyError:
            raise AttributeError(f"This {type(self).__name__} has no parameter {name!r}.") from None


class Map(OwnFunction, DiscreteMap):
    """Your own map, `x' = fn(x, **parameters)`, in any dimension.

    Args:
        fn: A JAX function of the state and the parameters. It may also declare `step_number` if
            it is forced, and `key` if it is random.
        parameters: Their values, by name.

    Example:
        >>> ricker = Map(lambda x, r: x * jnp.exp(r * (1 - x)), r=2.0)
        >>> float(ricker.jacobian(1.0)[0, 0])
        -1.0
    """

    def apply(self, x: Array, **given: Array) -> ArrayLike:
        return self.fn(x, **self.values, **given)

    @property
    def needs(self) -> Needs:
        return {name: x for name, x in needs_of(self.fn).items() if name not in self.values}


def as_point(system: Any, state: ArrayLike) -> Array:
    """Check a start against the system's `dimension`."""
    x, dimension = as_real(state), system.dimension
    if x.size == 0 or dimension not in (None, x.size) or (dimension and x.ndim > 1):
        raise ValueError(
            f"x0 has shape {x.shape}, but {type(system).__name__} needs one point of "
            f"{dimension or 'one or more'} coordinates: use jax.vmap for many starts."
        )
    require_finite("x0", x)
    return x


def like_the_state(kind: str, compute: Callable[[], ArrayLike], x: Array) -> Array:
    """What a user's map or flow computes, in the shape and dtype of `x`."""
    advice = advice_on_tracing(f"A {kind} must be written in JAX: " + IN_JAX)
    with advice, jax.numpy_dtype_promotion("standard"):  # the state's dtype is our choice
        result = as_real(jnp.asarray(compute())).astype(x.dtype)
    if result.size != x.size:
        raise ValueError(
            f"The {kind} turned a state of shape {x.shape} into one of shape {result.shape}: "
            "give x0 one number for each coordinate."
        )
    return result.reshape(x.shape)


def escaped(state: PyTree) -> Bool[Array, ""]:
    """Whether any coordinate is NaN or beyond the escape radius."""
    inside = jnp.asarray(True)
    for part in jax.tree.leaves(state):
        inside &= jnp.all(jnp.abs(part) < ESCAPE_RADIUS)
    return ~inside
