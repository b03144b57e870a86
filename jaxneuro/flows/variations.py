"""A flow over a stretch of time, and its derivatives by the variational equations."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxneuro.core.arrays import widen, x64_enabled
from jaxneuro.core.control_flow import varying, varying_axes
from jaxneuro.core.rules import PartialJVP, with_derivative
from jaxneuro.core.tracing import hoist
from jaxneuro.flows.flow import VectorField
from jaxneuro.flows.goals import Until
from jaxneuro.flows.integration import Carried, Integrator, Pace, integrated
from jaxneuro.maps.frames import total
from jaxneuro.maps.unpacked import Parts, pack, unpack

Rate = Callable[[Parts, Array], Parts]

MOST_WRITTEN_OUT = 6  # vectors; more are the rows of a matrix


def rate_of(flow: VectorField, shape: tuple[int, ...], start: Array, duration: Array) -> Rate:
    """The field on an unpacked state, in a time that runs from 0 to 1 over the `duration`."""

    def rate(x: Parts, s: Array) -> Parts:
        return tuple(duration * part for part in unpack(flow(pack(x, shape), start + s * duration)))

    return rate


def as_vectors(rows: Float[Array, "count dim"]) -> PyTree:
    """Tangent vectors as `Carried` holds them."""
    return list(map(unpack, rows)) if len(rows) <= MOST_WRITTEN_OUT else jnp.asarray(rows)


def as_matrix(vectors: PyTree) -> Float[Array, "count dim"]:
    """The inverse of `as_vectors`."""
    return jnp.stack([pack(x, (-1,)) for x in vectors]) if isinstance(vectors, list) else vectors


def pushed(push: Callable[..., Parts], vectors: PyTree, *others: Array) -> PyTree:
    """`push(vector, *other)` for each vector, with its row of each of the `others`."""
    if isinstance(vectors, list):
        return [push(vector, *(x[i] for x in others)) for i, vector in enumerate(vectors)]
    return jax.vmap(lambda row, *rest: pack(push(unpack(row), *rest), (-1,)))(vectors, *others)


def linearised(fn: Callable[..., Parts], *point: PyTree) -> tuple[Parts, Callable[..., Parts]]:
    """`jax.linearize`, for directions that may be constants under `shard_map`."""
    value, push = jax.linearize(fn, *varying(point, axes := varying_axes(point)))
    return value, lambda *direction: push(*varying(direction, axes))


def divergence(push: Callable[[Parts], Parts], like: Array) -> Float[Array, ""]:
    """The trace of the Jacobian that `push` applies."""
    axes = np.eye(like.size, dtype=like.dtype)
    return total(pack(push(unpack(axis)), (-1,))[i] for i, axis in enumerate(axes))  # type: ignore[arg-type]


def log_volume(integrator: Integrator, rate: Rate, x: Array) -> Float[Array, ""]:
    """The logarithm of the factor by which volumes at `x` grow: the integral of the divergence."""

    def with_divergence(state: Carried, s: Array) -> Carried:
        slope, push = linearised(lambda x: rate(x, s), state.point)
        return Carried(slope, (), (divergence(push, x),))

    start = Carried(unpack(x), (), (jnp.zeros((), x.dtype),))
    return _over_the_stretch(integrator, with_divergence, start, x).sums[0]


def evolved(integrator: Integrator, rate: Rate, x: Array, known: Array | None = None) -> Array:
    """Where `x` is at the end of the stretch, unless that is `known` and only needs derivatives.

    These come from tangent vectors with their own control of error, which the steps of the orbit
    alone would not give near a rest point. There is one for each number that varies.
    """
    closed, captured = hoist(lambda pair: rate(*pair), (unpack(x), jnp.zeros((), x.dtype)))
    x64 = x64_enabled()

    def end(x: Array, known: Array | None, *constants: Array) -> Array:
        if known is not None:
            return known

        def plain(state: Carried, s: Array) -> Carried:
            return Carried(closed((state.point, s), *constants))

        return pack(_over_the_stretch(integrator, plain, Carried(unpack(x)), x).point, x.shape)

    def derivative(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        with jax.enable_x64(x64):
            (x, _, *constants), (dx, _, *changes) = primals, tangents
            field = PartialJVP.of(lambda *c: c, constants, changes)
            start = PartialJVP.of(lambda x: x, [x], [dx]).direction
            moved = [jnp.ravel(part).astype(x.dtype) for part in start + field.direction]
            if not moved:
                return custom(*primals), jnp.zeros_like(x)
            columns = _columns(integrator, closed, x, bool(start), field)
            change = jnp.sum(columns * widen(jnp.concatenate(moved), columns), axis=0)
            return custom(*primals), change.reshape(x.shape)

    custom = with_derivative(end, derivative)
    return custom(x, lax.stop_gradient(known), *captured)


def _columns(
    integrator: Integrator, closed: Callable, x: Array, from_the_start: bool, field: PartialJVP
) -> Float[Array, "inputs dim"]:
    """The end's derivative by the start, and each moving number of the field."""
    sizes = [x.size * from_the_start, *(part.size for part in field.point)]
    first, *others = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1], axis=1)
    first = first if from_the_start else np.zeros((len(first), x.size))
    directions: Sequence = [
        rows.reshape(-1, *part.shape).astype(part.dtype)
        for rows, part in zip(others, field.point, strict=True)
    ]

    def variational(state: Carried, s: Array) -> Carried:
        def rate(x: Parts, *moving: Array) -> Parts:
            return closed((x, s), *field.fn(*moving))

        slope, push = linearised(rate, state.point, *field.point)
        return Carried(slope, pushed(push, state.vectors, *directions))

    start = Carried(unpack(x), as_vectors(first.astype(x.dtype)))  # type: ignore[arg-type]
    return as_matrix(_over_the_stretch(integrator, variational, start, x).vectors)


def _over_the_stretch(integrator: Integrator, rate: Callable, start: Carried, x: Array) -> Carried:
    return integrated(integrator, rate, start, Pace.at_first(x, 1), Until(jnp.ones((), x.dtype)))[0]
