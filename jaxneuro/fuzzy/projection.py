"""Projection memories (Valle and Santos), which keep the patterns instead of n × n weights."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, on_device
from jaxneuro.core.module import Module
from jaxneuro.fuzzy.composition import Composition
from jaxneuro.fuzzy.patterns import as_rows, as_stack, confined
from jaxneuro.fuzzy.products import compose
from jaxneuro.fuzzy.tnorms import TNorm, TNormLike, Zadeh, as_tnorm


class Projection(Module):
    """Recalls the largest max-T combination of the patterns that lies under the input."""

    patterns: Float[Array, "patterns n"]
    tnorm: TNorm
    dual: bool = eqx.field(static=True)
    mask: bool = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)

    def recall(self, x: ArrayLike) -> Array:
        """The output for a pattern, or for each of a batch."""
        rows, shape = as_rows("x", x, self.shape)
        self = self.within_domain()
        rows, combine = on_device(rows), Composition(self.tnorm, self.dual, residual=False)
        if self.mask:
            rows = combine.join(rows, _most_alike(self.patterns, rows))
        shares = compose(Composition(self.tnorm, self.dual, residual=True), self.patterns, rows.T)
        return compose(combine, shares.T, self.patterns).reshape(shape)

    def within_domain(self) -> Projection:
        """The memory as `recall` uses it: what training has pushed out of range is clipped."""
        return dataclasses.replace(
            self, patterns=confined(self.patterns), tnorm=self.tnorm.within_domain()
        )

    def add(self, patterns: ArrayLike) -> Projection:
        """The memory with these patterns too."""
        rows = on_device(as_rows("patterns", patterns, self.shape)[0])
        return eqx.tree_at(lambda m: m.patterns, self, jnp.concatenate([self.patterns, rows]))


def projection(
    patterns: ArrayLike, tnorm: TNormLike | None = None, *, dual: bool = False, mask: bool = True
) -> Projection:
    """A memory that repairs dilative noise (erosive, if `dual`) and, with masking, any noise.

    After Valle and Santos.

    Args:
        patterns: One to a row, or a stack of pictures, with values in [0, 1].
        tnorm: As for `store`; by default Zadeh's crisp inclusion, which has the least crosstalk.
        dual: Recall the smallest min-S combination that lies over the input.
        mask: First raise the input (lower it, if `dual`) to the pattern most like it. That
            choice is a nearest-neighbour search, and does most of the work under mixed noise.

    Returns:
        The `Projection` memory.

    Example:
        >>> projection([[0.0, 1.0, 0.5], [1.0, 0.0, 0.25]]).recall([0.25, 0.75, 0.5]).tolist()
        [0.0, 1.0, 0.5]
    """
    rows, shape = as_stack(patterns)
    return Projection(
        on_device(rows.copy()), Zadeh() if tnorm is None else as_tnorm(tnorm), dual, mask, shape
    )


@jax.jit
def _most_alike(patterns: Array, rows: Array) -> Array:
    def nearest(row: Array) -> Array:
        # The root lets a few wildly wrong values count for less than many slightly wrong ones.
        return jnp.sqrt(jnp.abs(patterns - row[None])).sum(axis=1).argmin()

    batch = max(2**20 // patterns.size, 1)
    return patterns[jax.lax.map(nearest, jax.lax.stop_gradient(rows), batch_size=batch)]
