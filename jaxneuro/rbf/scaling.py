"""Standardising inputs and outputs."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxneuro.core.arrays import cast, is_traced
from jaxneuro.core.numerics import safe_sqrt


class Standardiser(eqx.Module):
    """`(x - mean) / spread`, by column. No gradient reaches either."""

    mean: Float[Array, " dim"]
    spread: Float[Array, " dim"]

    @classmethod
    def identity(cls, dim: int, dtype: DTypeLike) -> "Standardiser":
        return cls(jnp.zeros(dim, dtype), jnp.ones(dim, dtype))

    @classmethod
    def of(cls, data: Any, dtype: DTypeLike, spread_of_constant: float) -> "Standardiser":
        """Measure the columns of `data`."""
        if is_traced(data):
            mean, xp = data.mean(axis=0), jnp
            spread = safe_sqrt(jnp.mean((data - mean) ** 2, axis=0))
        else:
            data, xp = np.asarray(data), np  # type: ignore[misc]
            mean, spread = data.mean(axis=0, dtype=float), data.std(axis=0, dtype=float)
        # A column that varies by rounding alone would be blown up into noise.
        varies = data.max(axis=0) - data.min(axis=0) > 4 * np.finfo(data.dtype).eps * abs(mean)
        spread = xp.where(varies, spread, spread_of_constant * xp.maximum(abs(mean), 1))
        return cls(jnp.asarray(mean, dtype), jnp.asarray(spread, dtype))

    def apply(self, x: Any, dtype: DTypeLike) -> Array:
        """NumPy data is shifted before it is rounded, so a large offset costs no digits."""
        if isinstance(x, np.ndarray) and not is_traced(self):
            return jnp.asarray((x - np.asarray(self.mean)) / np.asarray(self.spread), dtype)
        own = jax.lax.stop_gradient(cast(self, dtype))
        return (jnp.asarray(x, dtype) - own.mean) / own.spread

    def undo(self, z: Array) -> Array:
        own = jax.lax.stop_gradient(cast(self, z.dtype))
        return own.mean + own.spread * z
