"""A map's state as separate numbers, so that a batch of orbits fills the CPU's vectors."""

import math
from typing import TypeAlias

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxneuro.core.system import System
from jaxneuro.maps.map import DiscreteMap, escaped

Parts: TypeAlias = tuple[Array, ...]

LARGEST_UNPACKED = 6


class Unpacked(System):
    """The same map on a tuple: of scalars if the state is small, else of one flat vector."""

    map: DiscreteMap
    shape: tuple[int, ...] = eqx.field(static=True)
    unroll = 4

    @property
    def dimension(self) -> int:
        return math.prod(self.shape)

    def unpack(self, x: Array) -> Parts:
        flat = jnp.ravel(x)
        return tuple(flat) if self.dimension <= LARGEST_UNPACKED else (flat,)

    def pack(self, parts: Parts) -> Array:
        """Put a state, or a trace of states, back together."""
        small = self.dimension <= LARGEST_UNPACKED
        flat = jnp.stack(parts, axis=-1) if small else parts[0]
        return flat.reshape(flat.shape[:-1] + self.shape)

    def step(self, parts: Parts) -> Parts:
        return self.unpack(self.map.step(self.pack(parts)))

    def diverged(self, parts: Parts) -> Bool[Array, ""]:
        return escaped(parts)
