"""A map in delay coordinates, learnt from a recording."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxneuro.core.arrays import Scalar
from jaxneuro.core.checks import require_count
from jaxneuro.core.numerics import matmul
from jaxneuro.core.tracing import require_plain_call
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.maps import DiscreteMap, Orbit
from jaxneuro.maps.cycles import refined
from jaxneuro.rbf import RBF

_RETURNS = 24  # the closest, from which Newton's method starts
_NEAR = 0.15  # in standard deviations


class RecordedMap(DiscreteMap):
    """The outcome of `reconstruct`: `x' = f(X) + Σ_j g_j(X) p_j`, for the last few `X` and `p`.

    Its state is the last `lags` measurements and then the last `kicks` perturbations, each oldest
    first (Dressler and Nitsche, 1992). Its parameter is the perturbation, so it is 0. A controller
    that is designed on it takes plain measurements in `simulate` and `Live`.

    Attributes:
        net: From the standardised measurements to `f` and each `g`.
        recording: The measurements, one to a row.
        mean: Theirs.
        spread: Their standard deviation.
        dither: That of the perturbations.
        error: That of a prediction, as a share of `spread`.
    """

    net: RBF
    recording: Float[Array, "times channels"] = eqx.field(repr=False)
    mean: Float[Array, " channels"]
    spread: Float[Array, " channels"]
    dither: Float[Array, ""]
    error: Float[Array, ""]
    push: Scalar
    parameter: str = eqx.field(static=True)
    may_wrap = False

    @property
    def lags(self) -> int:
        """The measurements in a state."""
        return self.net.dimension // len(self.mean)

    @property
    def kicks(self) -> int:
        """The past perturbations in a state."""
        return self.net.bias.size // len(self.mean) - 2

    @property
    def dimension(self) -> int:  # type: ignore[override]
        return self.net.dimension + self.kicks

    @property
    def parameters(self) -> dict[str, PyTree]:
        return {self.parameter: self.push}

    def apply(self, x: Array) -> Array:
        past, kicks = jnp.split(x.ravel(), [self.net.dimension])
        past, kicks = past.reshape(self.lags, -1), jnp.append(kicks, self.push)
        terms = self.net.output(((past - self.mean[None]) / self.spread[None]).ravel())
        terms = terms.reshape(len(kicks) + 1, -1)
        newest = self.mean + self.spread * (terms[0] + matmul(kicks / self.dither, terms[1:]))
        return jnp.concatenate([past[1:].ravel(), newest, kicks[1:]])

    def newest(self, states: Array) -> Array:
        """Return the latest measurement in each state."""
        return states[..., self.net.dimension - len(self.mean) : self.net.dimension]

    def with_kicks(self, states: Array, bound: Scalar) -> Array:
        """These states of a free run, with past perturbations all across the bound."""
        turns = np.outer(np.arange(len(states)), np.sqrt(2.0 + np.arange(self.kicks) * 1.1)) % 1
        return jnp.hstack([states[:, : self.net.dimension], bound * (2 * turns - 1)])

    def orbits(self, period: int = 1) -> list[Orbit]:
        """Find the periodic orbits that the recording passes, from its closest returns.

        Args:
            period: The prime period.

        Returns:
            The orbits, the most visited first. `newest(orbit.points)` gives their measurements.
        """
        require_plain_call("orbits", "refine_orbit can be traced")
        period, spread = require_count("period", period, 1), np.tile(self.spread, self.lags)
        windows = np.lib.stride_tricks.sliding_window_view(self.recording, self.lags, axis=0)
        past = windows.mT.reshape(len(windows), -1)
        scaled = past / spread
        misses, starts = np.abs(scaled[period:] - scaled[:-period]).max(axis=1), []
        for _ in range(_RETURNS):
            starts.append(first := int(misses.argmin()))
            misses[np.abs(scaled[:-period] - scaled[first]).max(axis=1) < _NEAR / 3] = np.inf
        guesses = past[np.array(starts)[:, None] + np.arange(period)]
        guesses = np.pad(guesses, ((0, 0), (0, 0), (0, self.kicks)))
        candidates = run_in_precision(run_compiled, _refined, self, guesses)
        found: list[tuple[int, np.ndarray, Orbit]] = []
        for index in np.flatnonzero(np.asarray(candidates.ok)):
            orbit = jax.tree.map(lambda x, index=index: x[index], candidates)
            points = np.asarray(orbit.points)[:, : len(spread)] / spread
            visits = min(np.sum(np.abs(scaled - x).max(axis=1) < _NEAR) for x in points)
            is_new = all(
                np.abs(other - points[0]).max(axis=1).min() > 1e-5 for _, other, _ in found
            )
            if is_new and visits >= 5:
                found.append((visits, points, orbit))
        return [orbit for _, _, orbit in sorted(found, key=lambda x: -x[0])]


def _refined(model: RecordedMap, guesses: Array) -> Orbit:
    return jax.vmap(lambda guess: refined(model, guess, len(guess)))(guesses)
