"""`from_data`: a controller from a recording alone."""

from collections.abc import Callable

import numpy as np

from jaxneuro.control.controller import Controller, as_target
from jaxneuro.control.identification import UNDETERMINED, local_law
from jaxneuro.control.linear import OGY, linearise
from jaxneuro.control.observing import for_measurements
from jaxneuro.control.ogy import in_float64, ogy
from jaxneuro.control.reconstruction import Reading, best_reading
from jaxneuro.control.recorded import RecordedMap
from jaxneuro.core.arrays import ArrayLike, Scalar
from jaxneuro.core.checks import require_count
from jaxneuro.maps import Orbit

_LARGEST_ERROR = 0.2  # of a model that can be said to know the dynamics


def from_data(
    states: ArrayLike,
    perturbations: ArrayLike,
    parameter: str,
    *,
    max_perturbation: Scalar,
    period: int = 1,
    guess: ArrayLike | None = None,
    design: Callable[..., Controller] | None = None,
    neighbours: int | None = None,
) -> Controller:
    """A controller from a recording alone. A recording that does not determine the gain is refused.

    For a fixed point of a state that is measured whole, it is OGY on the model of `identify`. In
    any other case it is designed on the model of `reconstruct`, and remembers what that needs.

    Args:
        states: What was measured at each step: one variable, or several.
        perturbations: As for `identify`.
        parameter: The name of the parameter, for `simulate`.
        max_perturbation: The bound on the perturbation.
        period: That of the orbit to hold.
        guess: A measurement near that orbit; by default, the most visited orbit is taken.
        design: `targeting`, or `partial(learn, key=key)`, in place of `ogy`.
        neighbours: As for `identify`.

    Returns:
        A controller that takes one measurement at each step.

    Example:
        >>> run = jn.control.simulate(jn.maps.OGYHenon(), None, [0, 0], 9000, dither=0.005, key=key)
        >>> law = jn.control.from_data(run.states, run.perturbations, "a", max_perturbation=0.05)
        >>> law.gain.round(1).tolist()
        [1.9, -0.3]
    """
    is_plain = require_count("period", period, 1) == 1 and design is None
    local: tuple = states, perturbations, parameter, max_perturbation
    reading = None
    if np.size(states) == len(states):  # type: ignore[arg-type]
        reading = best_reading(states, perturbations, parameter, None, None)
    is_whole = reading is None or (reading.lags, reading.kicks) == (1, 0)
    if is_plain and is_whole and (law := local_law(*local, guess=guess, neighbours=neighbours)):
        return law
    reading = reading or best_reading(states, perturbations, parameter, None, None)
    model = reading.model()
    if model.error > _LARGEST_ERROR:
        raise ValueError(
            f"The recording does not determine the gain, since its next value is {model.error:.0%} "
            "in doubt: measure with less noise, more variables, or once for each turn of a flow."
        )
    orbit = _chosen(model, period, guess)
    controller = (design or ogy)(model, parameter, orbit, max_perturbation=max_perturbation)
    if isinstance(controller, OGY) and not _is_determined(reading, model, controller):
        raise ValueError(UNDETERMINED)
    return for_measurements(controller)


def _chosen(model: RecordedMap, period: int, guess: ArrayLike | None) -> Orbit:
    orbits = model.orbits(period)
    if not orbits:
        raise ValueError(f"The recording passes no orbit of period {period}: record more.")
    if guess is None:
        return orbits[0]
    point = np.ravel(as_target(guess))[: len(model.mean)]  # type: ignore[arg-type]
    return min(
        orbits,
        key=lambda x: np.abs((model.newest(x.points) - point) / model.spread).max(axis=1).min(),
    )


def _is_determined(reading: Reading, model: RecordedMap, law: OGY) -> bool:
    """Whether the gains keep half of their margin on the model of each third of the recording."""

    def radius(model: RecordedMap) -> float:
        cycle = in_float64(linearise, model, law.parameter, law.target)
        effects, gains = np.asarray(cycle.effects), np.asarray(law.gains)
        closed = np.asarray(cycle.jacobians) + effects[:, :, None] * gains[:, None]
        turn = np.linalg.multi_dot([np.eye(closed.shape[1]), *closed[::-1]])
        return float(np.abs(np.linalg.eigvals(turn)).max())

    rivals = [radius(reading.model(slice(third, None, 3))) for third in range(3)]
    return max(rivals) < (1 + radius(model)) / 2
