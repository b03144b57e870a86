"""What a controller is: a bounded change to one parameter, chosen from the measured state."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter, as_real, cast, select
from jaxneuro.core.checks import require_positive
from jaxneuro.core.module import Module
from jaxneuro.maps import DiscreteMap, Orbit
from jaxneuro.maps.seams import Moduli, apart

State = Float[Array, " dim"]
Memory = Float[Array, " memory"]


class Controller(Module):
    """A rule for the perturbation `p` that is added to a map's parameter.

    Attributes:
        map: The controller's model of the map, which need not be the map that it controls.
        parameter: The name of the parameter.
        target: The points of the orbit to hold, or `None` if it is not known.
        max_perturbation: The hard bound on `|p|`.
        units: The unit in which each coordinate counts in a distance; `None` for 1.
        moduli: The length of each coordinate that the map wraps round, and 0 for the others.
    """

    map: DiscreteMap | None
    parameter: str = eqx.field(static=True)
    target: Float[Array, "period dim"] | None
    max_perturbation: Scalar = eqx.field(converter=as_parameter)
    units: State | None = eqx.field(default=None, kw_only=True, repr=False)
    moduli: Moduli = eqx.field(default=None, kw_only=True, repr=False)

    def __check_init__(self) -> None:
        require_positive("max_perturbation", self.max_perturbation)

    @abc.abstractmethod
    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        """The perturbation wanted at `x`, and what to remember."""

    def start(self, x: State) -> Memory:
        """The memory before the first step."""
        return x[:0]

    def act(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        """`decide`, held to the bound."""
        p, memory = self.decide(x, memory)
        p = jnp.clip(p, -self.max_perturbation, self.max_perturbation)
        return p, self.applied(p, memory)

    def applied(self, p: Float[Array, ""], memory: Memory) -> Memory:
        """The memory after `decide`, given the perturbation that was in fact applied."""
        return memory

    def offset(self, x: State, memory: Memory) -> State:
        """How far `x` is from the orbit that the controller now aims at."""
        return self.nearest(x)[1]

    def __call__(self, x: ArrayLike) -> Float[Array, ""]:
        """Return the perturbation at one state, with nothing remembered."""
        x = jnp.ravel(jnp.asarray(as_real(x)))
        own = cast(self, x.dtype)
        return own.act(x, own.start(x))[0]

    def nearest(self, x: State) -> tuple[Int[Array, ""], State]:
        """Which point of the target is nearest, and the offset from it."""
        assert self.target is not None
        offsets = [apart(self.map, self.moduli, x, point) for point in self.target]
        phase, offset = jnp.int32(0), offsets[0]
        for index, other in enumerate(offsets[1:], 1):
            nearer = self.square(other) < self.square(offset)
            phase, offset = select(nearer, (jnp.int32(index), other), (phase, offset))
        return phase, offset

    def square(self, offset: State) -> Float[Array, ""]:
        """The squared length of an offset, in `units`."""
        offset = offset if self.units is None else offset * (1 / self.units)
        return inner(offset, offset)


class Custom(Controller):
    """Your own function or module from the state to the perturbation."""

    fn: Callable[[Array], ArrayLike]

    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        with jax.numpy_dtype_promotion("standard"):  # the state's dtype is our choice
            p = jnp.asarray(self.fn(x), x.dtype)
        if p.size != 1:
            raise ValueError(f"A controller must return one number, not shape {p.shape}.")
        return p.reshape(()), memory


def custom(
    fn: Callable[[Array], ArrayLike],
    parameter: str,
    target: Orbit | ArrayLike | None = None,
    *,
    max_perturbation: Scalar,
) -> Custom:
    """A controller from your own function.

    Args:
        fn: A JAX function or module from the state to the perturbation.
        parameter: The name of the parameter to perturb.
        target: An orbit, only for measuring the capture.
        max_perturbation: The bound on the perturbation.

    Returns:
        The controller.

    Example:
        >>> float(jn.control.custom(lambda x: -x[0], "a", max_perturbation=0.25)([3, 0]))
        -0.25
    """
    return Custom(None, parameter, as_target(target), max_perturbation, fn)


def as_target(target: Orbit | ArrayLike | None) -> Array | None:
    """A point, the points of an orbit, or an `Orbit`, as `[period, dim]`."""
    if target is None:
        return None
    points = as_real(target.points if isinstance(target, Orbit) else target)
    return points.reshape(1, -1) if np.ndim(points) < 2 else points


def perturbed(map: DiscreteMap, parameter: str, p: Array, x: Array, **given: Array) -> Array:
    """The next state, with `p` added to the parameter."""
    return map.replace(**{parameter: map.get(parameter) + p}).step(x, **given)


def at_phase(stacked: PyTree, phase: Int[Array, ""]) -> PyTree:
    """The part of each array that belongs to one point of the target."""
    return jax.tree.map(lambda x: x[0] if len(x) == 1 else x[phase], stacked)


def inner(a: State, b: State) -> Float[Array, ""]:
    """`a · b`; written out when short, so that a batch of states stays a few plain vectors."""
    return (
        jnp.sum(a * b) if len(a) > 6 else sum((a[i] * b[i] for i in range(1, len(a))), a[0] * b[0])
    )
