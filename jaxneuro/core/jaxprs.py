"""Reading and rewriting traced programs."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params
from jaxtyping import Array

type Jaxpr = Any
type Equation = Any  # JAX types its variables too loosely to show their shapes
type Replacement = Callable[..., Sequence[Array]]

_rewritten_parts: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()  # for each `replace`


def evaluate(program: Jaxpr, *inputs: Array) -> list[Array]:
    """Run or trace a program."""
    return jax.core.eval_jaxpr(program, program.consts, *inputs)


def applied(equation: Equation, *inputs: Array) -> list[Array]:
    """The results of one operation on these inputs."""
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
    return results if primitive.multiple_results else [results]


def contains(program: Jaxpr, name: str) -> bool:
    """Whether an operation of this name is anywhere in the program."""
    return any(
        equation.primitive.name == name
        or any(contains(body, name) for body in jaxprs_in_params(equation.params))
        for equation in program.eqns
    )


def scan_layout(equation: Equation) -> tuple[int, int]:
    """How many of a scan's inputs are constants, and how many of the next are its carry."""
    body = equation.params["jaxpr"]

    def unstacked(outer: Sequence, inner: Sequence) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    carried = unstacked(equation.outvars, body.outvars)
    return unstacked(equation.invars, body.invars) - carried, carried


def rewritten(program: Jaxpr, replace: Callable[[Equation], Replacement | None]) -> Jaxpr:
    """The program with `replace(equation)` in place of each operation for which it is not `None`.

    A part gives the same object each time, itself if nothing changes, so caches still know it.
    """
    seen = _rewritten_parts.setdefault(replace, weakref.WeakKeyDictionary())

    def within(value: Jaxpr) -> Jaxpr:
        if isinstance(value, tuple):
            items = list(map(within, value))
            return value if _are_same(items, value) else tuple.__new__(type(value), items)
        if not hasattr(value, "eqns"):
            return value
        if value not in seen:
            equations = list(map(changed, value.eqns))
            is_same = _are_same(equations, value.eqns)
            # Kept as its own value, a part would never be freed.
            seen[value] = None if is_same else value.replace(eqns=equations)
        return seen[value] or value

    def changed(equation: Equation) -> Equation:
        if (fn := replace(equation)) is not None:
            (call,) = jax.make_jaxpr(jax.jit(fn))(*(var.aval for var in equation.invars)).eqns
            return call.replace(invars=equation.invars, outvars=equation.outvars)
        parameters = {name: within(value) for name, value in equation.params.items()}
        unchanged = _are_same(list(parameters.values()), list(equation.params.values()))
        return equation if unchanged else equation.replace(params=parameters)

    return within(program)


def _are_same(these: Sequence[object], those: Sequence[object]) -> bool:
    return all(a is b for a, b in zip(these, those, strict=True))
