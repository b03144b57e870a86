"""A cloud of points that learns the landscape's shape: CMA-ES, restarted with a growing cloud."""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import Scalar, all_finite, on_device, parameter, widen
from jaxneuro.core.checks import require_count, require_positive, require_scalars
from jaxneuro.core.control_flow import cond
from jaxneuro.core.draws import fold_in, normal, uniform
from jaxneuro.core.numerics import matmul
from jaxneuro.problems import Box
from jaxneuro.problems.box import Home
from jaxneuro.swarm.base import Columns, Points, Swarm, SwarmState, Values
from jaxneuro.swarm.mirrors import Mirrors

_LARGEST_CLOUD = 256  # points, unless one round holds more
_LARGEST_FULL = 200  # dimensions; beyond, the covariance is diagonal
_LARGE_SHARE = 3  # rounds of large clouds to one of small ones
_CLEAR = 1.5
_AGREEING = 3  # clouds that must end at the best point


class Cloud(NamedTuple):
    """A Gaussian in the coordinates of `Mirrors`, and the paths that its centre has taken."""

    mean: Float[Array, " dim"]
    sigma: Float[Array, ""]
    root: Array  # the covariance's Cholesky factor, or just its diagonal
    sigma_path: Float[Array, " dim"]
    shape_path: Float[Array, " dim"]
    rounds: Int[Array, ""]  # to a generation
    record: Float[Array, ""]  # the best value since the last restart
    idle: Int[Array, ""]  # generations since that improved


class Restarts(NamedTuple):
    """How fresh clouds are made, and how the earlier ones ended."""

    spread: Float[Array, " dim"]  # 0 stands for the method's own
    least: Float[Array, " dim"]
    is_open: Bool[Array, " dim"]  # where a fresh cloud starts beside the best point
    is_noisy: Bool[Array, ""]  # if so, one cloud grows and never restarts
    noise: Float[Array, ""]  # the recent mean difference between two values at one point
    large: Int[Array, ""]  # rounds to a generation of the last large cloud
    lead: Int[Array, ""]  # the rounds that large clouds have had beyond those of small ones
    is_small: Bool[Array, ""]
    agreed: Int[Array, ""]  # clouds that have ended at the best point
    best: Float[Array, ""]  # its value then

    @classmethod
    def usual(cls, x: Array) -> Restarts:
        """For a box of points such as `x`."""
        runs = x.shape[:-1]
        none, no, zero = np.zeros(x.shape, x.dtype), np.zeros(runs, bool), np.zeros(runs, np.int32)
        known: PyTree = none, none, none > 0, no, none[..., 0]
        counted: PyTree = zero + 1, zero, no, zero, np.full(runs, np.inf, x.dtype)
        return cls(*known, *counted)


class Generation(NamedTuple):
    """A cloud, and the rounds drawn from it so far."""

    cloud: Cloud
    draws: Float[Array, "rounds particles dim"]  # this generation's standard normal draws
    values: Float[Array, "rounds particles"]
    told: Int[Array, ""]
    restarts: Restarts


