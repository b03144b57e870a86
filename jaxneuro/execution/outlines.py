"""Telling whether two traced programs are the same."""

import hashlib
from collections.abc import Hashable
from pathlib import Path

import jax
import jax.extend.core as jax_core
import numpy as np
from jaxtyping import PyTree

from jaxneuro.core.arrays import to_host
from jaxneuro.core.jaxprs import Jaxpr

_FIXED_SOURCES = str(Path(__file__).parents[1]), str(Path(jax.__file__).parent)
_LARGEST_HASHED = 2**14  # entries; a larger JAX array, which cannot change, is known by itself


class Same:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def outline(program: Jaxpr, owner: object) -> Hashable:
    """A value that is equal for closed jaxprs that compute the same.

    What a program does not show, such as a callback's code or a derivative rule, counts as the
    same only for the same `owner`.
    """
    numbers = {var: i for i, var in enumerate([*program.constvars, *program.invars])}

    def read(var: jax_core.Var | jax_core.Literal) -> Hashable:
        return _constant(var.val) if isinstance(var, jax_core.Literal) else numbers[var]

    lines: list[Hashable] = [tuple(map(_constant, program.consts))]
    lines.append(tuple(var.aval for var in numbers))
    for equation in program.eqns:
        lines.append((equation.primitive, *map(read, equation.invars), _settings(equation, owner)))
        for var in equation.outvars:
            numbers[var] = len(lines), len(numbers)  # type: ignore[assignment]
    return *lines, tuple(map(read, program.outvars))


def _settings(equation: jax_core.JaxprEqn, owner: object) -> Hashable:
    name, parameters = equation.primitive.name, equation.params
    if name == "jit":  # JAX keeps one program for each compiled function and signature
        return Same(parameters["jaxpr"])
    if "callback" in name:
        return Same(owner), tuple(var.aval for var in equation.outvars)
    if name.startswith("custom_") and (
        primal := parameters.get("call_jaxpr", parameters.get("call"))
    ):
        source = primal.debug_info.func_filename or ""
        return outline(primal, owner), source.startswith(_FIXED_SOURCES) or Same(owner)
    return tuple((key, _setting(value, owner)) for key, value in parameters.items())


def _setting(value: object, owner: object) -> Hashable:
    if hasattr(value, "eqns"):
        return outline(value, owner)
    if isinstance(value, tuple | list):
        return tuple(_setting(item, owner) for item in value)
    unseen = callable(value) and not isinstance(value, type)
    return Same(owner) if unseen or not isinstance(value, Hashable) else value


def _constant(value: PyTree) -> Hashable:
    if isinstance(value, jax.core.Tracer):
        return object()  # it belongs to one trace, and equals nothing
    if isinstance(value, jax.Array) and value.size > _LARGEST_HASHED:
        return Same(value)
    with jax.core.eval_context():  # reading a key's bits would else be traced
        array = np.ascontiguousarray(to_host(value))
    return jax.typeof(value), hashlib.sha1(
        array.reshape(-1).view(np.uint8).data, usedforsecurity=False
    ).digest()
