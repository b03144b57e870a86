"""Operations that JAX cannot lower in 64 bits once the x64 context has closed, and stand-ins."""

import functools
from collections.abc import Sequence

import jax
import jax.extend.core as jax_core
import jax.numpy as jnp
from jax.extend.random import threefry_prng_impl
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from jaxneuro.core.jaxprs import Equation, Replacement
from jaxneuro.core.numerics import argmin
from jaxneuro.core.rules import PartialJVP

# JAX writes these out in Python only as it lowers them. Each acts on single numbers.
_SPECIAL_FUNCTIONS = frozenset(
    """bessel_i0e bessel_i1e digamma erf erf_inv erfc igamma igamma_grad_a igammac lgamma polygamma
    regularized_incomplete_beta zeta""".split()  # noqa: SIM905
)


def stand_in(equation: Equation) -> Replacement | None:
    """What to compute in place of this operation, if anything."""
    return _without_argmax(equation) or _without_wide_draws(equation) or _lowered_in_x64(equation)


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


def _without_wide_draws(equation: Equation) -> Replacement | None:
    """A draw of 64 bits, by a generator that is traced now."""
    if equation.primitive.name != "random_bits" or equation.params["bit_width"] != 64:
        return None
    keys: PyTree = equation.invars[0].aval
    if "fry" not in str(keys.dtype):
        return None

    def draw(keys: Array) -> list[Array]:
        def one(words: Array) -> Array:
            return threefry_prng_impl.random_bits(words, 64, equation.params["shape"])

        return [
            functools.reduce(lambda fn, _: jax.vmap(fn), keys.shape, one)(jax.random.key_data(keys))
        ]

    return draw


def _lowered_in_x64(equation: Equation) -> Replacement | None:
    if equation.primitive.name not in _SPECIAL_FUNCTIONS:
        return None
    fn = functools.partial(equation.primitive.bind, **equation.params)
    return lambda *inputs: [_special_p.bind(*jnp.broadcast_arrays(*inputs), fn=fn)]


def _lower(context: mlir.LoweringRuleContext, *inputs: PyTree, fn: Replacement) -> PyTree:
    with jax.enable_x64(True):
        return mlir.lower_fun(fn, multiple_results=False)(context, *inputs)


def _differentiate(primals: Sequence[Array], tangents: Sequence, fn: Replacement) -> PyTree:
    partial = PartialJVP.of(fn, primals, tangents)
    return jax.jvp(partial.fn, partial.point, partial.direction)


def _batch(inputs: Sequence[Array], axes: Sequence[int | None], fn: Replacement) -> PyTree:
    stacked = jax.vmap(lambda *inputs: inputs, tuple(axes))(*inputs)
    return _special_p.bind(*stacked, fn=fn), 0


_special_p = jax_core.Primitive("special_function_in_x64")
_special_p.def_impl(lambda *inputs, fn: fn(*inputs))
_special_p.def_abstract_eval(lambda *types, fn: types[-1])
mlir.register_lowering(_special_p, _lower)
ad.primitive_jvps[_special_p] = _differentiate
batching.primitive_batchers[_special_p] = _batch
