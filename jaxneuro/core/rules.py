"""Parts for giving a computation rules of its own under `vmap` and `grad`."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.interpreters import ad
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import widen
from jaxneuro.core.control_flow import varying, varying_axes

FEW_INPUTS = 24
"""Numbers by which a whole Jacobian is cheap in forward mode."""

Function = Callable[..., PyTree]


class PartialJVP(NamedTuple):
    """A function of those inputs that have a tangent, the inputs, and their tangents."""

    fn: Function
    point: list[Array]
    direction: list[Array]

    @classmethod
    def of(cls, fn: Function, primals: Sequence[PyTree], tangents: Sequence[PyTree]) -> PartialJVP:
        moving = [
            i
            for i, tangent in enumerate(tangents)
            if not isinstance(tangent, SymbolicZero | ad.Zero)
        ]

        def of_moving(*moved: Array) -> PyTree:
            replaced = dict(zip(moving, moved, strict=True))
            return fn(*(replaced.get(i, value) for i, value in enumerate(primals)))

        point, direction = ([jnp.asarray(x[i]) for i in moving] for x in (primals, tangents))
        return cls(of_moving, point, direction)

    @property
    def is_few(self) -> bool:
        return sum(map(jnp.size, self.point)) <= FEW_INPUTS

    def jvp(self) -> tuple[PyTree, PyTree]:
        return jax.jvp(self.fn, self.point, self.direction)

    def jvp_by_jacobian(
        self, call: Callable[[Function], PyTree] = lambda f: f()
    ) -> tuple[PyTree, PyTree]:
        """The same, leaving reverse mode only a weighted sum to transpose. `call` does the rest."""
        widest = functools.reduce(np.promote_types, (x.dtype for x in self.direction))
        weights = jnp.concatenate([jnp.ravel(x).astype(widest) for x in self.direction])
        ends = np.cumsum([x.size for x in self.point])

        def along(axis: Array) -> tuple[PyTree, list[Array | None]]:
            pieces = zip(jnp.split(axis, ends[:-1]), self.point, strict=True)
            direction = [
                varying(piece.reshape(x.shape).astype(x.dtype), varying_axes(x))
                for piece, x in pieces
            ]
            outcome, changes = jax.jvp(self.fn, self.point, direction)
            leaves = jax.tree.leaves(changes)
            return outcome, [None if x.dtype == jax.dtypes.float0 else x for x in leaves]

        def combine(value: Array, column: Array | None) -> PyTree:
            if column is None:
                return np.zeros(jnp.shape(value), jax.dtypes.float0)
            return jnp.sum(column * widen(weights, column).astype(column.dtype), axis=0)

        basis = jnp.eye(len(weights), dtype=weights.dtype)
        outcome, columns = call(lambda: jax.vmap(along, out_axes=(None, 0))(basis))
        values, structure = jax.tree.flatten(outcome)
        return outcome, jax.tree.unflatten(structure, map(combine, values, columns, strict=True))


def with_derivative(fn: Function, derivative: Callable[..., tuple[PyTree, PyTree]]) -> Function:
    """`fn`, differentiated by `derivative(primals, tangents)`, whose zeros stay symbolic."""

    # Under `shard_map` a result and its tangent must vary alike, so both follow all the inputs.
    @jax.custom_jvp
    def custom(*inputs: PyTree) -> PyTree:
        return varying(fn(*inputs), varying_axes(inputs))

    def rule(primals: tuple, tangents: tuple) -> tuple[PyTree, PyTree]:
        outcome, changes = derivative(primals, tangents)
        axes = varying_axes(primals)
        outcome = varying(outcome, axes)

        def typed(value: Array, change: Array) -> PyTree:
            still = change.dtype == jax.dtypes.float0
            return zero_from_primal(value, symbolic_zeros=True) if still else varying(change, axes)

        return outcome, jax.tree.map(typed, outcome, changes)

    custom.defjvp(rule, symbolic_zeros=True)
    return custom


def with_batching(fn: Function, batch: Function) -> Function:
    """`fn` of arrays, for which `vmap` calls `batch(in_axes, *arrays)`. It has no reverse mode."""
    custom = jax.custom_batching.custom_vmap(lambda *arrays: fn(*arrays))

    @custom.def_vmap
    def rule(size: int, batched: list[bool], *arrays: Array) -> tuple[PyTree, PyTree]:
        if not any(batched):  # only tangents are
            outputs = fn(*arrays)
            return outputs, jax.tree.map(lambda _: False, outputs)
        outputs = batch([0 if flag else None for flag in batched], *arrays)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return custom
