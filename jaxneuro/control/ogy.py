"""Linear feedback near an orbit: the method of Ott, Grebogi and Yorke."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxneuro.control.controller import Controller, Memory, State, at_phase, inner, perturbed
from jaxneuro.control.gains import Linearised, lqr_gains, natural_units, ogy_gains, stabilises
from jaxneuro.core.arrays import Scalar, as_parameter, is_traced, nan_unless
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.core.precision import exactly, in_precision
from jaxneuro.core.tracing import is_plain_call
from jaxneuro.maps import DiscreteMap
from jaxneuro.maps.map import as_map
from jaxneuro.maps.orbits import as_guess, confirmed, require_periodic
from jaxneuro.maps.seams import found_moduli

Built = TypeVar("Built")


class OGY(Controller):
    """`p = gain · (x - nearest point of the target)`, or 0 where that would pass the bound.

    Attributes:
        gains: One row for each point of the target.
        radii: How far from each point it acts, in `units`; beyond, `p = 0`.
    """

    gains: Float[Array, "period dim"]
    radii: Float[Array, " period"]

    @property
    def gain(self) -> Array:
        """The gain vector of a fixed point; for a longer orbit, `gains`."""
        return self.gains[..., 0, :] if self.gains.shape[-2] == 1 else self.gains

    def feedback(self, x: State) -> tuple[Float[Array, ""], Bool[Array, ""]]:
        """The linear law's perturbation, and whether the controller acts at `x`."""
        phase, offset = self.nearest(x)
        gain, radius = at_phase((self.gains, self.radii), phase)
        p = inner(gain, offset)
        return p, (jnp.abs(p) <= self.max_perturbation) & (self.square(offset) <= radius**2)

    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        p, acts = self.feedback(x)
        return jnp.where(acts, p, 0), memory

    def extended(self, kind: Callable[..., Built], **more: Any) -> Built:
        """A controller that builds on this one."""
        own = {field.name: getattr(self, field.name) for field in dataclasses.fields(OGY)}
        return kind(**own, **more)


def ogy(
    map: Any, parameter: str, target: Any, *, max_perturbation: Scalar, effort: Scalar | None = None
) -> OGY:
    """Hold a periodic orbit with small changes to one parameter; the gains come from autodiff.

    With one unstable direction, each step puts the state on the stable manifold. With several,
    the gains are those of a linear-quadratic regulator (LQR).

    Args:
        map: The map.
        parameter: The name of the parameter to perturb.
        target: A fixed point, the points of an orbit, or an `Orbit`; three digits are enough.
        max_perturbation: The bound on the perturbation.
        effort: Use LQR in any case, minimising `Σ |offset|² + effort · |effect of p|²`.

    Example:
        >>> from jaxneuro.maps import OGYHenon
        >>> controller = ogy(OGYHenon(), "a", [0.884, 0.884], max_perturbation=0.05)
        >>> controller.gain.round(4).tolist()
        [1.9237, -0.3]
    """
    return linear_law(map, parameter, target, max_perturbation, effort, alone=True)


def linear_law(
    map: Any,
    parameter: str,
    target: Any,
    max_perturbation: Scalar,
    effort: Scalar | None = None,
    alone: bool = False,
) -> OGY:
    """`ogy`. Unless it is `alone`, some other rule decides where it acts."""
    map = as_map(map)
    require_scalars(**{parameter: map.get(parameter)}, effort=effort)
    require_positive("effort", effort)
    guess, _ = as_guess(map, target, None)

    def build(map: DiscreteMap, guess: Array, bound: Array, effort: Array | None) -> OGY:
        orbit = require_periodic("target", confirmed(map, guess, len(guess)))
        cycle = _linearise(map, parameter, orbit.points)
        law = from_linearised(map, parameter, cycle, bound, effort)
        law = dataclasses.replace(law, moduli=found_moduli(map, orbit.points[0]))
        return _without_traps(law, cycle) if alone else law

    effort = None if effort is None else as_parameter(effort)
    return in_float64(build, map, guess, as_parameter(max_perturbation), effort)


@eqx.filter_jit
def _without_traps(law: OGY, cycle: Linearised) -> OGY:
    """Act only where the quadratic term cannot throw the state out of the next strip.

    Further out a kick is blind. On a longer orbit such kicks can close a stable cycle of their
    own; at a fixed point they speed the capture.
    """
    if len(cycle.points) == 1:
        return law
    assert law.units is not None
    gains, bound = jax.lax.stop_gradient((law.gains * law.units, law.max_perturbation))
    following = jnp.roll(jnp.linalg.norm(gains, axis=1), -1)
    radii = jnp.sqrt(2 * bound / (following * cycle.counted_in(law.units).curvature + 1e-300))
    return dataclasses.replace(law, radii=jnp.minimum(law.radii, radii))


def in_float64(build: Callable[..., Built], *arguments: Any) -> Built:
    """Build a controller in float64 and, unless it is traced, let it keep those digits."""
    if is_plain_call():
        return exactly(True, build, *arguments)
    others: list[Any] = []

    def arrays_only(*arguments: Any) -> Built:
        arrays, rest = eqx.partition(build(*arguments), eqx.is_array)
        others.append(rest)  # such as a user's function, which compiled code cannot return
        return arrays

    arrays = in_precision(jnp.float64, as_parameter(0), arrays_only, *arguments)
    return eqx.combine(arrays, *others)


def from_linearised(
    map: DiscreteMap | None, parameter: str, cycle: Linearised, bound: Array, effort: Array | None
) -> OGY:
    """The controller for a cycle, however it was linearised."""
    value = jnp.ones(()) if map is None else map.get(parameter)
    gains, radii, units, ok = _design(cycle, value, effort)
    if not is_traced(ok) and not ok:
        raise ValueError(
            f"The parameter {parameter!r} cannot steer this orbit: it has no effect along an "
            "unstable direction. Choose another parameter or another orbit."
        )
    # A traced controller cannot be refused; a bound of NaN makes its runs fail instead.
    return OGY(map, parameter, cycle.points, *nan_unless(ok, (bound, gains)), radii, units=units)


@eqx.filter_jit
def _design(cycle: Linearised, parameter: Array, effort: Array | None) -> tuple[Array, ...]:
    """The gains, the radii, their units, and whether the gains hold the cycle."""
    units = natural_units(cycle, parameter)
    cycle = cycle.counted_in(units)
    gains = lqr_gains(cycle, 0.1 if effort is None else effort)
    if effort is None:
        direct, suits = ogy_gains(cycle)
        gains = jnp.where(suits & stabilises(cycle, direct), direct, gains)
    return gains / units, cycle.trusted, units, stabilises(cycle, gains)


@eqx.filter_jit
def _linearise(map: DiscreteMap, parameter: str, points: Array) -> Linearised:
    def at(x: Array) -> tuple[Array, Array, Array]:
        effect = jax.jacfwd(lambda p: perturbed(map, parameter, p, x))(jnp.zeros((), x.dtype))
        return map.jacobian(x), effect, jax.lax.stop_gradient(jax.jacfwd(map.jacobian)(x))

    return Linearised(points, *jax.vmap(at)(points))
