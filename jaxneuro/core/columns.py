"""A user's function of one point, at every column of a table."""

import math
from collections.abc import Callable

import jax
from jaxtyping import Array, Float

from jaxneuro.core.jaxprs import Equation, Replacement, applied, contains, evaluate, rewritten
from jaxneuro.core.kernels import unfused

_FEWEST_TERMS = 256  # in a whole table, for a further kernel to pay


def at_each_column(
    fn: Callable[[Array], Array], points: Float[Array, "dim points"]
) -> Float[Array, " points"]:
    """`vmap(fn, 1)(points)`, with the terms of each sum computed before they are added up.

    A CPU would otherwise compute them inside the sum, down each column and a number at a time.
    """
    program = jax.make_jaxpr(jax.vmap(fn, 1))(points)
    has_loops = contains(program, "scan") or contains(program, "while")
    if jax.default_backend() == "cpu" and not has_loops:
        with jax.enable_x64(True):
            program = rewritten(program, _apart_from_its_terms)
    return evaluate(program, points)[0]


def _apart_from_its_terms(equation: Equation) -> Replacement | None:
    if equation.primitive.name not in ("reduce_sum", "reduce_prod", "reduce_max", "reduce_min"):
        return None
    shape = equation.invars[0].aval.shape
    if len(shape) - 1 in equation.params["axes"] or math.prod(shape) < _FEWEST_TERMS:
        return None
    return unfused(lambda terms: applied(equation, terms))
