"""One periodic orbit: refining it, and its stability."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from jaxneuro.core.arrays import ArrayLike, Numbers
from jaxneuro.core.rounding import blurred_by_float32
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.maps.adapters import MapLike, as_model
from jaxneuro.maps.cycles import Orbit, as_guess, confirmed, refined, require_periodic
from jaxneuro.maps.map import DiscreteMap


def refine_orbit(
    map: MapLike,
    guess: Orbit | ArrayLike,
    period: int | None = None,
    *,
    dtype: DTypeLike = jnp.float64,
) -> Orbit:
    """The periodic orbit near a guess, by Newton's method; differentiable in the parameters.

    Args:
        map: The map.
        guess: One point, an array `[period, dim]` of points, or an `Orbit`.
        period: The prime period, if `guess` is one point; 1 by default. If Newton's method
            fails or reaches an orbit of a shorter period, `ok` is false and the rest is NaN.
        dtype: The precision of the computation; the result has the caller's.

    Returns:
        An `Orbit`, with its `points`, `multipliers` and `kind`.

    Example:
        >>> from jaxneuro.maps import OGYHenon
        >>> orbit = refine_orbit(OGYHenon(), [1, 1])
        >>> round(float(orbit.points[0, 0]), 5), orbit.kind
        (0.8839, 'saddle')
    """
    map = as_model(map)
    guess, period = as_guess(map, guess, period)
    return _found(refined, map, guess, period, dtype)


def stability(
    map: MapLike,
    point: Orbit | ArrayLike,
    period: int | None = None,
    *,
    dtype: DTypeLike = jnp.float64,
) -> Orbit:
    """Like `refine_orbit`, but the point must already be periodic, to about three digits.

    Args:
        map: The map.
        point: One point, an array `[period, dim]` of points, or an `Orbit`.
        period: The prime period, if `point` is one point; 1 by default.
        dtype: The precision of the computation; the result has the caller's.

    Returns:
        An `Orbit`, with its `multipliers` and `kind`.

    Example:
        >>> jn.maps.stability(jn.maps.Logistic(r=2.5), 0.6).kind
        'sink'
    """
    map = as_model(map)
    guess, period = as_guess(map, point, period)
    return require_periodic("point", _found(confirmed, map, guess, period, dtype))


def _found(
    find: Callable[..., Orbit], map: DiscreteMap, guess: Numbers, period: int, dtype: DTypeLike
) -> Orbit:
    arguments = find, map, guess, period
    return run_in_precision(run_compiled, *arguments, dtype=dtype, like=guess, blurred=_is_blurred)


def _is_blurred(orbit: Orbit) -> bool:
    """A lone point has no range to be blurred in, so it is judged beside one a unit away."""
    points = np.asarray(orbit.points)
    return blurred_by_float32(points if len(points) > 1 else np.vstack([points, points + 1]))
