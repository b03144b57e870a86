"""Control without a model: the fixed point and its neighbourhood from a recorded series."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxneuro.control.gains import Linearised
from jaxneuro.control.linear import OGY, from_linearised
from jaxneuro.control.ogy import in_float64
from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter, as_real
from jaxneuro.core.checks import require_count, require_finite
from jaxneuro.core.numerics import matmul
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.tracing import require_plain_call
from jaxneuro.maps import DiscreteMap

_RIVALS = 100
UNDETERMINED = (
    "The recording does not determine the gain, since the perturbations' effect is lost in the "
    "fit's errors: record every coordinate, for longer or with a larger dither."
)
_INCOMPLETE = (
    "states does not determine its own next step, so it does not determine the gain: a coordinate "
    "is missing, or the noise is as large as the region fitted. Record every coordinate, or raise "
    "neighbours=."
)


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
    states: ArrayLike,
    perturbations: ArrayLike,
    *,
    guess: ArrayLike | None = None,
    neighbours: int | None = None,
) -> LocalModel:
    """Estimate a fixed point by a quadratic fit to the recorded steps that pass near it.

    Args:
        states: The measured state at each time.
        perturbations: The perturbation at each step; they must vary. With as many as there are
            states, each may be listed beside the state that it acted on or, as `simulate` has
            it, the state that it led to: the better fit tells which.
        guess: A point near the fixed point; by default, where the series moves least.
        neighbours: Steps to fit; by default 4% of them.

    Returns:
        A `LocalModel`. It is not `ok` if the recording passes no fixed point, lacks a coordinate,
        or shows no clear effect of the perturbations.

    Example:
        >>> run = jn.control.simulate(jn.maps.OGYHenon(), None, [0, 0], 9000, dither=0.005, key=key)
        >>> jn.control.identify(run.states, run.perturbations).point.round(2).tolist()
        [0.88, 0.88]
    """
    return _identified(states, perturbations, guess=guess, neighbours=neighbours).model


def local_law(
    states: ArrayLike,
    perturbations: ArrayLike,
    parameter: str,
    max_perturbation: Scalar,
    **options: PyTree,
) -> OGY | None:
    """OGY on the local model; `None` if the states do not determine their own next step."""
    fit = _identified(states, perturbations, **options)
    if fit.flaw == _INCOMPLETE:
        return None
    if fit.flaw:
        raise ValueError(fit.flaw)
    parts: PyTree = fit.model.point, fit.model.jacobian, fit.model.effect, fit.bends
    cycle = Linearised(*(part[None] for part in parts))
    law = in_float64(from_linearised, None, parameter, cycle, as_parameter(max_perturbation), None)

    def radius(jacobian: np.ndarray, effect: np.ndarray) -> np.ndarray:
        closed = jacobian + effect[..., None] * np.asarray(law.gain)
        return np.abs(np.linalg.eigvals(closed)).max(axis=-1)

    # The gain must keep half of its margin on nearly all the models that the data allows.
    if np.quantile(radius(*fit.rivals), 0.95) > (1 + radius(*parts[1:3])) / 2:
        raise ValueError(UNDETERMINED)
    return dataclasses.replace(law, map=Affine(*parts[:3], np.zeros(()), parameter))  # type: ignore[arg-type, call-arg]


class Affine(DiscreteMap):
    """A `LocalModel` as a map, whose parameter is the perturbation."""

    point: Float[Array, " dim"]
    slope: Float[Array, "dim dim"]
    effect: Float[Array, " dim"]
    push: Scalar
    parameter: str = eqx.field(static=True)

    @property
    def parameters(self) -> dict[str, PyTree]:
        return {self.parameter: self.push}

    def apply(self, x: Array) -> Array:
        return self.point + matmul(self.slope, x.ravel() - self.point) + self.effect * self.push


def checked_recording(
    states: ArrayLike, perturbations: ArrayLike
) -> tuple[np.ndarray, list[np.ndarray]]:
    """A row for each state, and each way to read which perturbation acted on it."""
    require_plain_call("identify", "it reads a finished recording")
    states, pushes = np.asarray(as_real(states), float), np.asarray(as_real(perturbations), float)
    states, pushes = states.reshape(len(states), -1), pushes.ravel()
    require_finite("states", states, "cut the recording before it")
    require_finite("perturbations", pushes, "cut the recording before it")
    if len(pushes) not in (len(states), len(states) - 1):
        raise ValueError(
            f"There are {len(states)} states but {len(pushes)} perturbations: give one a step."
        )
    return states, [pushes] if len(pushes) < len(states) else [pushes[1:], pushes[:-1]]


class _Fit(NamedTuple):
    model: LocalModel
    bends: np.ndarray
    rivals: tuple[np.ndarray, np.ndarray]  # Jacobians and effects, drawn from the fit's errors
    misfit: float  # the residual, as a share of the states' spread
    flaw: str | None


def _identified(
    states: ArrayLike,
    perturbations: ArrayLike,
    *,
    guess: ArrayLike | None = None,
    neighbours: int | None = None,
) -> _Fit:
    states, readings = checked_recording(states, perturbations)
    dim = states.shape[1]
    fewest = 3 * ((dim + 1) * (dim + 2) // 2 + 1)
    neighbours = max(len(states) // 25, 2 * fewest) if neighbours is None else neighbours
    neighbours = require_count("neighbours", neighbours, fewest)
    if len(states) <= neighbours:
        raise ValueError(
            f"states has {len(states)} rows, but the fit needs over {neighbours}: record more."
        )
    scale = states.std(axis=0) + 1e-300
    moves = np.abs(np.diff(states, axis=0) / scale).max(axis=1)
    point = states[moves.argmin()] if guess is None else np.ravel(as_real(guess))
    fits = (_fit(states, reading, point, scale, neighbours) for reading in readings)
    return min(fits, key=lambda fit: fit.misfit)


def _fit(
    states: np.ndarray, pushes: np.ndarray, origin: np.ndarray, scale: np.ndarray, neighbours: int
) -> _Fit:
    dim, series = len(scale), (states - origin) / scale
    before, after, point = series[:-1], series[1:], np.zeros(dim)
    first, second = np.triu_indices(dim)
    for _ in range(8):
        distances = np.linalg.norm(before - point, axis=1)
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
        solver = (
            np.linalg.pinv(np.vstack([design / sizes, damping]))[:, :neighbours] / sizes[:, None]
        )
        terms = solver @ (after[near] - point)
        residuals = after[near] - point - design @ terms
        shift = np.linalg.lstsq(np.eye(dim) - terms[2 : dim + 2].T, terms[0])[0]
        point = point + shift

    def derivatives(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return terms[..., 2 : dim + 2, :].mT * scale[:, None] / scale, terms[..., 1, :] * scale

    signs = np.random.default_rng(0).choice([-1, 1], (_RIVALS, neighbours))
    rivals = derivatives(terms + np.tensordot(signs, solver.T[..., None] * residuals[:, None], 1))
    jacobian, effect = derivatives(terms)
    bends = np.zeros((dim, dim, dim))
    bends[:, first, second] = terms[dim + 2 :].T * scale[:, None] / (scale[first] * scale[second])
    reach, flaw = distances[near].max(), None
    if not (np.linalg.norm(shift) < 0.1 * reach and distances.min() < 0.5 * reach):
        flaw = "states does not pass near a fixed point: record more, or give a guess=."
    elif _past_matters(before[np.maximum(near - 1, 0)], design / sizes, residuals, after[near]):
        flaw = _INCOMPLETE
    elif np.all(np.abs(effect) < 4 * rivals[1].std(axis=0)):
        flaw = UNDETERMINED
    parts: PyTree = origin + scale * point, jacobian, effect, 2 * np.linalg.norm(bends)
    parts = map(np.asarray, (*parts, np.sqrt(np.mean((residuals * scale) ** 2))))
    model = LocalModel(*parts, status=status_where(jnp.asarray(flaw is None), Status.UNCONVERGED))
    return _Fit(model, bends + bends.mT, rivals, float(np.mean(residuals**2)), flaw)


def _past_matters(
    earlier: np.ndarray, design: np.ndarray, residuals: np.ndarray, after: np.ndarray
) -> bool:
    """Whether the fit misses much that the step before would have told it."""
    wider = np.hstack([design, earlier, earlier**2])
    left = residuals - wider @ np.linalg.lstsq(wider, residuals)[0]
    errors = residuals.var(axis=0)
    return bool(np.any((errors > 0.04 * after.var(axis=0)) & (left.var(axis=0) < 0.5 * errors)))
