"""Looking ahead, to steer into OGY's region instead of waiting for it."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from jaxneuro.control.controller import Memory, State, at_phase, inner, perturbed
from jaxneuro.control.linear import OGY
from jaxneuro.control.ogy import linear_law
from jaxneuro.core.arrays import ArrayLike, Scalar
from jaxneuro.core.checks import require_count
from jaxneuro.core.control_flow import if_any, scan
from jaxneuro.core.numerics import argmin
from jaxneuro.maps import Orbit
from jaxneuro.maps.adapters import MapLike
from jaxneuro.maps.unpacked import Unpacked, unpack


class Steering(OGY):
    """OGY near the target, and some other rule for getting there."""

    def miss(self, x: State) -> Float[Array, ""]:
        """A squared distance from the target, of about 1 at the edge of OGY's region.

        Both terms are needed: OGY's strip also crosses the attractor far from the target.
        """
        phase, offset = self.nearest(x)
        gain, radius = at_phase((self.gains, self.radii), phase)
        pull = gain if self.units is None else gain * self.units
        width = self.max_perturbation / jnp.sqrt(inner(pull, pull) + 1e-30)
        length = jnp.minimum(jnp.sqrt(width * radius / 8), jnp.minimum(radius / 8, 30 * width))
        return (inner(gain, offset) / self.max_perturbation) ** 2 + self.square(offset) / length**2

    def captured(self, x: State) -> Bool[Array, ""]:
        """Whether OGY can be left to finish."""
        return self.feedback(x)[1] & (self.miss(x) < 2)

    def following(self, x: State, p: Array) -> State:
        """The model's next state."""
        assert self.map is not None
        return perturbed(self.map, self.parameter, p, x)


class Targeting(Steering):
    """Tries a range of kicks on the model, and applies the one that is captured soonest."""

    kicks: int = eqx.field(static=True)
    horizon: int = eqx.field(static=True)

    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        linear, captured = super().decide(x, memory)[0], self.captured(x)
        searching = ~captured & jnp.isfinite(x).all()
        kick = if_any(searching, lambda: self._best_kick(lax.stop_gradient(x)), lambda: linear)
        return jnp.where(captured, linear, kick), memory

    def _best_kick(self, x: State) -> Float[Array, ""]:
        kicks = self.max_perturbation * jnp.linspace(-1, 1, self.kicks, dtype=x.dtype)
        waits = jax.vmap(lambda kick: self._wait(self.following(x, kick)))(kicks)
        return kicks[argmin(lax.stop_gradient(waits))]

    def _wait(self, x: State) -> Float[Array, ""]:
        """About how many steps the free orbit of `x` is from capture; infinite if it escapes."""
        assert self.map is not None and self.target is not None
        layout = Unpacked(self.map, x.shape)

        def look(carry: tuple[PyTree, Array], step: Array) -> tuple[tuple[PyTree, Array], None]:
            parts, best = carry
            miss = self.miss(layout.pack(parts))
            # Later kicks can mend a miss, and the more of them remain, the wider a miss they mend.
            wait = step + jnp.sqrt(miss) * (1 + 3 / (1 + step))
            return (layout.step(parts), jnp.minimum(best, wait)), None

        start = unpack(x), jnp.asarray(jnp.inf, x.dtype)
        (parts, best), _ = scan(look, start, jnp.arange(self.horizon, dtype=x.dtype))
        gone = ~(
            jnp.abs(layout.pack(parts)).max()
            < 1e3 * (jnp.abs(x).max() + jnp.abs(self.target).max())
        )
        return jnp.where(gone, jnp.minimum(jnp.nan_to_num(best, nan=1e20), 1e20) + 1e6, best)


def targeting(
    map: MapLike,
    parameter: str,
    target: Orbit | ArrayLike,
    *,
    max_perturbation: Scalar,
    kicks: int = 101,
    horizon: int = 16,
) -> Targeting:
    """`ogy`, but steering towards the target from anywhere on the attractor.

    After Shinbrot, Ott, Grebogi and Yorke (1990).

    Args:
        map: The map.
        parameter: The name of the parameter to perturb.
        target: As for `ogy`.
        max_perturbation: The bound on the perturbation.
        kicks: Perturbations across the bound to try at each step.
        horizon: Steps for which each is followed.

    Returns:
        A `Targeting` controller.

    Example:
        >>> henon, target = jn.maps.OGYHenon(), [0.884, 0.884]
        >>> law = jn.control.targeting(henon, "a", target, max_perturbation=0.05)
        >>> bool(jn.control.simulate(henon, law, [0.1, 0.1], 100).capture_time < 50)
        True
    """
    counts = {
        "kicks": require_count("kicks", kicks, 2),
        "horizon": require_count("horizon", horizon, 1),
    }
    return linear_law(map, parameter, target, max_perturbation).extended(Targeting, **counts)
