"""Standardising inputs and outputs."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jaxneuro.core.arrays import cast, frozen, is_traced, trailing
from jaxneuro.core.numerics import safe_sqrt
from jaxneuro.execution import run_in_precision


class Standardiser(eqx.Module):
    """`(x - mean - remainder) / spread`, by column. No gradient reaches any of them.

    Attributes:
        remainder: For data too far from 0 for float32, what rounding took from `mean`; else
            `None`. Such data goes in and comes out in float64.
    """

    mean: Float[Array, " dim"]
    spread: Float[Array, " dim"]
    remainder: Float[Array, " dim"] | None = None

    @classmethod
    def identity(cls, dim: int, dtype: DTypeLike) -> Standardiser:
        return cls(jnp.zeros(dim, dtype), jnp.ones(dim, dtype))

    @classmethod
    def of(
        cls, data: Array, dtype: DTypeLike, spread_of_constant: float, tolerance: float = 1e-3
    ) -> Standardiser:
        """Measure the columns of `data`, which float32 may round by `tolerance` of a spread."""
        xp: Any = jnp if is_traced(data) else np
        data = xp.asarray(data)
        if xp is jnp:
            mean = data.mean(axis=0)
            spread = safe_sqrt(jnp.mean((data - mean[None]) ** 2, axis=0))
        else:
            mean, spread = data.mean(axis=0, dtype=float), data.std(axis=0, dtype=float)
        # A column that varies by rounding alone would be blown up into noise.
        varies = data.max(axis=0) - data.min(axis=0) > 4 * float(np.finfo(data.dtype).eps) * abs(
            mean
        )
        spread = xp.where(varies, spread, spread_of_constant * xp.maximum(abs(mean), 1))
        if xp is np and data.dtype == np.float64:
            rounding = np.finfo(np.float32).eps / 2 * abs(mean)
            if np.any(varies & (rounding > tolerance * spread)):
                return cls.far_from_zero(mean, spread, dtype)
        return cls(mean.astype(dtype), spread.astype(dtype))

    @classmethod
    def far_from_zero(cls, mean: Array, spread: Array, dtype: DTypeLike) -> Standardiser:
        """The mean in two parts, which keep its digits through `jit` with x64 off."""
        rounded = mean.astype(np.float32)
        return cls(rounded.astype(dtype), spread.astype(dtype), (mean - rounded).astype(dtype))

    def apply(self, x: Array, dtype: DTypeLike) -> Array:
        """NumPy data is shifted before it is rounded, so a large offset costs no digits."""
        return jnp.asarray(self.shifted(x, dtype))

    def shifted(self, x: Array, dtype: DTypeLike) -> Array:
        """`apply`, leaving NumPy data in NumPy."""
        if self.remainder is not None and x.dtype != np.float64:
            raise ValueError(
                "The network's data lies so far from 0 that float32, as under jit, cannot tell "
                "its values apart: pass NumPy float64, turn x64 on, or subtract an offset "
                "before the fit."
            )
        if isinstance(x, np.ndarray) and not is_traced(self):
            return _within_range(jax.tree.map(np.asarray, self)._forward(x), dtype)
        if self.remainder is None:
            return cast(self, dtype)._forward(jnp.asarray(x, dtype))
        return run_in_precision(lambda own, x: own._forward(x).astype(dtype), self, x)

    def undo(self, z: Array) -> Array:
        """Back to the units of the data."""
        if self.remainder is None:
            return cast(self, z.dtype)._backward(z)
        return run_in_precision(Standardiser._backward, self, z)

    def _along(self, x: Array) -> Standardiser:
        return jax.tree.map(lambda row: trailing(row, x), frozen(self))

    def _forward(self, x: Array) -> Array:
        own = self._along(x)
        return (
            x - own.mean if own.remainder is None else x - own.mean - own.remainder
        ) / own.spread

    def _backward(self, z: Array) -> Array:
        own = self._along(z)
        return own.mean + (
            own.spread * z if own.remainder is None else own.remainder + own.spread * z
        )


def centring(points: Array, dtype: DTypeLike) -> Standardiser | None:
    """A shift for points that lie too far from 0 for float32; `None` for any others."""
    measured = Standardiser.of(points, dtype, 1)
    if measured.remainder is None:
        return None
    return Standardiser(measured.mean, np.ones_like(measured.spread), measured.remainder)  # type: ignore[arg-type]


def _within_range(x: Any, dtype: DTypeLike) -> Any:
    return np.clip(x, -1e37, 1e37).astype(dtype)
