"""A map's state as separate numbers, so that a batch of orbits fills the CPU's vectors."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxneuro.core.system import StepNumber, System
from jaxneuro.maps.map import DiscreteMap, escaped

type Parts = tuple[Array, ...]

LARGEST_UNPACKED = 6


def unpack(x: Array) -> Parts:
    """A state as scalars if it is small, else as one flat vector."""
    flat = jnp.ravel(x)
    return tuple(flat) if len(flat) <= LARGEST_UNPACKED else (flat,)


def pack(parts: Parts, shape: tuple[int, ...]) -> Array:
    """One state put back together."""
    return (parts[0] if parts[0].ndim else jnp.stack(parts)).reshape(shape)


class Unpacked(System):
    """The same map on the parts of its state."""

    map: DiscreteMap
    shape: tuple[int, ...] = eqx.field(static=True)

    @property
    def unroll(self) -> int:  # type: ignore[override]
        return 1 if self.map.costly_step else 4

    @property
    def dimension(self) -> int:
        return math.prod(self.shape)

    def pack(self, parts: Parts) -> Array:
        """Put a state, or a trace of states, back together."""
        small = self.dimension <= LARGEST_UNPACKED
        flat = jnp.stack(parts, axis=-1) if small else parts[0]
        return flat.reshape(flat.shape[:-1] + self.shape)

    def step(self, parts: Parts, step_number: StepNumber | int = 0) -> Parts:
        return unpack(self.map.later(step_number).step(self.pack(parts)))

    def diverged(self, parts: Parts) -> Bool[Array, ""]:
        return escaped(parts)
