"""Compositions as the memories call them: small ones whole, and large ones by rows."""

from jaxtyping import Array, Float, Int

from jaxneuro.execution import Job, Layout, run_batch, run_compiled
from jaxneuro.fuzzy.composition import Composition

WORTH_THREADS = 2**25  # operations


def compose(
    composition: Composition,
    left: Float[Array, "rows terms"],
    right: Float[Array, "terms columns"],
    start: Array | None = None,
) -> Float[Array, "rows columns"]:
    """The product, joined with `start` in each row if that is given."""
    if left.size * right.shape[1] < WORTH_THREADS:
        return run_compiled(Composition.product, composition, left, right, start)
    return run_batch(_Rows(composition, left, right, start), len(left), unit="pattern")


class _Rows(Job):
    composition: Composition
    left: Array
    right: Array
    start: Array | None

    def one(self, index: Int[Array, ""]) -> Array:
        return self.many(index[None])[0]

    def many(self, indices: Int[Array, " chunk"]) -> Array:
        return self.composition.product(self.left[indices], self.right, self.start)

    @property
    def layout(self) -> Layout:
        return Layout(lanes=64)
