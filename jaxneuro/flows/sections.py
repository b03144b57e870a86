"""Flows as maps: sampled, through a Poincaré section, or at maxima."""

import abc
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxneuro.core.arrays import ArrayLike, Scalar, as_real, cast, parameter
from jaxneuro.core.checks import require_choice, require_count, require_positive, require_scalars
from jaxneuro.core.system import Needs, StepNumber
from jaxneuro.execution import run_compiled
from jaxneuro.flows.crossings import next_crossing
from jaxneuro.flows.flow import FlowLike, VectorField, as_flow
from jaxneuro.flows.integration import Integrator
from jaxneuro.flows.variations import Rate, evolved, log_volume, rate_of
from jaxneuro.maps import DiscreteMap

TOLERANCE, MOST_STEPS = 1e-9, 10**7
_MOST_STEPS_TO_A_CROSSING = 10**4


class _OfAFlow(DiscreteMap):
    flow: VectorField
    integrator: Integrator = eqx.field(repr=False)
    costly_step = True
    may_wrap = False

    @property
    def parameters(self) -> dict[str, PyTree]:
        return self.flow.parameters

    @property
    def precision(self) -> float:
        return self.integrator.tolerance

    @property
    def dimension(self) -> int | None:  # type: ignore[override]
        return self.flow.dimension

    def __getattr__(self, name: str) -> Any:
        if "flow" in vars(self) and name in self.parameters:
            return self.parameters[name]
        raise AttributeError(f"This map has no parameter {name!r}.")


class Sampled(_OfAFlow):
    """A flow's state after each `dt`; see `sampled`. Step `n` begins at the time `start + n dt`."""

    dt: Scalar = parameter()
    start: Scalar = parameter(0.0)

    @property
    def needs(self) -> Needs:
        return {"step_number": True} if self.flow.is_forced else {}

    def apply(self, x: Array, step_number: StepNumber | int = 0) -> Array:
        return run_compiled(Sampled._later, self, x, jnp.int32(step_number))

    def log_volume(self, x: Array, step_number: StepNumber | int = 0) -> Array:
        return log_volume(self.integrator, self._rate(x, step_number), x)

    def _later(self, x: Array, step_number: StepNumber) -> Array:
        return evolved(self.integrator, self._rate(x, step_number), x)

    def _rate(self, x: Array, step_number: StepNumber | int) -> Rate:
        dt, start = jnp.asarray(self.dt, x.dtype), jnp.asarray(self.start, x.dtype)
        return rate_of(self.flow, x.shape, start + dt * jnp.asarray(step_number, x.dtype), dt)


class _Returning(_OfAFlow):
    coordinate: int = eqx.field(static=True)

    def __check_init__(self) -> None:
        require_count("coordinate", self.coordinate)
        self._require_coordinate(self.flow.dimension or self.coordinate + 1)
        if self.flow.is_forced:
            raise ValueError(
                "A forced flow's next crossing depends on the time: use sampled(flow, period), "
                "or make the forcing's phase a coordinate."
            )

    def return_time(self, x: ArrayLike) -> Float[Array, ""]:
        """Return the time from this point of the map to the next."""
        return self._next(jnp.asarray(as_real(x)))[1]

    def _next(self, x: Array) -> tuple[Array, Array]:
        return run_compiled(type(self)._crossing, cast(self, x.dtype), x.ravel())

    @abc.abstractmethod
    def _crossing(self, x: Array) -> tuple[Array, Array]: ...

    def _require_coordinate(self, dimension: int) -> None:
        if self.coordinate >= dimension:
            raise ValueError(f"coordinate is {self.coordinate}, but the flow has {dimension}.")


