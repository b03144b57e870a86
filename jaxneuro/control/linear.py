"""Linear feedback near an orbit: the method of Ott, Grebogi and Yorke."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PyTree

from jaxneuro.control.controller import Controller, Memory, State, at_phase, inner, perturbed
from jaxneuro.control.gains import Linearised, lqr_gains, natural_units, ogy_gains, stabilises
from jaxneuro.core.arrays import is_traced, nan_unless
from jaxneuro.maps import DiscreteMap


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

    def extended[Built](self, kind: Callable[..., Built], **more: PyTree) -> Built:
        """A controller that builds on this one."""
        own = {field.name: getattr(self, field.name) for field in dataclasses.fields(OGY)}
        return kind(**own, **more)


@eqx.filter_jit
def without_traps(law: OGY, cycle: Linearised) -> OGY:
    """Act only where the quadratic term cannot throw the state out of the next strip.

    Further out a kick is blind. On a longer orbit such kicks can close a stable cycle of their
    own; at a fixed point they speed the capture.
    """
    if len(cycle.points) == 1:
        return law
    assert law.units is not None
    gains, bound = jax.lax.stop_gradient((law.gains * law.units[None], law.max_perturbation))
    following = jnp.roll(jnp.linalg.norm(gains, axis=1), -1)
    radii = jnp.sqrt(2 * bound / (following * cycle.counted_in(law.units).curvature + 1e-300))
    return dataclasses.replace(law, radii=jnp.minimum(law.radii, radii))


def from_linearised(
    map: DiscreteMap | None, parameter: str, cycle: Linearised, bound: Array, effort: Array | None
) -> OGY:
    """The controller for a cycle, however it was linearised."""
    value = jnp.ones(()) if map is None else map.get(parameter)
    gains, radii, units, ok = _design(cycle, value, effort)
    if not is_traced(ok) and not ok:
        raise ValueError(
            f"The parameter {parameter!r} cannot steer this orbit: it has no effect along an "
            "unstable direction, or too little. Choose another parameter or another orbit."
        )
    # A traced controller cannot be refused; a bound of NaN makes its runs fail instead.
    return OGY(map, parameter, cycle.points, *nan_unless(ok, (bound, gains)), radii, units=units)


@eqx.filter_jit
def _design(cycle: Linearised, parameter: Array, effort: Array | None) -> tuple[Array, ...]:
    """The gains, the radii, their units, and whether the gains hold the cycle."""
    units = natural_units(cycle, parameter)
    cycle = cycle.counted_in(units)
    gains, settled = lqr_gains(cycle, 0.1 if effort is None else effort)
    if effort is None:
        direct, suits = ogy_gains(cycle)
        suits &= stabilises(cycle, direct)
        gains, settled = jnp.where(suits, direct, gains), settled | suits
    return gains / units[None], cycle.trusted, units, settled & stabilises(cycle, gains)


@eqx.filter_jit
def linearise(map: DiscreteMap, parameter: str, points: Array) -> Linearised:
    def at(x: Array) -> tuple[Array, Array, Array]:
        effect = jax.jacfwd(lambda p: perturbed(map, parameter, p, x))(jnp.zeros((), x.dtype))
        return map.jacobian(x), effect, jax.lax.stop_gradient(jax.jacfwd(map.jacobian)(x))

    return Linearised(points, *jax.vmap(at)(points))
