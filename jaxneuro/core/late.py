"""Staying in float64 when `vmap` or `grad` arrives after the x64 context has closed.

That happens whenever a `jit` or a `scan` stands in between, as in every sweep. JAX then rebuilds
each operation under the caller's flag, and a matrix product, among others, drops to float32.
"""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import is_real, is_traced
from jaxneuro.core.rules import FEW_INPUTS, Function, Moving, with_batching, with_derivative
from jaxneuro.core.tracing import hoist_all


def kept_in_float64(compute: Callable[[], PyTree], exempt: int = 0) -> PyTree:
    """Trace `compute()`, with rules that turn x64 on again.

    A derivative by a few traced numbers, besides `exempt` ones, is taken in forward mode. With
    more, there is reverse mode only.
    """
    fn, captured = hoist_all(compute)
    many = sum(x.size for x in captured if is_traced(x) and is_real(x)) - exempt > FEW_INPUTS
    return (_with_backward_pass if many else _with_forward_mode)(fn)(*captured)


def _sealed(compute: Callable[[], PyTree]) -> PyTree:
    """For the work inside a derivative, which may be batched or differentiated in its turn."""
    with jax.enable_x64(True):
        fn, captured = hoist_all(compute)
        return _with_forward_mode(fn)(*captured)


def _with_forward_mode(fn: Function) -> Function:
    def derivative(primals: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
        with jax.enable_x64(True):
            moving = Moving.of(fn, primals, tangents)
            return moving.jvp_by_jacobian(_sealed) if moving.is_few else moving.jvp()

    return with_derivative(_batched_in_float64(fn), derivative)


def _batched_in_float64(fn: Function) -> Function:
    def batch(in_axes: list[int | None], *arrays: Array) -> PyTree:
        with jax.enable_x64(True):
            return _batched_in_float64(jax.vmap(fn, tuple(in_axes)))(*arrays)

    def call(*arrays: Array) -> PyTree:
        with jax.enable_x64(True):
            return with_batching(fn, batch)(*arrays)

    return call


def _with_backward_pass(fn: Function) -> Function:
    wrapped = jax.custom_vjp(_batched_in_float64(fn))
    wrapped.defvjp(
        lambda *arrays: _sealed(lambda: jax.vjp(fn, *arrays)),
        lambda pull_back, cotangent: _sealed(lambda: pull_back(cotangent)),
    )
    return wrapped
