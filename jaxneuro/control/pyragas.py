"""Delayed feedback, which needs neither a model nor the orbit's position."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.control.controller import Controller, Memory, State, as_target
from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter
from jaxneuro.core.checks import require_count, require_scalars
from jaxneuro.maps import Orbit
from jaxneuro.maps.adapters import MapLike, as_unclocked_map


class Pyragas(Controller):
    """`p = gain · (x[n] - x[n - period])` in one coordinate, or 0 beyond the bound."""

    gain: Scalar = eqx.field(converter=as_parameter)
    period: int = eqx.field(static=True)
    coordinate: int = eqx.field(static=True)

    def start(self, x: State) -> Memory:
        if self.coordinate >= len(x):
            raise ValueError(f"coordinate is {self.coordinate}, but the state has {len(x)}.")
        return jnp.full(self.period, x[self.coordinate])

    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        now = x[self.coordinate]
        p = self.gain * (now - memory[0])
        return jnp.where(jnp.abs(p) <= self.max_perturbation, p, 0), jnp.append(memory[1:], now)


def pyragas(
    map: MapLike,
    parameter: str,
    target: Orbit | ArrayLike | None = None,
    *,
    max_perturbation: Scalar,
    gain: Scalar,
    period: int | None = None,
    coordinate: int = 0,
) -> Pyragas:
    """Feed back the change over one period, which vanishes on any orbit of that period.

        p = gain · (x[n] - x[n - period])

    From Pyragas (1992). It cannot hold an orbit with an odd number of real multipliers above 1.

    Args:
        map: The map.
        parameter: The name of the parameter to perturb.
        target: An orbit, only for measuring the capture.
        max_perturbation: The bound, beyond which the perturbation is 0.
        gain: The factor on the change.
        period: By default the target's, or else 1.
        coordinate: The one that is measured.

    Returns:
        A `Pyragas` controller.

    Example:
        >>> logistic = jn.maps.Logistic(r=3.2)
        >>> law = jn.control.pyragas(logistic, "r", 0.6875, max_perturbation=0.5, gain=1.5)
        >>> bool(jn.control.simulate(logistic, law, 0.65, 200).capture_time < 100)
        True
    """
    map, target = as_unclocked_map(map), as_target(target)
    require_scalars(**{parameter: map.get(parameter)}, gain=gain)
    period = (1 if target is None else len(target)) if period is None else period
    counts = require_count("period", period, 1), require_count("coordinate", coordinate)
    return Pyragas(map, parameter, target, max_perturbation, gain, *counts)
