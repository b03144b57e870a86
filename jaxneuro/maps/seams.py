"""Finding the coordinates that a map wraps round, as `% 1` does, so that 0 and 1 are one point."""

import math
from collections.abc import Callable, Iterator, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal, Var
from jaxtyping import Array, Float, PyTree

from jaxneuro.core.arrays import frozen, trailing
from jaxneuro.core.jaxprs import Equation, Jaxpr, Replacement, applied, evaluate, rewritten
from jaxneuro.maps.map import DiscreteMap

type Moduli = Float[Array, " dim"] | None

# How far the result of each operation jumps, given its inputs.
_JUMPS: dict[str, Callable[..., Array | float]] = {
    "rem": lambda _, divisor: divisor,
    "floor": lambda _: 1,
    "ceil": lambda _: 1,
    "round": lambda _: 1,
    "atan2": lambda *_: math.tau,
    "select_n": lambda _, first, *others: jnp.nan_to_num(others[-1] - first, posinf=0, neginf=0),
}
_LIFTS = {
    "rem": 1,
    "floor": 0,
    "ceil": 0,
    "round": 0,
}  # times its input, once lifted
_MOST_TRIED_APART = 64  # coordinates; more are shifted all at once


def moduli_of(map: DiscreteMap, x: Array) -> Moduli:
    """The length of each coordinate that is a circle, and 0 for the others; `None` if none can be.

    The map's program shows how far its result can jump. Such a length is a coordinate's modulus
    if the map cannot tell the coordinate from itself plus that length.
    """
    return circles(map, x) if map.may_wrap else None


def circles(map: DiscreteMap, x: Array) -> Moduli:
    """`moduli_of`, even for a map with its own `difference`."""
    map = frozen(map)

    def step(flat: Array) -> Array:
        return map.step(flat.reshape(x.shape)).ravel()

    flat = lax.stop_gradient(x.ravel())
    program = jax.make_jaxpr(step)(flat)
    count = sum(1 for _ in _wraps(program))
    if count == 0:
        return None
    nothing = jnp.zeros(count, x.dtype)
    jumps = jax.jacfwd(lambda shares: _shifted(program, [flat], iter(shares))[0])(nothing)
    lengths = jnp.nan_to_num(jnp.abs(lax.stop_gradient(jumps))).T
    probe = flat + 0.05 * lengths.max(axis=0) * generic(len(flat))[0].astype(x.dtype)

    def is_period(shift: Array) -> Array:
        # Half a turn to each side, since a wrap by `where` mends only one turn.
        shares = jnp.array([-0.5, 0.5, 0.118], x.dtype)
        here, whole, part = jax.vmap(step)(probe[None] + jnp.outer(shares, shift))
        eps, effect = jnp.finfo(x.dtype).eps, jnp.abs(part - here)
        rounding = eps**0.5 * effect + 1000 * eps * (jnp.abs(here) + lengths.max(axis=0))
        return jnp.all(jnp.abs(whole - here) <= rounding) & jnp.any(effect > rounding)

    groups = np.eye(len(flat)) if len(flat) <= _MOST_TRIED_APART else np.ones((1, len(flat)))
    periods = jax.vmap(jax.vmap(is_period))(lengths[:, None] * groups[None].astype(x.dtype))
    shortest = jnp.where(periods & (lengths > 0), lengths, jnp.inf).min(axis=0)
    return jnp.where(shortest < jnp.inf, shortest, 0)


found_moduli = eqx.filter_jit(moduli_of)


def lifted(map: DiscreteMap, x: Array) -> Array:
    """The next state, if the map did not wrap it by `%`, `floor` or `round`."""

    def unwrapped(equation: Equation) -> Replacement | None:
        name = equation.primitive.name
        if name.startswith("custom_"):  # such as our cosine, which rounds for its own ends
            return lambda *x: applied(equation, *x)
        if _inner(equation) and equation.params["name"] == "remainder":
            name = "rem"
        if name not in _LIFTS or equation.outvars[0].aval.dtype.kind != "f":
            return None
        kind = equation.outvars[0].aval
        return lambda *x: [jnp.broadcast_to(_LIFTS[name] * x[0], kind.shape).astype(kind.dtype)]

    return evaluate(rewritten(jax.make_jaxpr(lambda x: map.step(x))(x), unwrapped), x)[0]


def can_jump(fn: Callable[[Array], Array], x: Array) -> bool:
    """Whether the function has an operation that could wrap its result."""
    return any(_wraps(jax.make_jaxpr(fn)(x)))


def apart(map: DiscreteMap | None, moduli: Moduli, x: PyTree, y: PyTree) -> Array:
    """`x - y` for flat states, the short way round each circle."""
    x, y = trailing(x, y), trailing(y, x)
    difference = x - y if map is None else map.difference(x, y)
    if moduli is None:
        return difference
    moduli = trailing(moduli, difference)
    return difference - moduli * jnp.round(difference / jnp.where(moduli > 0, moduli, jnp.inf))


def generic(dim: int) -> Float[np.ndarray, "2 dim"]:
    """Two directions that no symmetry of a map singles out."""
    return np.random.default_rng(0).uniform(0.3, 1, (2, dim))


def _inner(equation: Equation) -> Jaxpr | None:
    return equation.params["jaxpr"] if equation.primitive.name in ("jit", "pjit") else None


def _is_wrap(equation: Equation) -> bool:
    return equation.primitive.name in _JUMPS and equation.outvars[0].aval.dtype.kind == "f"


def _wraps(program: Jaxpr) -> Iterator[Equation]:
    for equation in program.jaxpr.eqns:
        if inner := _inner(equation):
            yield from _wraps(inner)
        elif _is_wrap(equation):
            yield equation


def _shifted(program: Jaxpr, inputs: Sequence[Array], shares: Iterator[Array]) -> list[Array]:
    """Run a program, adding to the result of each wrapping operation a share of its jump."""
    jaxpr = program.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *inputs], strict=True))

    def read(variable: Var | Literal) -> Array:
        return variable.val if isinstance(variable, Literal) else known[variable]

    for equation in jaxpr.eqns:
        arguments = list(map(read, equation.invars))
        if inner := _inner(equation):
            results = _shifted(inner, arguments, shares)
        else:
            results = applied(equation, *arguments)
        if _is_wrap(equation):
            jump = next(shares) * _JUMPS[equation.primitive.name](*arguments)
            results = [results[0] + jump.astype(results[0].dtype)]
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))
