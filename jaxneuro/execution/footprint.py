"""Reading a traced program: the memory that one item touches, and the time that it may take."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jax.extend.core import Literal, Var, jaxprs_in_params
from jaxtyping import ArrayLike

from jaxneuro.core.arrays import size_in_bytes
from jaxneuro.core.jaxprs import Equation, Jaxpr, scan_layout
from jaxneuro.core.kernels import OPEN_ENDED
from jaxneuro.core.numerics import lone_product_by_sums
from jaxneuro.execution.device import Device
from jaxneuro.execution.lapack import is_lapack, work_for_each_matrix

_IN_PLACE = ("dynamic_update_slice", "scatter")


class Footprint(NamedTuple):
    """Sizes in bytes, for one item. What all the items share does not count."""

    hot: int  # the largest array that a loop computes on every turn
    peak: int  # the largest array of all
    calls_python: bool
    matrix_side: int  # of the largest matrix handed to LAPACK


def footprint(program: Jaxpr, differs: Sequence[bool]) -> Footprint:
    """Measure a program, given which inputs differ between items. With no loop, all is hot."""
    hot, peak, calls_python, side = 0, 1, False, 0
    own = set(itertools.compress(program.invars, differs))
    for equation, in_loop, is_own in _operations(program, own, in_loop=False):
        calls_python |= "callback" in equation.primitive.name
        if is_own:
            size = max((size_in_bytes(var.aval) for var in equation.outvars), default=0)
            peak, hot = max(peak, size), max(hot, size * in_loop)
            side = max(side, *equation.invars[0].aval.shape[-2:]) if is_lapack(equation) else side
    return Footprint(hot or peak, peak, calls_python, side)


def _operations(
    jaxpr: Jaxpr, own: set[Var], in_loop: bool
) -> Iterator[tuple[Equation, bool, bool]]:
    """Each operation, whether a loop repeats it, and whether it depends on the `own` variables."""
    for equation in jaxpr.eqns:
        name, bodies = equation.primitive.name, list(jaxprs_in_params(equation.params))
        if name == "jit" and equation.params["name"] == lone_product_by_sums.__name__:  # type: ignore[attr-defined]
            bodies = []
        given = [not isinstance(var, Literal) and var in own for var in equation.invars]
        depends, loops = any(given), name in ("scan", "while")
        if depends and loops:  # the carry soon depends on whatever the loop reads
            shared = scan_layout(equation)[0] if name == "scan" else 0
            given[shared:] = [True] * (len(given) - shared)
        results = [depends] * len(equation.outvars)
        for body in bodies:
            # A body's inputs are the operation's last ones.
            inner = {var for var, x in zip(body.invars[::-1], given[::-1], strict=False) if x}
            yield from _operations(body, inner, in_loop or loops)
            if name == "jit":
                results = [not isinstance(var, Literal) and var in inner for var in body.outvars]
        own.update(var for var, x in zip(equation.outvars, results, strict=True) if x)
        if not bodies or name == "scan":
            yield equation, in_loop and not bodies, depends


def duration(equation: Equation, device: Device) -> float:
    """A rough guess at an operation's seconds, if every branch is its longest.

    A `while` counts as one turn, since nothing shows how many it takes.
    """
    name = equation.primitive.name
    if name == "jit" and equation.params["name"] == OPEN_ENDED:
        return 0.03
    if bodies := list(jaxprs_in_params(equation.params)):
        longest = max(sum(duration(inner, device) for inner in body.eqns) for body in bodies)
        return longest * (equation.params["length"] if name == "scan" else 1)
    if "callback" in name:
        return 1e-4 if name == "debug_callback" else 0.05  # a user's Python may be a simulation
    written = equation.invars[1:] if name.startswith(_IN_PLACE) else equation.outvars
    seconds = device.operation_time + device.byte_time * size_in_bytes([x.aval for x in written])
    if name == "dot_general":
        (summed, _), _ = equation.params["dimension_numbers"]
        terms = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        seconds += device.flop_time * terms * equation.outvars[0].aval.size
    elif is_lapack(equation):
        matrices = math.prod(equation.invars[0].aval.shape[:-2])
        seconds += matrices * (1e-7 + device.flop_time * work_for_each_matrix(equation))
    return seconds


def constants(program: Jaxpr) -> Iterator[ArrayLike]:
    """Every array built into a program, however deeply."""
    yield from program.consts
    for equation in program.eqns:
        yield from (var.val for var in equation.invars if isinstance(var, Literal))
        for parameter in equation.params.values():
            for inner in parameter if isinstance(parameter, tuple) else [parameter]:
                yield from constants(inner) if hasattr(inner, "eqns") else ()
