"""A sparse matrix laid out for repeated products with a batch of vectors."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxneuro.core.arrays import Numbers, is_traced, widen
from jaxneuro.core.control_flow import scan
from jaxneuro.core.kernels import unfused

_WIDEST = 48  # each slot is written out in the compiled product
_OVERFLOW_WIDTH = 8


class _Slots(eqx.Module):
    """Equally many entries for each of some rows, padded with zeros."""

    columns: Int[Array, "slots rows"]
    values: Float[Array, "slots rows"]


@jax.jit
def _product(slots: _Slots, x: Array) -> Array:
    def add(total: Array, slot: tuple[Array, Array]) -> tuple[Array, None]:
        columns, values = slot
        picked = x.at[columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return total + widen(values, picked) * picked, None

    # Written out, a batch's product is one pass; a lone vector's is not worth the compiling.
    total = jnp.zeros((slots.columns.shape[1], *x.shape[1:]), jnp.result_type(slots.values, x))
    return scan(add, total, (slots.columns, slots.values), unroll=x.ndim > 1)[0]


class SparseMatrix(eqx.Module):
    """Each row's first entries in a table, and those of the long rows in pieces that are added on.

    The table needs no scattering, which makes the product several times faster on the CPU.
    """

    head: _Slots = eqx.field(repr=False)
    overflow: _Slots = eqx.field(repr=False)
    overflow_rows: Int[Array, " pieces"] = eqx.field(repr=False)

    def __init__(self, rows: np.ndarray, columns: np.ndarray, values: Numbers, size: int) -> None:
        order, lengths = np.argsort(rows, kind="stable"), np.bincount(rows, minlength=size)
        usual = -(-int(np.quantile(lengths, 0.75)) // 4) * 4  # the same for similar graphs
        width = max(min(usual, int(lengths.max()), _WIDEST), 1)
        starts, ends = np.cumsum(lengths) - lengths, np.cumsum(lengths)
        xp = jnp if is_traced(values) else np
        columns = np.pad(columns[order], (0, 1)).astype(np.int32)
        values = xp.pad(values[order], (0, 1))

        def slots(first: np.ndarray, end: np.ndarray, count: int) -> _Slots:
            entries = first + np.arange(count)[:, None]
            entries = np.where(entries < end, entries, len(order))
            return _Slots(columns[entries], values[entries])  # type: ignore[arg-type]

        pieces = -(-np.maximum(lengths - width, 0) // _OVERFLOW_WIDTH)
        owners = np.repeat(np.arange(size), pieces)
        # Empty pieces round up their number, so that similar graphs share compiled code.
        owners = np.pad(owners, (0, -len(owners) % (size // 16 + 1)), constant_values=size - 1)
        number = np.arange(len(owners)) - (np.cumsum(pieces) - pieces)[owners]
        self.head = slots(starts, ends, width)
        self.overflow = slots(
            starts[owners] + width + _OVERFLOW_WIDTH * number, ends[owners], _OVERFLOW_WIDTH
        )
        self.overflow_rows = owners.astype(np.int32)  # type: ignore[assignment]

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.head.values.shape[-1]

    @property
    def width(self) -> int:
        """The entries in most rows."""
        return self.head.values.shape[-2]

    @property
    def dtype(self) -> np.dtype:
        return self.head.values.dtype

    def __matmul__(self, x: Float[Array, "size *lanes"]) -> Float[Array, "size *lanes"]:
        # XLA would compute a batch's entries anew for every row that reads them.
        product = unfused(_product) if x.ndim > 1 else _product
        return self._gathered(product(self.head, x), product(self.overflow, x))

    def __pow__(self, power: int) -> SparseMatrix:
        """Each entry to this power."""
        tables = self.head.values**power, self.overflow.values**power
        return eqx.tree_at(lambda m: (m.head.values, m.overflow.values), self, tables)

    def padded(self, size: int) -> SparseMatrix:
        """With empty rows and columns up to this size, and a round number of pieces."""
        pieces = -len(self.overflow_rows) % (size // 4)
        xp = jnp if is_traced(self) else np

        def longer(slots: _Slots, more: int) -> _Slots:
            return jax.tree.map(lambda x: xp.pad(x, ((0, 0), (0, more))), slots)

        tables = longer(self.head, size - self.size), longer(self.overflow, pieces)
        rows = xp.pad(self.overflow_rows, (0, pieces), constant_values=size - 1)
        return eqx.tree_at(lambda m: (m.head, m.overflow, m.overflow_rows), self, (*tables, rows))

    def entries(self) -> Array:
        """The stored values, zeros of padding among them."""
        parts = [self.head.values.ravel(), self.overflow.values.ravel()]
        return (jnp if is_traced(parts) else np).concatenate(parts)

    def triples(self) -> tuple[Array, Array, Array]:
        """The row, the column and the value of each of `entries`."""
        owners = jnp.arange(self.size, dtype=jnp.int32), self.overflow_rows
        tables = self.head, self.overflow
        rows = [jnp.tile(own, len(x.columns)) for own, x in zip(owners, tables, strict=True)]
        columns = jnp.concatenate([jnp.ravel(x.columns) for x in tables])
        return jnp.concatenate(rows), columns, jnp.asarray(self.entries())

    def diagonal(self) -> Float[Array, " size"]:
        def own(slots: _Slots, rows: Array) -> Array:
            return jnp.where(slots.columns == rows[None], slots.values, 0).sum(axis=0)

        return self._gathered(
            own(self.head, jnp.arange(self.size, dtype=jnp.int32)),
            own(self.overflow, self.overflow_rows),
        )

    def _gathered(self, head: Array, overflow: Array) -> Array:
        if len(overflow) == 0:
            return head
        return head.at[self.overflow_rows].add(
            overflow, indices_are_sorted=True, mode="promise_in_bounds"
        )
