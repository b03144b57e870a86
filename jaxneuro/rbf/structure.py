"""A unit's response as a sum of parts: smooth and rough, of all features and of single ones."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.control_flow import scan, switch
from jaxneuro.core.module import Module
from jaxneuro.core.numerics import matmul
from jaxneuro.rbf.kernels import KERNELS, rough, squared_distances


class Part(NamedTuple):
    """A term `share · kernel(sharpness · q)`; or several, one to a row."""

    share: Float[Array, "*parts"]
    sharpness: Float[Array, "*parts"]
    is_rough: Float[Array, "*parts"]  # 1 if its kernel is Matérn's 3/2, and not the network's
    axis: Float[Array, "*parts dim"]  # picks the feature of an additive part; 0 for a joint one


class Structure(Module):
    """What `KernelRidge` has learnt about a function, as the response of each unit.

    It is a sum of parts `share · kernel(sharpness · q)`. With `d` the scaled step from a centre,
    `q = |own · d|² + |directions d|²` for a joint part, and `(axis · d)²` for an additive one.

    Attributes:
        own: How much each feature counts by itself in the joint parts.
        directions: Learnt directions, one to a row.
        parts: Each one's `share`, `sharpness`, `axis`, and whether it `is_rough`.
    """

    own: Float[Array, " dim"]
    directions: Float[Array, "rank dim"]
    parts: Part

    @property
    def height(self) -> Float[Array, ""]:
        """The response at a unit's centre."""
        return self.parts.share.sum()

    def joint_squares(self, points: Array, centres: Array) -> Float[Array, "rows units"]:
        """The joint parts' `q`."""
        one, other = (
            jnp.hstack([x * self.own[None], matmul(x, self.directions.T)])
            for x in (points, centres)
        )
        return squared_distances(one, other, direct=False)

    @eqx.filter_jit
    def __call__(self, kernel: str, points: Array, centres: Array) -> Float[Array, "rows units"]:
        return self.summed(kernel, self.joint_squares(points, centres), points, centres)

    def summed(self, kernel: str, q: Array, points: Array, centres: Array) -> Array:
        """The responses, given the joint parts' `q`."""

        @jax.checkpoint
        def add(total: Array, part: Part) -> tuple[Array, None]:
            def added(shape: Callable, squares: Array) -> Array:
                return total + part.share * shape(squares)

            return with_part(part, kernel, q, points, centres, added, total), None

        return scan(add, jnp.zeros_like(q), self.parts)[0]

    def trimmed(self) -> Structure:
        """The same, in NumPy, without the parts and directions that are 0."""
        own = jax.tree.map(np.asarray, self)
        parts = jax.tree.map(lambda x: x[own.parts.share != 0], own.parts)
        return Structure(own.own, own.directions[own.directions.any(axis=1)], parts)

    def described(self, names: list[str]) -> list[str]:
        """A phrase for each thing that it adds to a plain kernel."""
        own = self.trimmed()
        features = [names[i] for i in np.flatnonzero(np.any(own.parts.axis, axis=0))]
        rank = len(own.directions)
        phrases = {
            "a rough part": own.parts.is_rough.any(),
            f"additive parts in {', '.join(features)}": features,
            f"{rank} learnt direction{'s' * (rank > 1)}": rank,
        }
        return [phrase for phrase, holds in phrases.items() if holds]


def with_part[Outcome](
    part: Part,
    kernel: str,
    q: Array,
    points: Array,
    centres: Array,
    use: Callable[[Callable, Array], Outcome],
    if_off: Outcome,
) -> Outcome:
    """`use(the part's kernel, its sharpened q)`. A part without a share costs nothing."""
    ends, is_joint = (matmul(points, part.axis), matmul(centres, part.axis)), ~part.axis.any()

    def with_shape(shape: Callable) -> Outcome:
        step = ends[0][:, None] - ends[1][None]
        return use(shape, part.sharpness * jnp.where(is_joint, q, step * step))

    kind = jnp.where(part.share != 0, 1 + part.is_rough.astype(jnp.int32), 0)
    return switch(
        kind, [lambda: if_off, lambda: with_shape(KERNELS[kernel]), lambda: with_shape(rough)]
    )
