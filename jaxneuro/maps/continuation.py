"""Following a periodic orbit through a parameter, to where its stability changes."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike
from jaxneuro.core.checks import require_count, require_scalars
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.rounding import blurred_by_float32
from jaxneuro.core.tracing import require_plain_call
from jaxneuro.execution import run_in_precision
from jaxneuro.maps.adapters import MapLike, as_model
from jaxneuro.maps.cycles import Orbit, as_guess, refined, require_periodic
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.seams import apart, found_moduli
from jaxneuro.maps.verdicts import settled

_STRIDES = 64  # across the whole range, before any halving


class Bifurcation(Result):
    """Where a multiplier reaches the unit circle.

    Attributes:
        value: The parameter's value there; NaN, with `ok` false, if none does.
        kind: `"flip"` (at -1, a period doubling), `"fold"` (at +1, which pitchforks and
            exchanges of stability share), `"torus"` (a complex pair) or `"none"`.
        orbit: The orbit at the last value before it.
    """

    value: Float[Array, ""]
    kind: str = eqx.field(static=True)
    orbit: Orbit


class Cascade(Result):
    """The outcome of `period_doublings`.

    Attributes:
        values: The parameter at each doubling; NaN, with `ok` false, past the last one found.
    """

    values: Float[Array, " count"]


def locate_bifurcation(
    map: MapLike,
    parameter: str,
    orbit: Orbit | ArrayLike,
    stop: float,
    *,
    period: int | None = None,
) -> Bifurcation:
    """Follow an orbit through a parameter to where its stability changes, in float64.

    Args:
        map: The map, at the value of the parameter to start from.
        parameter: The name of the parameter.
        orbit: One point, an array `[period, dim]` of points, or an `Orbit`.
        stop: The value to move towards.
        period: The prime period, if `orbit` is one point; 1 by default.

    Returns:
        A `Bifurcation`, with its `value` and `kind`.

    Example:
        >>> found = jn.maps.locate_bifurcation(jn.maps.Logistic(r=2.5), "r", 0.6, stop=3.5)
        >>> round(float(found.value), 5), found.kind
        (3.0, 'flip')
    """
    map = _checked(map, parameter, stop)
    guess, period = as_guess(map, orbit, period)
    arguments, ends = (map, parameter, guess, period, float(stop)), [map.get(parameter), stop]

    def blurred(found: Bifurcation) -> bool:
        return blurred_by_float32(np.hstack([*ends, found.value]))

    return run_in_precision(_follow, *arguments, like=guess, blurred=blurred)


def period_doublings(
    map: MapLike, parameter: str, x0: ArrayLike, stop: float, *, count: int = 4
) -> Cascade:
    """The first `count` doublings of the periodic attractor of `x0`, on the way to `stop`.

    Args:
        map: The map, at a value from before the cascade.
        parameter: The name of the parameter.
        x0: A point that leads to the periodic attractor there.
        stop: The value to move towards.
        count: The doublings to find.

    Returns:
        A `Cascade`, with the parameter's `values`.

    Example:
        >>> from jaxneuro.maps import Logistic
        >>> cascade = period_doublings(Logistic(r=2.5), "r", 0.3, stop=3.6, count=2)
        >>> [round(float(r), 5) for r in cascade.values]
        [3.0, 3.44949]
    """
    map = _checked(map, parameter, stop)
    x0, count = map.prepare(x0), require_count("count", count, 1)
    arguments, ends = (map, parameter, x0.ravel(), float(stop), count), [map.get(parameter), stop]

    def blurred(found: Cascade) -> bool:
        return blurred_by_float32(np.hstack([*ends, found.values]))

    return run_in_precision(_cascade, *arguments, like=x0, blurred=blurred)


def _checked(map: MapLike, parameter: str, stop: float) -> DiscreteMap:
    require_plain_call("Following an orbit", "refine_orbit can be traced")
    map = as_model(map)
    require_scalars(**{parameter: map.get(parameter)}, stop=stop)
    return map


def _follow(
    map: DiscreteMap, parameter: str, guess: Array, period: int, stop: float
) -> Bifurcation:
    points = list(np.asarray(guess))
    while len(points) < period:  # with a whole orbit each time, `refined` compiles once a period
        points.append(np.asarray(_next_point(map, points[-1])))
    orbit = require_periodic(
        "orbit", jax.device_get(refined(map, jnp.asarray(np.stack(points)), period))
    )
    value, moduli = float(map.get(parameter)), found_moduli(map, guess[0])
    # A pair that stays on the unit circle, as in a map that keeps areas, strays by its rounding.
    edge = 1 + (1e-7 if np.any(np.abs(np.abs(orbit.multipliers) - 1) < 1e-9) else 1e-11)

    def outside(orbit: Orbit) -> int:
        return int(np.sum(np.abs(orbit.multipliers) > edge))

    def at(value: float, guess: Array) -> Orbit:
        return jax.device_get(refined(map.replace(**{parameter: value}), guess, period))

    def jump(one: Orbit, other: Orbit) -> np.ndarray:
        return np.asarray(apart(map, moduli, one.points, other.points))

    def same_branch(found: Orbit) -> bool:
        """Whether the orbit moved much as before or, failing that, leads back to where it was."""
        moved, expected = (np.abs(x).max(axis=0) for x in (jump(found, orbit), velocity * stride))
        rounding = 1e-12 * np.abs(orbit.points).max()
        if np.all(moved <= 4 * expected + rounding):
            return True
        missed = np.abs(jump(at(value, found.points), orbit))
        return bool(np.all(missed <= 0.1 * moved + 100 * rounding))

    stride, velocity = (stop - value) / _STRIDES, np.zeros(orbit.points.shape)
    longest = abs(stride)
    finest = 1e-13 * abs(stop - value) + 1e-15 * max(abs(value), abs(stop))
    while value != stop and abs(stride) > finest:
        ahead = stop if abs(stop - value) < abs(stride) else value + stride
        # Going straight on keeps to the branch where another one crosses it.
        found = at(ahead, orbit.points + velocity * (ahead - value))
        if found.ok and outside(found) == outside(orbit) and same_branch(found):
            velocity = jump(found, orbit) / (ahead - value)
            value, orbit, stride = ahead, found, np.clip(1.3 * stride, -longest, longest)
        else:
            stride /= 2
    critical = orbit.multipliers[np.abs(np.abs(orbit.multipliers) - 1).argmin()]
    crossed = value != stop and abs(abs(critical) - 1) < 1e-3
    kind = "torus" if abs(critical.imag) > 1e-3 else "flip" if critical.real < 0 else "fold"
    status = status_where(jnp.asarray(crossed), Status.UNCONVERGED)
    value, kind = (value, kind) if crossed else (np.nan, "none")
    return Bifurcation(jnp.asarray(value), kind, orbit, status=status)


@eqx.filter_jit
def _next_point(map: DiscreteMap, x: Array) -> Array:
    return map.step(x)


def _cascade(map: DiscreteMap, parameter: str, x: Array, stop: float, count: int) -> Cascade:
    values = np.full(count, np.nan)
    attractor = settled(map, x)
    if attractor.period == 0:
        raise ValueError(
            f"The orbit of x0 is not periodic at {parameter} = {map.get(parameter)}: "
            f"give the map a value of {parameter} from before the cascade."
        )
    period, x = int(attractor.period), attractor.state
    for doubling in range(count):
        flip = _follow(map, parameter, x[None], period, stop)
        if flip.kind != "flip":
            break
        values[doubling], period = flip.value, 2 * period
        beyond = doubling + 1 < count and _doubled(map, parameter, flip, stop)
        if not beyond:
            break
        map, x = beyond
    status = status_where(jnp.isfinite(values), Status.UNCONVERGED)
    return Cascade(jnp.asarray(values), status=status)


def _doubled(
    map: DiscreteMap, parameter: str, flip: Bifurcation, stop: float
) -> tuple[DiscreteMap, Array] | None:
    """The map just past a flip, and a point on the orbit born there."""
    period, point = 2 * flip.orbit.period, flip.orbit.points[0]
    start, sightings = point + 1e-12 * np.where(np.abs(point) > 1e-12, np.abs(point), 1), 0
    for halving in range(1, 40):
        beyond = map.replace(**{parameter: flip.value + (stop - flip.value) / 2**halving})
        attractor = settled(beyond, start, max(period, 64))
        # One sighting could be an unrelated window of the same period.
        sightings = sightings + 1 if attractor.period == period else 0
        if sightings == 2:
            return beyond, attractor.state
    return None
