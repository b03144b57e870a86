"""Staying in float64 when `vmap` or `grad` arrives after the x64 context has closed.

That happens whenever a `jit` or a `scan` stands in between, as in every sweep. JAX then rebuilds
each operation under the caller's flag, and a matrix product, among others, drops to float32.
"""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from jaxneuro.core.rules import Function, PartialJVP, with_batching, with_derivative
from jaxneuro.core.tracing import hoist_all
from jaxneuro.execution.forms import split


def kept_in_float64(compute: Callable[[], PyTree]) -> PyTree:
    """Trace `compute()`, with rules that turn x64 on again."""
    fn, captured = hoist_all(lambda: split(compute()))
    arrays, outcome = _with_rules(fn)(*captured)
    return outcome.filled(arrays)


def _trace_with_x64(compute: Callable[[], PyTree]) -> PyTree:
    """For the work inside a derivative, which may be batched or differentiated in its turn."""
    with jax.enable_x64(True):
        return kept_in_float64(compute)


def _with_rules(fn: Function) -> Function:
    def derivative(primals: tuple[Array, ...], tangents: tuple) -> tuple[PyTree, PyTree]:
        with jax.enable_x64(True):
            partial = PartialJVP.of(fn, primals, tangents)
            if partial.is_few:
                return partial.jvp_by_jacobian(_trace_with_x64)
            outcome, push = _trace_with_x64(lambda: _linearised(partial))
            residuals, structure = jax.tree.flatten(push)

            def apply(*inputs: Array) -> list[Array]:
                push = jax.tree.unflatten(structure, inputs[: len(residuals)])
                return push(*inputs[len(residuals) :])

            changes = iter(_linear_p.bind(*residuals, *partial.direction, apply=apply))
            return outcome, jax.tree.map(
                lambda x: next(changes) if _moves(x) else _still(x), outcome
            )

    return with_derivative(_batched_in_float64(fn), derivative)


def _linearised(partial: PartialJVP) -> tuple[PyTree, Function]:
    def moving(*point: Array) -> tuple[list[Array], PyTree]:
        outcome = partial.fn(*point)
        return list(filter(_moves, jax.tree.leaves(outcome))), outcome

    _, push, outcome = jax.linearize(moving, *partial.point, has_aux=True)
    return outcome, push


def _moves(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.inexact)


def _still(array: Array) -> np.ndarray:
    return np.zeros(array.shape, jax.dtypes.float0)


def _batched_in_float64(fn: Function) -> Function:
    def batch(in_axes: list[int | None], *arrays: Array) -> PyTree:
        with jax.enable_x64(True):
            return _batched_in_float64(jax.vmap(fn, tuple(in_axes)))(*arrays)

    def call(*arrays: Array) -> PyTree:
        with jax.enable_x64(True):
            return with_batching(fn, batch)(*arrays)

    return call


# `apply(*inputs)`, linear in its tangents. JAX's own custom rules allow either forward mode or a
# transpose of one's own, and this needs both.
_linear_p = Primitive("linear_in_float64")
_linear_p.multiple_results = True


def _apply(*inputs: Array, apply: Function) -> list[Array]:
    with jax.enable_x64(True):
        return apply(*inputs)


def _batch(inputs: Sequence[Array], axes: Sequence[int | None], apply: Function) -> tuple:
    outputs = _linear_p.bind(*inputs, apply=jax.vmap(apply, tuple(axes)))
    return outputs, [0] * len(outputs)


def _differentiate(inputs: Sequence[Array], tangents: Sequence[Array], apply: Function) -> tuple:
    with jax.enable_x64(True):
        return jax.jvp(apply, list(inputs), list(map(ad.instantiate_zeros, tangents)))


def _transpose(cotangents: Sequence[Array], *inputs: Array, apply: Function) -> list[Array | None]:
    wanted = [x.aval for x in inputs if ad.is_undefined_primal(x)]  # type: ignore[attr-defined]

    def linear(*tangents: Array) -> list[Array]:
        given = iter(tangents)
        return apply(*(next(given) if ad.is_undefined_primal(x) else x for x in inputs))

    def pull_back() -> tuple[Array, ...]:
        zeros = [ad.instantiate_zeros(ad.Zero(kind)) for kind in wanted]
        return jax.vjp(linear, *zeros)[1](list(map(ad.instantiate_zeros, cotangents)))

    pulled = iter(_trace_with_x64(pull_back))
    return [next(pulled) if ad.is_undefined_primal(x) else None for x in inputs]


_linear_p.def_impl(_apply)
_linear_p.def_abstract_eval(
    lambda *kinds, apply: jax.make_jaxpr(functools.partial(_apply, apply=apply))(*kinds).out_avals
)
mlir.register_lowering(_linear_p, mlir.lower_fun(_apply, multiple_results=True))
batching.primitive_batchers[_linear_p] = _batch
ad.primitive_jvps[_linear_p] = _differentiate
ad.primitive_transposes[_linear_p] = _transpose
