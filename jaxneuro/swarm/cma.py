"""A cloud of points that learns the landscape's shape: CMA-ES, restarted with a growing cloud."""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import Scalar, parameter, select
from jaxneuro.core.checks import require_count, require_positive, require_scalars
from jaxneuro.core.control_flow import cond
from jaxneuro.core.draws import normal, uniform
from jaxneuro.core.numerics import matmul
from jaxneuro.problems import Box
from jaxneuro.swarm.base import Columns, Points, Swarm, SwarmState, Values
from jaxneuro.swarm.mirrors import Mirrors

_LARGEST_CLOUD = 256  # points, unless one round holds more
_LARGEST_FULL = 200  # dimensions; beyond, the covariance is diagonal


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


class Generation(NamedTuple):
    """A cloud, and the rounds drawn from it so far."""

    cloud: Cloud
    draws: Float[Array, "rounds particles dim"]  # this generation's standard normal draws
    values: Float[Array, "rounds particles"]
    told: Int[Array, ""]


class CMA(Swarm):
    """Covariance matrix adaptation, with negative weights and restarts that double the cloud.

    The points have no velocities: each generation is drawn afresh from a Gaussian that moves
    towards, and stretches along, the best of the last. A larger generation takes several rounds,
    so that every step evaluates the same number of points.

    Each point is `mean + sigma · N(0, C)`. From Hansen and Ostermeier (2001), with the restarts of
    Auger and Hansen (2005).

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
        cloud = self._fresh(state, jnp.int32(1), cloud_key)
        return _draw(Generation(cloud, draws, draws[..., 0], jnp.int32(0)), draw_key)

    def propose(self, state: SwarmState) -> Columns:
        cloud, draws, _, told = state.memory
        spots = cloud.mean[None] + cloud.sigma * _stretched(cloud.root, draws[told])
        return Mirrors.round(state.lower[None], state.upper[None]).point(spots).T

    def advance(
        self, state: SwarmState, points: Columns, values: Values, key: PRNGKeyArray
    ) -> PyTree:
        cloud, draws, seen, told = state.memory
        seen, told = seen.at[told].set(lax.stop_gradient(values)), told + 1
        restart_key, draw_key = jax.random.split(key)

        def next_generation() -> Cloud:
            size = cloud.rounds * len(values)
            filled = jnp.where(jnp.arange(seen.size, dtype=jnp.int32) < size, seen.ravel(), jnp.nan)
            ranked, order = lax.sort_key_val(filled, jnp.arange(seen.size, dtype=jnp.int32))
            moved = _adapt(cloud, draws.reshape(seen.size, -1)[order], ranked[0], size)
            moved = _between(Mirrors.round(state.lower, state.upper), moved)
            fresh = self._fresh(state, jnp.minimum(2 * cloud.rounds, len(draws)), restart_key)
            return select(_spent(moved, ranked, size, state.value), fresh, moved)

        complete = told == cloud.rounds
        cloud = cond(complete, next_generation, lambda: cloud)
        return _draw(Generation(cloud, draws, seen, jnp.where(complete, 0, told)), draw_key)

    def _fresh(self, state: SwarmState, rounds: Array, key: PRNGKeyArray) -> Cloud:
        dim, dtype, still = len(state.x), state.x.dtype, jnp.zeros_like(state.x)
        mean = Mirrors.round(state.lower, state.upper).at_share(
            uniform(key, (dim,), dtype, 0.1, 0.9)
        )
        root = jnp.eye(dim, dtype=dtype) if dim <= _LARGEST_FULL else jnp.ones(dim, dtype)
        sigma, record = jnp.asarray(self.sigma, dtype), jnp.asarray(jnp.inf, dtype)
        return Cloud(mean, sigma, root, still, still, rounds, record, jnp.int32(0))


def _draw(memory: Generation, key: PRNGKeyArray) -> Generation:
    z = normal(key, memory.draws.shape[1:], memory.draws.dtype)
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

    y = _stretched(cloud.root, z)
    shift = matmul(good, y)
    sigma_path = (1 - c_sigma) * cloud.sigma_path + jnp.sqrt(
        c_sigma * (2 - c_sigma) * mass
    ) * matmul(good, z)
    length = jnp.sum(sigma_path**2) / n
    steady = length < 2 + 4 / (n + 1)  # else sigma is far too small, and the path would mislead
    pull = jnp.where(steady, jnp.sqrt(c_path * (2 - c_path) * mass), 0)
    shape_path = (1 - c_path) * cloud.shape_path + pull * shift

    weights = c_rank * (good - bad * n / (jnp.sum(z**2, axis=1) + 1e-20))
    kept = 1 - c_one - c_rank * (1 - bad.sum())
    if cloud.root.ndim == 1:
        root = jnp.sqrt(kept * cloud.root**2 + c_one * shape_path**2 + matmul(weights, y**2))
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
