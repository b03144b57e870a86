"""Control without a model: the fixed point and its neighbourhood from a recorded series."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.control.gains import Linearised
from jaxneuro.control.ogy import OGY, from_linearised, in_float64
from jaxneuro.core.arrays import Scalar, as_parameter
from jaxneuro.core.checks import require_count, require_finite
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.tracing import require_plain_call


class LocalModel(Result):
    """`x' = point + jacobian (x - point) + effect p`, near a fixed point.

    Attributes:
        point: The fixed point.
        jacobian: The derivative by the state.
        effect: The derivative by the perturbation.
        curvature: The size of the second derivative.
        residual: The fit's root mean square error.
    """

    point: Float[Array, " dim"]
    jacobian: Float[Array, "dim dim"]
    effect: Float[Array, " dim"]
    curvature: Float[Array, ""]
    residual: Float[Array, ""]


def identify(
    states: Any, perturbations: Any, *, guess: Any = None, neighbours: int | None = None
) -> LocalModel:
    """Estimate a fixed point by a quadratic fit to the recorded steps that pass near it.

    Args:
        states: The measured state at each time.
        perturbations: The perturbation at each step; they must vary. With as many as there are
            states, each may be listed beside the state that it acted on or, as `simulate` has
            it, the state that it led to: the better fit tells which.
        guess: A point near the fixed point; by default, where the series moves least.
        neighbours: Steps to fit; by default 4% of them.
    """
    require_plain_call("identify", "it reads a finished recording")
    states, pushes = np.asarray(states, float), np.asarray(perturbations, float).ravel()
    states = states.reshape(len(states), -1)
    require_finite("states", states, "cut the recording before it")
    require_finite("perturbations", pushes, "cut the recording before it")
    if len(pushes) not in (len(states), len(states) - 1):
        raise ValueError(
            f"There are {len(states)} states but {len(pushes)} perturbations: give one a step."
        )
    dim = states.shape[1]
    fewest = 3 * ((dim + 1) * (dim + 2) // 2 + 1)
    neighbours = max(len(states) // 25, 2 * fewest) if neighbours is None else neighbours
    neighbours = require_count("neighbours", neighbours, fewest)
    if len(states) <= neighbours:
        raise ValueError(
            f"states has {len(states)} rows, but the fit needs over {neighbours}: record more."
        )
    before, after = states[:-1], states[1:]
    point = (
        before[np.abs(after - before).max(axis=1).argmin()] if guess is None else np.ravel(guess)
    )
    readings = [pushes] if len(pushes) < len(states) else [pushes[1:], pushes[:-1]]
    models = (_fit(before, after, reading, point, neighbours) for reading in readings)
    return min(models, key=lambda model: float(model.residual))


def from_data(
    states: Any, perturbations: Any, parameter: str, *, max_perturbation: Scalar, **options: Any
) -> OGY:
    """`ogy` from a recording alone. `options` go to `identify`; `parameter` is only a name."""
    model = identify(states, perturbations, **options)
    if not model.ok:
        raise ValueError("states does not pass near a fixed point: record more, or give a guess=.")
    parts = model.point, model.jacobian, model.effect, model.curvature
    cycle = Linearised(*(part[None] for part in parts))
    return in_float64(from_linearised, None, parameter, cycle, as_parameter(max_perturbation), None)


def _fit(before: Any, after: Any, pushes: Any, point: Any, neighbours: int) -> LocalModel:
    dim, scale = before.shape[1], before.std(axis=0) + 1e-300
    first, second = np.triu_indices(dim)
    for _ in range(8):
        distances = np.linalg.norm((before - point) / scale, axis=1)
        near = np.argpartition(distances, neighbours)[:neighbours]
        offsets, p = before[near] - point, pushes[near, None]
        if np.ptp(p) == 0:
            raise ValueError(
                "perturbations do not vary near the fixed point, so their effect cannot be seen: "
                "record with small random ones, as simulate(..., dither=) does."
            )
        design = np.hstack([np.ones_like(p), p, offsets, offsets[:, first] * offsets[:, second]])
        sizes = np.abs(design).max(axis=0) + 1e-300
        # An attractor is thin, so the data hardly fix the curvature across it: that is shrunk.
        damping = np.diag([0.0] * (dim + 2) + [0.02] * len(first))
        padded = np.vstack([after[near] - point, np.zeros((len(damping), dim))])
        terms = np.linalg.lstsq(np.vstack([design / sizes, damping]), padded)[0] / sizes[:, None]
        residual = np.sqrt(np.mean((design @ terms - padded[:neighbours]) ** 2))
        jacobian = terms[2 : dim + 2].T
        shift = np.linalg.lstsq(np.eye(dim) - jacobian, terms[0])[0]
        point = point + shift
    reach = distances[near].max()
    surrounded = np.linalg.norm(shift / scale) < 0.1 * reach and distances.min() < 0.5 * reach
    parts: Any = (
        point,
        jacobian,
        terms[1],
        np.asarray(2 * np.linalg.norm(terms[dim + 2 :])),
        np.asarray(residual),
    )
    return LocalModel(*parts, status=status_where(jnp.asarray(surrounded), Status.UNCONVERGED))