class CMA(Swarm):
    """Covariance matrix adaptation, with negative weights and restarts.

    The points have no velocities: each generation is drawn afresh from a Gaussian that moves
    towards, and stretches along, the best of the last. A larger generation takes several rounds,
    so that every step evaluates the same number of points.

    Each point is `mean + sigma · N(0, C)`. From Hansen and Ostermeier (2001), with the restarts of
    Hansen (2009): clouds that double each time take turns with small, narrow ones.

    Args:
        particles: Points to a round; by default 4 + 3 ln(dim).
        sigma: The cloud's first spread, as a share of the box's width.

    Example:
        >>> best = jn.minimize(jn.problems.sphere(2), jn.swarm.CMA(), key=key, steps=100)
        >>> bool(best.value < 1e-3)
        True
    """

    branches = True
    particles: int | None = eqx.field(default=None, static=True)
    sigma: Scalar = parameter(0.2)

    def __check_init__(self) -> None:
        require_count("particles", 4 if self.particles is None else self.particles, 4)
        require_scalars(sigma=self.sigma)
        require_positive("sigma", self.sigma)

    def batch_size(self, dim: int) -> int:
        return int(self.particles or 4 + 3 * math.log(dim))

    def default_steps(self, problem: Box) -> int:
        dim = problem.neurons[0]
        return min(4000 * max(dim, 3), 400_000) // self.batch_size(dim)

    def begin(self, state: SwarmState, start: Points, key: PRNGKeyArray) -> PyTree:
        cloud_key, draw_key = jax.random.split(key)
        draws = jnp.zeros((max(_LARGEST_CLOUD // len(start), 1), *start.shape), state.x.dtype)
        restarts = on_device(Restarts.usual(state.x))
        cloud = self._fresh(state, restarts, cloud_key)
        return _draw(Generation(cloud, draws, draws[..., 0], jnp.int32(0), restarts), draw_key)

    def begin_at(self, state: SwarmState, start: Points, home: Home, key: PRNGKeyArray) -> PyTree:
        memory, mirrors = self.begin(state, start, key), Mirrors.round(state.lower, state.upper)
        x = state.x if home.start is None else home.start
        spread = mirrors.spanning(x, home.scale)
        restarts = memory.restarts._replace(
            spread=jnp.where(home.is_open, spread, 0),
            least=jnp.where(home.least > 0, mirrors.spanning(x, home.least), 0),
            is_open=jnp.asarray(home.is_open),
            is_noisy=jnp.asarray(home.is_noisy),
        )
        if home.start is None:
            return memory._replace(restarts=restarts)
        cloud = _cloud(mirrors.at_point(x), spread, jnp.int32(1))
        return memory._replace(cloud=cloud, draws=memory.draws.at[0, 0].set(0), restarts=restarts)

    def propose(self, state: SwarmState) -> Columns:
        cloud, draws, _, told, _ = state.memory
        spots = cloud.mean[None] + cloud.sigma * _stretched(cloud.root, draws[told])
        return Mirrors.round(state.lower[None], state.upper[None]).point(spots).T

    def advance(
        self, state: SwarmState, points: Columns, values: Values, key: PRNGKeyArray
    ) -> PyTree:
        cloud, draws, seen, told, restarts = state.memory
        seen, told = seen.at[told].set(lax.stop_gradient(values)), told + 1
        restart_key, draw_key = jax.random.split(key)
        twins = jnp.nan_to_num(lax.stop_gradient(jnp.abs(values[0] - values[-1])), posinf=0)
        restarts = restarts._replace(
            noise=jnp.where(restarts.is_noisy, 0.9 * restarts.noise + 0.1 * twins, 0),
            lead=restarts.lead + jnp.where(restarts.is_small, -_LARGE_SHARE, 1),
        )

        def next_generation() -> tuple[Cloud, Restarts]:
            size = cloud.rounds * len(values)
            filled = jnp.where(jnp.arange(seen.size, dtype=jnp.int32) < size, seen.ravel(), jnp.nan)
            ranked, order = lax.sort_key_val(filled, jnp.arange(seen.size, dtype=jnp.int32))
            moved = _adapt(cloud, draws.reshape(seen.size, -1)[order], ranked[0], size)
            moved = _at_least(
                restarts.least, _between(Mirrors.round(state.lower, state.upper), moved)
            )
            grown = 1 + (state.fraction**2 * (len(draws) - 1)).astype(jnp.int32)
            # A cloud whose values differ by little more than noise can see only if it widens.
            is_blind = ranked[size * 3 // 4] - ranked[size // 4] < _CLEAR * restarts.noise
            moved = moved._replace(
                rounds=jnp.where(restarts.is_noisy, grown, moved.rounds),
                sigma=jnp.where(is_blind, 1.1 * cloud.sigma, moved.sigma),
            )
            ends = _spent(moved, ranked, size, state.value) & (
                ~restarts.is_noisy | ~all_finite(moved.root)
            )

            def afresh() -> tuple[Cloud, Restarts]:
                later = self._after(moved, state, restarts, len(draws))
                return self._fresh(state, later, restart_key), later

            return cond(ends, afresh, lambda: (moved, restarts))

        complete = told == cloud.rounds
        cloud, restarts = cond(complete, next_generation, lambda: (cloud, restarts))
        return _draw(
            Generation(cloud, draws, seen, jnp.where(complete, 0, told), restarts), draw_key
        )

    def converged(self, state: SwarmState) -> Bool[Array, ""]:
        return state.memory.restarts.agreed >= _AGREEING

    def centre(self, state: SwarmState) -> Float[Array, " dim"]:
        return Mirrors.round(state.lower, state.upper).point(state.memory.cloud.mean)

    def comparison(self, state: SwarmState) -> Int[Array, ""]:
        return state.round - state.memory.told

    def _after(self, cloud: Cloud, state: SwarmState, restarts: Restarts, most: int) -> Restarts:
        """Note how a cloud ended, and choose the next one's kind."""
        best, eps = lax.stop_gradient(state.value), jnp.finfo(state.x.dtype).eps
        apart = cloud.mean - Mirrors.round(state.lower, state.upper).at_point(
            lax.stop_gradient(state.x)
        )
        is_there = jnp.all(
            (jnp.abs(apart) < 1e-3 * self._spread(restarts)) | (state.lower == state.upper)
        )
        agrees = is_there | (cloud.record <= best + 16 * eps * jnp.abs(best))
        stands = best >= restarts.best - 1e-4 * jnp.abs(best) - eps
        is_small = (restarts.lead > 0) & (restarts.large > 1)
        large = jnp.where(is_small, restarts.large, jnp.minimum(2 * restarts.large, most))
        agreed = jnp.where(stands, restarts.agreed, 0) + jnp.int32(agrees & (best < jnp.inf))
        return restarts._replace(large=large, is_small=is_small, agreed=agreed, best=best)

    def _spread(self, restarts: Restarts) -> Float[Array, " dim"]:
        return jnp.where(
            restarts.is_open, restarts.spread, jnp.asarray(self.sigma, restarts.spread.dtype)
        )

    def _fresh(self, state: SwarmState, restarts: Restarts, key: PRNGKeyArray) -> Cloud:
        mirrors, spread = Mirrors.round(state.lower, state.upper), self._spread(restarts)
        shares = uniform(key, state.x.shape, state.x.dtype, 0.1, 0.9)
        beside = mirrors.at_point(lax.stop_gradient(state.x)) + 5 * (shares - 0.5) * spread
        mean = jnp.where(restarts.is_open, beside, mirrors.at_share(shares))
        narrowing = 0.03 ** uniform(fold_in(key, 1), (), spread.dtype)
        spread *= jnp.where(restarts.is_small, narrowing, 1)
        return _cloud(mean, spread, jnp.where(restarts.is_small, 1, restarts.large))


def _cloud(mean: Array, spread: Array, rounds: Array) -> Cloud:
    sigma, still = spread.max(), jnp.zeros_like(mean)
    root = jnp.diag(spread / sigma) if len(mean) <= _LARGEST_FULL else spread / sigma
    return Cloud(
        mean, sigma, root, still, still, rounds, jnp.asarray(jnp.inf, mean.dtype), jnp.int32(0)
    )


def _at_least(least: Array, cloud: Cloud) -> Cloud:
    """The cloud, widened along each coordinate to this spread."""
    rows = cloud.root.reshape(len(least), -1)
    spread = lax.stop_gradient(cloud.sigma * jnp.sqrt(jnp.sum(rows**2, axis=1)))
    widening = jnp.where(spread < least, least / spread, 1)
    return cloud._replace(root=widen(widening, cloud.root) * cloud.root)


def _draw(memory: Generation, key: PRNGKeyArray) -> Generation:
    z = normal(key, memory.draws.shape[1:], memory.draws.dtype)
    z = z.at[-1].set(jnp.where(memory.restarts.is_noisy, z[0], z[-1]))
    return memory._replace(draws=memory.draws.at[memory.told].set(z))


def _stretched(root: Array, z: Array) -> Array:
    return z * root[None] if root.ndim == 1 else matmul(z, root.T)


def _between(mirrors: Mirrors, cloud: Cloud) -> Cloud:
    """The cloud's own image between the mirrors, where its coordinates have the most digits."""
    mean, turned = mirrors.reflect(cloud.mean)
    signs = jnp.where(turned, -1, 1).astype(mean.dtype)
    return cloud._replace(
        mean=mean,
        root=cloud.root if cloud.root.ndim == 1 else jnp.outer(signs, signs) * cloud.root,
        sigma_path=signs * cloud.sigma_path,
        shape_path=signs * cloud.shape_path,
    )


def _adapt(cloud: Cloud, z: Float[Array, "slots dim"], best: Array, size: Array) -> Cloud:
    """One generation of Hansen's update, from `size` draws ranked best first."""
    n, ranks = z.shape[1], jnp.arange(1, len(z) + 1, dtype=z.dtype)
    count = size.astype(z.dtype)
    raw = jnp.where(ranks <= count, jnp.log((count + 1) / 2) - jnp.log(ranks), 0)
    good, bad = jnp.maximum(raw, 0), jnp.maximum(-raw, 0)
    good, bad = good / good.sum(), bad / bad.sum()
    mass, bad_mass = 1 / jnp.sum(good**2), 1 / jnp.sum(bad**2)
    boost = (n + 2) / 3 if cloud.root.ndim == 1 else 1  # a diagonal has fewer numbers to learn
    c_sigma, c_path = (mass + 2) / (n + mass + 3), (4 + mass / n) / (n + 4 + 2 * mass / n)
    c_one = boost * 2 / ((n + 1.3) ** 2 + mass)
    c_rank = jnp.minimum(1 - c_one, boost * 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass))
    damping = 1 + c_sigma + 2 * jnp.maximum(jnp.sqrt((mass - 1) / (n + 1)) - 1, 0)
    # The last limit keeps the covariance positive.
    limits = 1 + c_one / c_rank, 1 + 2 * bad_mass / (mass + 2), (1 - c_one - c_rank) / (n * c_rank)
    bad *= jnp.stack(limits).min()

    mean_draw = matmul(good, z)
    shift = _stretched(cloud.root, mean_draw[None])[0]
    sigma_path = (1 - c_sigma) * cloud.sigma_path + jnp.sqrt(
        c_sigma * (2 - c_sigma) * mass
    ) * mean_draw
    length = jnp.sum(sigma_path**2) / n
    steady = length < 2 + 4 / (n + 1)  # else sigma is far too small, and the path would mislead
    pull = jnp.where(steady, jnp.sqrt(c_path * (2 - c_path) * mass), 0)
    shape_path = (1 - c_path) * cloud.shape_path + pull * shift

    weights = c_rank * (good - bad * n / (jnp.sum(z**2, axis=1) + 1e-20))
    kept = 1 - c_one - c_rank * (1 - bad.sum())
    if cloud.root.ndim == 1:
        root = jnp.sqrt((kept + matmul(weights, z**2)) * cloud.root**2 + c_one * shape_path**2)
    else:
        # Updated in the cloud's own frame, the factor never meets the squared condition number.
        path = jax.scipy.linalg.solve_triangular(cloud.root, shape_path, lower=True)
        change = (
            kept * jnp.eye(n, dtype=z.dtype)
            + c_one * jnp.outer(path, path)
            + matmul(z.T * weights[None], z)
        )
        root = matmul(cloud.root, jnp.linalg.cholesky(change))
    growth = jnp.exp(
        jnp.minimum(
            c_sigma / damping * (jnp.sqrt(length) / (1 - 1 / (4 * n) + 1 / (21 * n * n)) - 1), 1
        )
    )
    idle = jnp.where(best < cloud.record, 0, cloud.idle + 1)
    mean, record = cloud.mean + cloud.sigma * shift, jnp.minimum(best, cloud.record)
    return Cloud(
        mean, cloud.sigma * growth, root, sigma_path, shape_path, cloud.rounds, record, idle
    )


def _spent(cloud: Cloud, ranked: Array, size: Array, best_ever: Array) -> Bool[Array, ""]:
    """Whether the cloud has converged, stalled, or settled above an earlier cloud's best."""
    eps, dim = jnp.finfo(ranked.dtype).eps, len(cloud.mean)
    reach = cloud.sigma * jnp.abs(cloud.root).reshape(dim, -1).max(axis=1)
    moving = jnp.any(reach > eps**0.8 * jnp.abs(cloud.mean) + eps**4)
    alive = moving & (reach.max() < 2) & (cloud.idle < 40 + 60 * dim // size)
    spread = ranked[size * 3 // 4] - ranked[0]
    level = (spread <= 4 * eps * jnp.abs(ranked[0])) & (cloud.idle > 2)
    beaten = 300 * spread < cloud.record - best_ever
    return ~alive | level | beaten | (jnp.isposinf(ranked[0]) & (cloud.idle > 2))
