"""How long an orbit stays in a region."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from jaxneuro.core.control_flow import times
from jaxneuro.core.result import Result, Status
from jaxneuro.core.stragglers import only_if
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.unpacked import Parts, Unpacked, unpack

_FIRST_STRETCH, _GROWTH = 8, 4


class Escape(Result):
    """The outcome of `escape_time`. It is not `ok` if the orbit had not left by the end.

    Attributes:
        time: The steps taken to the first state outside; infinite if there was none.
        state: That state, which tells the way out; or else the last one.
    """

    time: Float[Array, ""]
    state: Array


def escape(
    map: DiscreteMap, x0: Array, steps: int, region: Callable[[PyTree], Array] | Array
) -> Escape:
    """`escape_time` at the precision of `x0`, for a test or the two corners of a box."""
    layout = Unpacked(map, x0.shape)

    def is_inside(parts: Parts) -> Bool[Array, ""]:
        if callable(region):
            with jax.numpy_dtype_promotion("standard"):  # the state's dtype is our choice
                return jnp.all(region(map.own_state(layout.pack(parts)))) & ~layout.diverged(parts)
        walls = zip(parts, unpack(region[0]), unpack(region[1]), strict=True)
        return jnp.all(jnp.stack([jnp.all((low <= x) & (x <= high)) for x, low, high in walls]))

    def step(state: tuple[Parts, Array]) -> tuple[Parts, Array]:
        (parts, taken), stays = state, is_inside(state[0])
        ahead = layout.step(parts, taken)
        parts = tuple(jnp.where(stays, new, old) for new, old in zip(ahead, parts, strict=True))
        return parts, taken + stays.astype(jnp.int32)

    # Most orbits leave early, so ever longer stretches are taken only by those that remain.
    state, done, length = (unpack(x0), jnp.int32(0)), 0, _FIRST_STRETCH
    while done < steps:
        length = min(length, steps - done)
        state = only_if(is_inside(state[0]), functools.partial(times, length, step), state)
        done, length = done + length, length * _GROWTH
    x, left = layout.pack(state[0]), ~is_inside(state[0])
    failure = jnp.where(left, np.int32(Status.DIVERGED), np.int32(Status.UNCONVERGED))
    left &= ~jnp.isnan(x).any()
    time = jnp.where(left, state[1].astype(x.dtype), jnp.inf)
    return Escape(time, x, status=jnp.where(left, np.int32(Status.STOPPED), failure))
