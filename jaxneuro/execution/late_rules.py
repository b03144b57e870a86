"""Rules for a `vmap` or `grad` that arrives late, after the work has been traced.

That happens whenever a `jit` or a `scan` stands in between, as in every sweep. JAX then rebuilds
each operation in the caller's setting. With x64 off, a matrix product, among others, drops to
float32. Along an explicit mesh's axis, JAX cannot batch an indexing or a loop.
"""

import functools
from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import x64_enabled
from jaxneuro.core.rules import Function, PartialJVP, with_batching, with_derivative
from jaxneuro.core.tracing import hoist_all
from jaxneuro.execution.forms import split
from jaxneuro.execution.meshes import gathered
from jaxneuro.execution.spreading import spread


def with_late_rules(compute: Callable[[], PyTree]) -> PyTree:
    """Trace `compute()`, with rules that restore today's x64 flag and share out a batch.

    A derivative by a few numbers is taken in forward mode.
    """
    (fn, captured), x64 = hoist_all(lambda: split(compute())), x64_enabled()

    def derivative(primals: tuple[Array, ...], tangents: tuple) -> tuple[PyTree, PyTree]:
        with jax.enable_x64(x64):
            partial = PartialJVP.of(fn, primals, tangents)
            if partial.is_few:
                return partial.jvp_by_jacobian(with_late_rules)
            outcome, push = with_late_rules(lambda: _linearised(partial))
            residuals, structure = jax.tree.flatten(push)

            def apply(*inputs: Array) -> list[Array]:
                push = jax.tree.unflatten(structure, inputs[: len(residuals)])
                return push(*inputs[len(residuals) :])

            changes = iter(_linear_p.bind(*residuals, *partial.direction, apply=apply, x64=x64))
            return outcome, jax.tree.map(
                lambda x: next(changes) if eqx.is_inexact_array(x) else _still(x), outcome
            )

    arrays, outcome = with_derivative(_with_batching(fn, x64), derivative)(*captured)
    return outcome.filled(arrays)


def _linearised(partial: PartialJVP) -> tuple[PyTree, Function]:
    def moving(*point: Array) -> tuple[list[Array], PyTree]:
        outcome = partial.fn(*point)
        return list(filter(eqx.is_inexact_array, jax.tree.leaves(outcome))), outcome

    _, push, outcome = jax.linearize(moving, *partial.point, has_aux=True)
    return outcome, push


def _still(array: Array) -> np.ndarray:
    return np.zeros(array.shape, jax.dtypes.float0)


def _with_batching(fn: Function, x64: bool) -> Function:
    def batch(in_axes: list[int | None], *arrays: Array) -> PyTree:
        with jax.enable_x64(x64):
            return gathered(_with_batching(spread(fn, in_axes, arrays), x64), in_axes, arrays)

    def call(*arrays: Array) -> PyTree:
        with jax.enable_x64(x64):
            return with_batching(fn, batch)(*arrays)

    return call


# `apply(*inputs)`, linear in its tangents. JAX's own custom rules allow either forward mode or a
# transpose of one's own, and this needs both.
_linear_p = Primitive("late_linear")
_linear_p.multiple_results = True


def _apply(*inputs: Array, apply: Function, x64: bool) -> list[Array]:
    with jax.enable_x64(x64):
        return apply(*inputs)


def _batch(
    inputs: Sequence[Array], axes: Sequence[int | None], apply: Function, x64: bool
) -> tuple:
    bind = functools.partial(_linear_p.bind, apply=jax.vmap(apply, tuple(axes)), x64=x64)
    outputs = gathered(bind, axes, inputs)
    return outputs, [0] * len(outputs)


def _differentiate(
    inputs: Sequence[Array], tangents: Sequence[Array], apply: Function, x64: bool
) -> tuple:
    with jax.enable_x64(x64):
        return jax.jvp(apply, list(inputs), list(map(ad.instantiate_zeros, tangents)))


def _transpose(
    cotangents: Sequence[Array], *inputs: Array, apply: Function, x64: bool
) -> list[Array | None]:
    wanted = [x.aval for x in inputs if ad.is_undefined_primal(x)]  # type: ignore[attr-defined]

    def linear(*tangents: Array) -> list[Array]:
        given = iter(tangents)
        return apply(*(next(given) if ad.is_undefined_primal(x) else x for x in inputs))

    def pull_back() -> tuple[Array, ...]:
        zeros = [ad.instantiate_zeros(ad.Zero(kind)) for kind in wanted]
        return jax.vjp(linear, *zeros)[1](list(map(ad.instantiate_zeros, cotangents)))

    with jax.enable_x64(x64):
        pulled = iter(with_late_rules(pull_back))
    return [next(pulled) if ad.is_undefined_primal(x) else None for x in inputs]


_linear_p.def_impl(_apply)
_linear_p.def_abstract_eval(
    lambda *kinds, **rules: jax.make_jaxpr(functools.partial(_apply, **rules))(*kinds).out_avals
)
mlir.register_lowering(_linear_p, mlir.lower_fun(_apply, multiple_results=True))
batching.primitive_batchers[_linear_p] = _batch
ad.primitive_jvps[_linear_p] = _differentiate
ad.primitive_transposes[_linear_p] = _transpose
