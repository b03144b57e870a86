"""Reading a traced computation: the memory that one item of it touches, and its constants."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.extend.core as jax_core

from jaxneuro.core.arrays import size_in_bytes

_LAPACK = {"cholesky", "eig", "eigh", "geqrf", "lu", "qr", "schur", "svd", "triangular_solve"}


class Footprint(NamedTuple):
    """Sizes in bytes, for one item."""

    hot: int  # the largest array that a loop computes on every turn
    peak: int  # the largest array of all
    calls_python: bool
    matrix_side: int  # of the largest matrix handed to LAPACK
    matrices: int  # the most handed over at once


def footprint(jaxpr: Any) -> Footprint:
    """Measure a jaxpr. Without a loop, its largest array counts as hot."""
    hot, peak, calls_python, side, matrices = 0, 1, False, 0, 0
    for equation, in_loop, is_leaf in _equations(jaxpr, in_loop=False):
        size = max((size_in_bytes(var.aval) for var in equation.outvars), default=0)
        peak = max(peak, size)
        if in_loop and is_leaf:
            hot = max(hot, size)
        calls_python |= "callback" in equation.primitive.name
        if equation.primitive.name in _LAPACK:
            shape = equation.invars[0].aval.shape
            side, matrices = max(side, *shape[-2:]), max(matrices, math.prod(shape[:-2]))
    return Footprint(hot or peak, peak, calls_python, side, matrices)


def _equations(jaxpr: Any, in_loop: bool) -> Iterator[tuple[Any, bool, bool]]:
    for equation in jaxpr.eqns:
        inner = list(jax_core.jaxprs_in_params(equation.params))
        yield equation, in_loop, not inner
        for body in inner:
            yield from _equations(body, in_loop or equation.primitive.name in ("scan", "while"))


def constants(traced: Any) -> Iterator[Any]:
    """Every array built into a closed jaxpr, however deeply."""
    yield from traced.consts
    for equation, _, _ in _equations(traced.jaxpr, in_loop=False):
        yield from (var.val for var in equation.invars if isinstance(var, jax_core.Literal))
        for parameter in equation.params.values():
            for inner in parameter if isinstance(parameter, tuple) else [parameter]:
                yield from getattr(inner, "consts", ())
