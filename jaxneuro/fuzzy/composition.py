"""Matrix products in which max or min stands for the sum, and a connective for the product."""

from collections.abc import Callable
from operator import itemgetter

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxneuro.core.arrays import cast
from jaxneuro.core.loop import repeat
from jaxneuro.core.numerics import at_least, at_most
from jaxneuro.fuzzy.tnorms import Custom, TNorm

_BLOCK = 16  # terms to a pass over the result; all at once would take rows × terms × columns


class Composition(eqx.Module):
    """Max-T or, if `residual`, min-R; if `dual`, min-S or its residual."""

    tnorm: TNorm
    dual: bool = eqx.field(static=True)
    residual: bool = eqx.field(static=True)

    def product(
        self,
        left: Float[Array, "rows terms"],
        right: Float[Array, "terms columns"],
        start: Array | None = None,
    ) -> Float[Array, "rows columns"]:
        """The product, joined with `start` in each row if that is given."""
        dtype = np.promote_types(left.dtype, right.dtype)
        neutral = float(self.dual != self.residual)
        start = jnp.full(right.shape[1], neutral if start is None else start, dtype)
        # A user's function may close over traced numbers, which a custom derivative would miss.
        product = _product if isinstance(self.tnorm, Custom) else _product_by_winners
        return product(*cast((self, left, right), dtype), start)

    def join(self, a: Array, b: Array) -> Array:
        """The max or min."""
        return at_least(b, a) if self.dual == self.residual else at_most(b, a)

    def prepare(self, a: Array) -> PyTree:
        """A block of the left matrix, in the form that `connect` takes."""
        return self.tnorm.premise(a) if self.residual and not self.dual else a

    def connect(self, a: Array, b: Array) -> Array:
        """The connective."""
        if self.residual:
            return (self.tnorm.coimplication if self.dual else self.tnorm.conclude)(a, b)
        return self.tnorm.conorm(a, b) if self.dual else self.tnorm(a, b)


def _product(composition: Composition, left: Array, right: Array, start: Array) -> Array:
    first = jnp.broadcast_to(start, (len(left), len(start)))
    return _fold(composition, left, right, first, lambda total, x, _: composition.join(x, total))


_product_by_winners = jax.custom_jvp(_product)


@_product_by_winners.defjvp
def _derivative(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Each entry is one of its terms, so only that one is differentiated."""
    composition, left, right, start = lax.stop_gradient(primals)
    total = _product_by_winners(*primals)
    found = lax.stop_gradient(total)
    # The two passes may round differently; a dual's terms are differences from 1.
    rounding = 8 * jnp.finfo(found.dtype).eps * (1 if composition.dual else found)

    def note(winners: Array, x: Array, term: Array) -> Array:
        return jnp.where(jnp.abs(x - found) <= rounding, term, winners)

    winners = _fold(composition, left, right, jnp.zeros(found.shape, jnp.int32), note)
    unbeaten = found == start[None]

    def winning(composition: Composition, left: Array, right: Array, start: Array) -> Array:
        a, b = jnp.take_along_axis(left, winners, 1), jnp.take_along_axis(right, winners, 0)
        return jnp.where(unbeaten, start[None], composition.connect(composition.prepare(a), b))

    return total, jax.jvp(winning, primals, tangents)[1]


def _fold(
    composition: Composition, left: Array, right: Array, first: Array, merge: Callable[..., Array]
) -> Array:
    """`merge(so_far, term's values, term's number)` over every term, which may come twice."""
    terms, own = len(right), isinstance(composition.tnorm, Custom)
    block = 1 if own else min(_BLOCK * (1 + composition.residual), terms)

    def turn(carry: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        at, so_far = jnp.minimum(carry[0], terms - block), carry[1]  # the last block overlaps
        columns = composition.prepare(lax.dynamic_slice_in_dim(left, at, block, axis=1))
        rows = lax.dynamic_slice_in_dim(right, at, block)
        for term in range(block):
            column = jax.tree.map(itemgetter((slice(None), term, None)), columns)
            so_far = merge(so_far, composition.connect(column, rows[term, None]), at + term)
        return (at + block, so_far), None

    return repeat(turn, (jnp.int32(0), first), -(-terms // block))[0][1]
