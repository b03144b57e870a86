"""Matrix products in which max or min stands for the sum, and a connective for the product."""

from operator import itemgetter
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxneuro.core.arrays import cast, on_device
from jaxneuro.core.chunks import compute
from jaxneuro.core.compiling import tuned_jit
from jaxneuro.core.jobs import Job
from jaxneuro.core.loop import repeat
from jaxneuro.fuzzy.tnorms import Custom, TNorm, larger, smaller

_BLOCK = 16  # terms to a pass over the result; all at once would take rows × terms × columns
WORTH_THREADS = 2**25  # operations


class Composition(eqx.Module):
    """Max-T or, if `residual`, min-R; if `dual`, min-S or its residual."""

    tnorm: TNorm
    dual: bool = eqx.field(static=True)
    residual: bool = eqx.field(static=True)

    def __call__(
        self,
        left: Float[Array, "rows terms"],
        right: Float[Array, "terms columns"],
        start: Array | None = None,
    ) -> Float[Array, "rows columns"]:
        """The product, joined with `start` in each row if that is given."""
        if left.size * right.shape[1] < WORTH_THREADS:
            return _compose(*on_device((self, left, right, start)))
        return compute(_Rows(self, left, right, start), len(left), unit="pattern")

    def join(self, a: Array, b: Array) -> Array:
        """The max or min."""
        return larger(a, b) if self.dual == self.residual else smaller(a, b)

    def prepare(self, a: Array) -> Any:
        """A block of the left matrix, in the form that `connect` takes."""
        return self.tnorm.premise(a) if self.residual and not self.dual else a

    def connect(self, a: Any, b: Array) -> Array:
        """The connective."""
        if self.residual:
            return (self.tnorm.coimplication if self.dual else self.tnorm.conclude)(a, b)
        return self.tnorm.conorm(a, b) if self.dual else self.tnorm(a, b)


class _Rows(Job):
    composition: Composition
    left: Array
    right: Array
    start: Array | None

    def one(self, index: Int[Array, ""]) -> Array:
        return self.many(index[None])[0]

    def many(self, indices: Int[Array, " chunk"]) -> Array:
        return _compose(self.composition, self.left[indices], self.right, self.start)

    @property
    def lanes(self) -> int:
        return 64


@tuned_jit
def _compose(composition: Composition, left: Array, right: Array, start: Array | None) -> Array:
    dtype, terms = jnp.result_type(left, right), len(right)
    composition, left, right = cast((composition, left, right), dtype)
    block = (
        1
        if isinstance(composition.tnorm, Custom)
        else min(_BLOCK * (1 + composition.residual), terms)
    )

    def turn(carry: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        first, total = carry
        # The last block overlaps the one before, which max and min do not mind.
        columns = composition.prepare(lax.dynamic_slice_in_dim(left, first, block, axis=1))
        rows = lax.dynamic_slice_in_dim(right, first, block)
        for term in range(block):
            column = jax.tree.map(itemgetter((slice(None), term, None)), columns)
            total = composition.join(composition.connect(column, rows[term]), total)
        return (first + block, total), None

    neutral = float(composition.dual != composition.residual)
    total = jnp.full((len(left), right.shape[1]), neutral if start is None else start, dtype)
    return repeat(turn, (jnp.int32(0), total), -(-terms // block))[0][1]
