"""The set on which an orbit ends: which states lie on it, and whether it attracts."""

import functools
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy from scipy.spatial import KDTree

from jaxneuro.maps.iteration import iterate
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.seams import apart, found_moduli, generic
from jaxneuro.maps.verdicts import Motion, settled

_SAMPLE_STEPS = 20_000
_NEAR = 1e-7  # of the region's size, in a direction along which the set is flat
_COMPARED = 256  # points


class LimitSet:
    """Points of the set, in coordinates that give it the same extent in every direction."""

    def __init__(
        self, map: DiscreteMap, points: np.ndarray, period: int, corners: np.ndarray
    ) -> None:
        self.map, self.period, self._shape = map, period, points.shape[1:]
        self.points = points.reshape(len(points), -1)[: period or None]
        self._moduli = jax.device_get(found_moduli(map, jnp.asarray(points[0])))
        span = np.ptp(np.vstack([corners, self.points]), axis=0)
        self._near = _NEAR * span + 1e-13 * np.abs(self.points).max(axis=0) + 1e-100
        self._whitening, self._reach = np.diag(1 / self._near), 1.0
        if not period:
            # Flat directions keep their own scale, which the reach below would otherwise shrink.
            offsets = self._offsets(self.points) / self._near
            variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(offsets.T)))
            floor = max(1e4, 1e-14 * variances.max())
            self._whitening = self._whitening @ directions / np.sqrt(variances.clip(floor))
        whitened = self._offsets(self.points) @ self._whitening
        self._tree = KDTree(whitened, balanced_tree=False)
        if not period:
            gaps = self._tree.query(whitened[:: len(whitened) // 1000], [2])[0]
            self._reach = max(3 * np.quantile(gaps, 0.99), 1e-4)

    @classmethod
    def reached(cls, map: DiscreteMap, start: Array, corners: np.ndarray) -> Self | None:
        """The set that `start` ends on; `None` if it escapes, or has not got there."""
        end = jax.device_get(settled(map, start))
        if end.motion == Motion.ESCAPED:
            return None
        map = map.later(end.steps)
        points = np.asarray(_sample(map, end.state))
        if not np.isfinite(points).all():
            return None
        # An undecided orbit may be exactly on an unstable cycle.
        repeats = np.flatnonzero((points[1:128] == points[0]).reshape(127, -1).all(axis=1))
        period = int(end.period) if end.ok else int(repeats[0]) + 1 if len(repeats) else 0
        return cls(map.later(1), points, period, corners) if end.ok or period else None

    def holds(self, states: np.ndarray) -> np.ndarray:
        """Which of these states are on the set."""
        whitened = self._offsets(states.reshape(-1, self.points.shape[1])) @ self._whitening
        return np.isfinite(self._tree.query(whitened, eps=1, distance_upper_bound=self._reach)[0])

    def includes(self, other: LimitSet) -> bool:
        """Whether the two are one set. A cycle is never taken for the chaos round it."""
        same_kind = (self.period == 0) == (other.period == 0)
        return same_kind and self.holds(other.points[:_COMPARED]).mean() >= 0.5

    @functools.cached_property
    def attracts(self) -> bool:
        """Whether states nudged off the set return to it, in a map that does not keep volumes."""
        nudge = 30 * self._near * generic(len(self._near))[0]
        points = np.resize(self.points, (_COMPARED, *self._shape))
        if not self.period and abs(_log_volume(self.map, points)) < 1e-9:
            return False
        returned = []
        for side in 1, -1:
            state = points[0] + side * nudge.reshape(self._shape)
            for number in range(10):
                trace = np.asarray(_sample(self.map.later(number * _SAMPLE_STEPS), state))
                state, late = trace[-1], trace[-_COMPARED:]
                back = np.isfinite(state).all() and self.holds(late).mean() >= 0.5
                if back or not np.isfinite(state).all():
                    break
            # Past the edge of the map's domain a nudged state escapes, which decides nothing.
            returned += [back] if np.isfinite(state).all() else []
        return bool(returned) and all(returned)

    def _offsets(self, points: np.ndarray) -> np.ndarray:
        origin = self.points[0] + (0 if self._moduli is None else 0.137 * self._moduli)
        return np.asarray(apart(self.map, self._moduli, points, origin))


@eqx.filter_jit
def _sample(map: DiscreteMap, x: Array) -> Float[Array, "steps *state"]:
    return iterate(map, x, _SAMPLE_STEPS).trace


def _log_volume(map: DiscreteMap, points: np.ndarray) -> float:
    """The mean logarithm of the factor by which a step multiplies volumes."""
    return np.linalg.slogdet(_jacobians(map, points))[1].mean()


_jacobians = eqx.filter_jit(eqx.filter_vmap(lambda map, x: map.jacobian(x), in_axes=(None, 0)))
