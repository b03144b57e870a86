"""Delayed feedback, which needs neither a model nor the orbit's position."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.control.controller import Controller, Memory, State, as_target
from jaxneuro.core.arrays import Scalar, as_parameter
from jaxneuro.core.checks import require_count, require_scalars
from jaxneuro.maps.map import as_map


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
    map: Any,
    parameter: str,
    target: Any = None,
    *,
    max_perturbation: Scalar,
    gain: Scalar,
    period: int | None = None,
    coordinate: int = 0,
) -> Pyragas:
    """Feed back the change over one period. It vanishes on any orbit of that period.

    It cannot hold an orbit with an odd number of real multipliers above 1. The `target` is only
    for measuring the capture, and gives the default `period`.
    """
    map, target = as_map(map), as_target(target)
    require_scalars(**{parameter: map.get(parameter)}, gain=gain)
    period = (1 if target is None else len(target)) if period is None else period
    counts = require_count("period", period, 1), require_count("coordinate", coordinate)
    return Pyragas(map, parameter, target, max_perturbation, gain, *counts)
