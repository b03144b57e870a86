"""`ogy`, and building any controller in float64."""

import dataclasses
from collections.abc import Callable

from jaxtyping import Array

from jaxneuro.control.linear import OGY, from_linearised, linearise, without_traps
from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.execution import run_in_precision
from jaxneuro.maps import DiscreteMap, Orbit
from jaxneuro.maps.adapters import MapLike, as_model
from jaxneuro.maps.cycles import as_guess, confirmed, require_periodic
from jaxneuro.maps.seams import found_moduli


def ogy(
    map: MapLike,
    parameter: str,
    target: Orbit | ArrayLike,
    *,
    max_perturbation: Scalar,
    effort: Scalar | None = None,
) -> OGY:
    """Hold a periodic orbit with small changes to one parameter; the gains come from autodiff.

    With one unstable direction, each step puts the state on the stable manifold. With several,
    the gains are those of a linear-quadratic regulator (LQR).

    From Ott, Grebogi and Yorke (1990): `p = -(f · J δ) / (f · g)`, where `δ` is the offset from the
    orbit, `g` the effect of the parameter, and `f` the unstable left eigenvector.

    Args:
        map: The map.
        parameter: The name of the parameter to perturb.
        target: A fixed point, the points of an orbit, or an `Orbit`; three digits are enough.
        max_perturbation: The bound on the perturbation.
        effort: Use LQR in any case, minimising `Σ |offset|² + effort · |effect of p|²`.

    Returns:
        An `OGY` controller, for `simulate` or to call on a state.

    Example:
        >>> from jaxneuro.maps import OGYHenon
        >>> controller = ogy(OGYHenon(), "a", [0.884, 0.884], max_perturbation=0.05)
        >>> controller.gain.round(4).tolist()
        [1.9237, -0.3]
    """
    return linear_law(map, parameter, target, max_perturbation, effort, alone=True)


def linear_law(
    map: MapLike,
    parameter: str,
    target: Orbit | ArrayLike,
    max_perturbation: Scalar,
    effort: Scalar | None = None,
    alone: bool = False,
) -> OGY:
    """`ogy`. Unless it is `alone`, some other rule decides where it acts."""
    map = as_model(map)
    require_scalars(**{parameter: map.get(parameter)}, effort=effort)
    require_positive("effort", effort)
    guess, _ = as_guess(map, target, None)

    def build(map: DiscreteMap, guess: Array, bound: Array, effort: Array | None) -> OGY:
        orbit = require_periodic("target", confirmed(map, guess, len(guess)))
        cycle = linearise(map, parameter, orbit.points)
        law = from_linearised(map, parameter, cycle, bound, effort)
        law = dataclasses.replace(law, moduli=found_moduli(map, orbit.points[0]))
        return without_traps(law, cycle) if alone else law

    effort = None if effort is None else as_parameter(effort)
    return in_float64(build, map, guess, as_parameter(max_perturbation), effort)


def in_float64[Built](build: Callable[..., Built], *arguments: object) -> Built:
    """Build a controller in float64 and, unless it is traced, let it keep those digits."""
    return run_in_precision(build, *arguments, like=as_parameter(0), blurred=lambda _: True)
