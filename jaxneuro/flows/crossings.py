"""The next crossing of a surface, located to the integrator's accuracy."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.flows.flow import VectorField
from jaxneuro.flows.goals import Crossing
from jaxneuro.flows.integration import Carried, Integrator, Pace, integrated
from jaxneuro.flows.variations import evolved, rate_of
from jaxneuro.maps.unpacked import pack, unpack

_FIRST_STEP = 0.1  # any other unit of time costs only a few trials


def next_crossing(
    integrator: Integrator,
    flow: VectorField,
    x: Float[Array, " dim"],
    coordinate: int,
    sign: int,
    level: Array | None,
) -> tuple[Float[Array, " dim"], Float[Array, ""]]:
    """The state and the time taken, when a coordinate next crosses `level` in the way of `sign`.

    Without a level, it is the coordinate's rate that crosses 0. Both are NaN if it never does.
    """
    zero = jnp.zeros((), x.dtype)
    target = zero if level is None else sign * level

    def height(y: Array, rate: VectorField, t: Array) -> Array:
        return sign * (rate(y, t) if level is None else y)[coordinate]

    def plain(state: Carried, t: Array) -> Carried:
        return Carried(rate_of(flow, x.shape, zero, zero + 1)(state.point, t))

    start = Carried(unpack(x)), Pace.at_first(x, _FIRST_STEP)
    goal = Crossing.start(height, target, height(x, flow, zero))
    near, pace, _ = integrated(integrator, plain, *start, goal, frozen=True)
    y = evolved(integrator, rate_of(flow, x.shape, zero, pace.t), x, pack(near.point, x.shape))

    # Hénon's trick: a last step with the height for the time. It also moves the time of crossing
    # under a derivative.
    def by_height(y: Array) -> tuple[Array, Array]:
        velocity = flow(y)
        speed = jax.jvp(lambda y: height(y, flow, zero), [y], [velocity])[1]
        return velocity / speed, 1 / speed

    gap = target - height(y, flow, zero)
    slope, slowness = by_height(y + gap / 2 * by_height(y)[0])
    return y + gap * slope, pace.t + gap * slowness
