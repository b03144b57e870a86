"""Operations that JAX cannot lower in 64 bits once the x64 context has closed, and stand-ins."""

import functools
from collections.abc import Sequence

import jax
import jax.extend.core as jax_core
import jax.numpy as jnp
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from jaxneuro.core.jaxprs import Equation, Replacement
from jaxneuro.core.numerics import argmin
from jaxneuro.core.rules import PartialJVP

# JAX writes these out in Python only as it lowers them.
_WRITTEN_OUT_LATE = frozenset(
    """bessel_i0e bessel_i1e digamma erf erf_inv erfc igamma igamma_grad_a igammac lgamma polygamma
    random_gamma random_poisson regularized_incomplete_beta zeta""".split()  # noqa: SIM905
)


def stand_in(equation: Equation) -> Replacement | None:
    """What to compute in place of this operation, if anything."""
    return _without_argmax(equation) or _lowered_in_x64(equation)


def _without_argmax(equation: Equation) -> Replacement | None:
    """A search of 64-bit numbers, by comparisons."""
    if equation.primitive.name not in ("argmax", "argmin"):
        return None
    (axis,), extreme = equation.params["axes"], getattr(jnp, equation.primitive.name[3:])

    def search(x: Array) -> list[Array]:
        x = jax.lax.stop_gradient(x)
        found = (x == extreme(x, axis, keepdims=True)) | (x != x)  # a NaN counts as the extreme
        return [argmin(~found, axis).astype(equation.params["index_dtype"])]

    return search


def _lowered_in_x64(equation: Equation) -> Replacement | None:
    """A special function, or a draw of 64 bits."""
    name = equation.primitive.name
    if name in _WRITTEN_OUT_LATE or (name == "random_bits" and equation.params["bit_width"] == 64):
        fn = functools.partial(_results, equation.primitive, equation.params)
        return functools.partial(_in_x64_p.bind, fn=fn)
    return None


def _results(primitive: jax_core.Primitive, parameters: dict, *inputs: Array) -> list[Array]:
    with jax.enable_x64(True):
        results = primitive.bind(*inputs, **parameters)
    return results if primitive.multiple_results else [results]


def _types(*types: PyTree, fn: Replacement) -> list:
    with jax.enable_x64(True):
        return jax.make_jaxpr(fn)(*types).out_avals


def _lower(context: mlir.LoweringRuleContext, *inputs: PyTree, fn: Replacement) -> PyTree:
    with jax.enable_x64(True):
        return mlir.lower_fun(fn)(context, *inputs)


def _differentiate(primals: Sequence[Array], tangents: Sequence, fn: Replacement) -> PyTree:
    partial = PartialJVP.of(fn, primals, tangents)
    return jax.jvp(partial.fn, partial.point, partial.direction)


def _batch(inputs: Sequence[Array], axes: Sequence[int | None], fn: Replacement) -> PyTree:
    results = _in_x64_p.bind(*inputs, fn=jax.vmap(fn, tuple(axes)))
    return results, [0] * len(results)


_in_x64_p = jax_core.Primitive("lowered_in_x64")
_in_x64_p.multiple_results = True
_in_x64_p.def_impl(lambda *inputs, fn: fn(*inputs))
_in_x64_p.def_abstract_eval(_types)
mlir.register_lowering(_in_x64_p, _lower)
ad.primitive_jvps[_in_x64_p] = _differentiate
batching.primitive_batchers[_in_x64_p] = _batch