class Section(_Returning):
    """The map from one crossing of a plane to the next; see `section`."""

    level: Scalar = parameter(0.0)
    direction: int = eqx.field(default=1, static=True)

    @property
    def dimension(self) -> int | None:  # type: ignore[override]
        return self.flow.dimension and self.flow.dimension - 1

    def full_state(self, x: ArrayLike) -> Float[Array, " dim"]:
        """Return the flow's state at a point of the section."""
        x = jnp.ravel(jnp.asarray(as_real(x)))
        self._require_coordinate(len(x) + 1)
        level = jnp.asarray(self.level, x.dtype)[None]
        return jnp.concatenate([x[: self.coordinate], level, x[self.coordinate :]])

    def apply(self, x: Array) -> Array:
        y = self._next(x)[0]
        return jnp.concatenate([y[: self.coordinate], y[self.coordinate + 1 :]])

    def log_volume(self, x: Array, step_number: StepNumber | int = 0) -> Array:
        start, (end, time) = self.full_state(x), self._next(x)
        rate = rate_of(self.flow, start.shape, jnp.zeros_like(time), time)
        fluxes = jnp.abs(self.flow(start)[self.coordinate] / self.flow(end)[self.coordinate])
        return log_volume(self.integrator, rate, start) + jnp.log(fluxes)

    def _crossing(self, x: Array) -> tuple[Array, Array]:
        plane = self.coordinate, self.direction, jnp.asarray(self.level)
        return next_crossing(self.integrator, self.flow, self.full_state(x), *plane)


class Maxima(_Returning):
    """The map of the whole state from one maximum of a coordinate to the next; see `maxima`."""

    def apply(self, x: Array) -> Array:
        return self._next(x)[0]

    def log_volume(self, x: Array, step_number: StepNumber | int = 0) -> Array:
        return lax.full((), -jnp.inf, x.dtype)  # starts along one orbit reach one maximum

    def _crossing(self, x: Array) -> tuple[Array, Array]:
        self._require_coordinate(len(x))
        return next_crossing(self.integrator, self.flow, x, self.coordinate, -1, None)


def sampled(
    flow: FlowLike,
    dt: Scalar,
    *,
    tolerance: float = TOLERANCE,
    max_steps: int = MOST_STEPS,
    solver: Any = None,
) -> Sampled:
    """A flow as the map that moves its state on by `dt`.

    Args:
        flow: The flow. If it is forced, take its period for `dt` to find or control its orbits.
        dt: The time that a step of the map takes.
        tolerance: The error allowed in a step of the integrator, as a share of each coordinate's
            recent movement.
        max_steps: The most such steps to a step of the map; beyond them the state is NaN.
        solver: A diffrax solver, such as `Kvaerno5()` for a stiff flow. By default it is Dormand
            and Prince's method of order 8.

    Returns:
        The map, which has the flow's parameters.

    Example:
        >>> round(float(jn.flows.sampled(lambda x: -x, np.log(2)).step(8.0)), 4)
        4.0
    """
    require_scalars(dt=dt)
    require_positive("dt", dt)
    return Sampled(as_flow(flow), Integrator(tolerance, max_steps, solver), dt)


def section(
    flow: FlowLike,
    coordinate: int,
    level: Scalar = 0.0,
    *,
    direction: int = 1,
    tolerance: float = TOLERANCE,
    max_steps: int = _MOST_STEPS_TO_A_CROSSING,
    solver: Any = None,
) -> Section:
    """A flow as its Poincaré map: the other coordinates, each time that one crosses a level.

    Args:
        flow: A flow that is not forced.
        coordinate: The number of the one that crosses, from 0.
        level: Its value on the section.
        direction: 1 for upward crossings, -1 for downward ones.
        tolerance: As for `sampled`.
        max_steps: An orbit that has not returned in so many steps of the integrator has escaped.
        solver: As for `sampled`.

    Returns:
        The map, which has the flow's parameters, a `return_time(x)` and a `full_state(x)`.

    Example:
        >>> spiral = jn.flows.section(lambda s: (-s[1], s[0]), 1, 0.0)
        >>> round(float(spiral.return_time([1.0])), 3)
        6.283
    """
    require_scalars(level=level)
    require_choice("direction", direction, (1, -1))
    integrator = Integrator(tolerance, max_steps, solver)
    return Section(as_flow(flow), integrator, coordinate, level, direction)


def maxima(
    flow: FlowLike,
    coordinate: int = 0,
    *,
    tolerance: float = TOLERANCE,
    max_steps: int = _MOST_STEPS_TO_A_CROSSING,
    solver: Any = None,
) -> Maxima:
    """A flow as the map of its whole state from one maximum of a coordinate to the next.

    A step goes through a minimum first. The arguments are those of `section`.

    Returns:
        The map, which has the flow's parameters and a `return_time(x)`.

    Example:
        >>> round(float(jn.flows.maxima(lambda s: (-s[1], s[0])).step([0, 2])[0]), 3)
        2.0
    """
    return Maxima(as_flow(flow), Integrator(tolerance, max_steps, solver), coordinate)
