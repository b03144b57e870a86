"""One periodic orbit: Newton's method from a guess, and its multipliers."""

import dataclasses
from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float, Int

from jaxneuro.core.arrays import ArrayLike, Numbers, as_real, frozen, is_traced, nan_unless
from jaxneuro.core.checks import require_count
from jaxneuro.core.control_flow import scan
from jaxneuro.core.isolation import isolated
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.maps.iteration import iterate
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.seams import apart, moduli_of
from jaxneuro.maps.shooting import Points, Shooting, product

_ITERATIONS = 64
_NEUTRAL = 1e-6  # a multiplier this near the unit circle counts as on it
_NEARLY_PERIODIC = 1e-3  # generous enough for a point printed to four digits


class Orbit(Result):
    """A periodic orbit, or several along a leading axis that can be indexed and looped over.

    Attributes:
        points: Its points, in the order visited.
        multipliers: The eigenvalues of the Jacobian over one period, by falling modulus.
        eigenvectors: Their unit eigenvectors at the first point, as columns. No gradient
            flows through them.
        residual: The largest distance from a point's image to the next point.
    """

    points: Float[Array, "*orbits period dim"]
    multipliers: Complex[Array, "*orbits dim"]
    eigenvectors: Complex[Array, "*orbits dim dim"]
    residual: Float[Array, "*orbits"]

    @property
    def period(self) -> int:
        """The number of points."""
        return self.points.shape[-2]

    @property
    def unstable(self) -> Int[Array, "*orbits"]:
        """The number of multipliers outside the unit circle."""
        return jnp.sum(jnp.abs(self.multipliers) > 1 + _NEUTRAL, axis=-1)

    @property
    def kind(self) -> str | list[str]:
        """`"sink"`, `"source"`, `"saddle"`, `"neutral"`, or `"none"` if no orbit was found."""
        moduli = np.abs(np.asarray(self.multipliers))
        grows, shrinks = moduli > 1 + _NEUTRAL, moduli < 1 - _NEUTRAL
        cases = {
            "none": np.isnan(moduli).any(axis=-1),
            "sink": shrinks.all(axis=-1),
            "source": grows.all(axis=-1),
            "saddle": grows.any(axis=-1) & shrinks.any(axis=-1),
        }
        return np.select(list(cases.values()), list(cases), "neutral").tolist()

    def __len__(self) -> int:
        if self.points.ndim == 2:
            raise TypeError("This is a single orbit; its points are in .points.")
        return len(self.points)

    def __getitem__(self, index: int | slice | Numbers) -> Orbit:
        rows = np.arange(len(self))[index]  # JAX would clamp an index that is out of range
        return jax.tree.map(lambda x: x[rows], self)

    def __iter__(self) -> Iterator["Orbit"]:
        return (self[i] for i in range(len(self)))


def as_guess(map: DiscreteMap, guess: Orbit | ArrayLike, period: int | None) -> tuple[Array, int]:
    """A guess as `[points, dim]`, and the period that is meant."""
    points = as_real(guess.points if isinstance(guess, Orbit) else guess)
    if points.ndim > 2:
        raise ValueError(
            f"Expected one point or one orbit, not shape {points.shape}: pick one, as in orbits[0]."
        )
    points = points.reshape(1, -1) if points.ndim < 2 else points
    map.prepare(points[0])
    period = len(points) if period is None else require_count("period", period, 1)
    if len(points) not in (1, period):
        raise ValueError(f"period is {period}, but {len(points)} points were given: omit it.")
    return points, period


def require_periodic(name: str, orbit: Orbit) -> Orbit:
    """Refuse a concrete orbit that was not found."""
    if not is_traced(orbit) and not orbit.ok:
        raise ValueError(
            f"{name} is not on an isolated orbit of prime period {orbit.period}: "
            "find one with refine_orbit or periodic_orbits. A forced system has one only if a step "
            "is a whole period of its forcing."
        )
    return orbit


@eqx.filter_jit
def refined(map: DiscreteMap, guess: Points, period: int) -> Orbit:
    """`refine_orbit` at the precision of `guess`."""
    return isolated(_refine, map, guess, period, prefer_forward=True)


@eqx.filter_jit
def confirmed(map: DiscreteMap, guess: Points, period: int) -> Orbit:
    """`refined`, but failing if the guess had far to go."""
    orbit = refined(map, guess, period)
    moved = apart(map, moduli_of(map, guess[0]), orbit.points[: len(guess)], guess)
    ok = jnp.max(jnp.abs(moved)) <= _NEARLY_PERIODIC * _magnitude(guess)
    # Three digits of a point far from 0 could span the whole motion, so the slope must agree too.
    there, here = (jax.vmap(map.jacobian)(x) for x in (orbit.points[: len(guess)], guess))
    there, here = there * there.mT, here * here.mT  # free of units
    ok &= jnp.all(jnp.abs(there - here) <= 0.2 * (1 + jnp.abs(here).max()))
    return _with_status(orbit, ok)


def monodromy(jacobians: Float[Array, "period dim dim"]) -> Float[Array, "dim dim"]:
    """The Jacobian over one whole period."""
    return scan(lambda total, j: (product(j, total), None), jacobians[0], jacobians[1:])[0]


def describe(shooting: Shooting, points: Points) -> Orbit:
    """The multipliers and residual of a cycle."""
    jacobians = shooting.jacobians(points)
    whole_turn = monodromy(jacobians)
    fixed, vectors = jnp.linalg.eig(lax.stop_gradient(whole_turn))
    multipliers = jnp.linalg.eigvals(whole_turn)
    multipliers = multipliers[_by_modulus(lax.stop_gradient(multipliers))]
    # Beside a large multiplier the smallest drowns in rounding, but the determinants hold it.
    others = jnp.prod(multipliers[:-1])
    drowned = (jnp.abs(multipliers[-1]) < 1e-6 * jnp.abs(multipliers[0])) & (others != 0)
    volume = jnp.prod(jnp.linalg.det(jacobians)).astype(others.dtype)
    smallest = volume / jnp.where(drowned, others, 1)
    multipliers = multipliers.at[-1].set(jnp.where(drowned, smallest, multipliers[-1]))
    residual = lax.stop_gradient(jnp.abs(shooting.gaps(points)).max())
    finished = status_where(jnp.asarray(True))
    return Orbit(points, multipliers, vectors[:, _by_modulus(fixed)], residual, status=finished)


def _refine(map: DiscreteMap, guess: Points, period: int) -> Orbit:
    fixed, guess = frozen((map, guess))
    if len(guess) < period:
        guess = jnp.concatenate([guess, iterate(fixed, guess[0], period - 1).trace])
    eps, moduli, overall = (
        float(jnp.finfo(guess.dtype).eps),
        moduli_of(map, guess[0]),
        _magnitude(guess),
    )
    # A coordinate near 0 has the rounding of those that feed it, and of its own image.
    sizes = jnp.abs(guess).max(axis=0) + (0 if moduli is None else moduli)
    sizes += jnp.sum(jnp.abs(fixed.jacobian(guess[0])) * sizes[None], axis=1)
    sizes += jnp.abs(fixed.step(guess[0]))
    sizes = jnp.where(sizes > 1e-12 * overall, sizes, overall)
    spread = jnp.abs(apart(fixed, moduli, guess, guess[0])).max(axis=0)
    lengths = jnp.full_like(sizes, overall), eps**0.6 * sizes, 100 * eps * sizes + 1e-5 * spread
    shooting = Shooting(fixed, moduli, guess.shape[1:], *lengths, to_rounding=True)
    points, ok = shooting.solve(guess, _ITERATIONS)
    # At the root one more step moves nothing, but its derivative is the implicit function's.
    shooting = dataclasses.replace(shooting, map=map)
    return _with_status(describe(shooting, points + shooting.correction(points)), ok)


def _with_status(orbit: Orbit, ok: Array) -> Orbit:
    status = status_where(ok, Status.UNCONVERGED)
    return eqx.tree_at(lambda o: o.status, nan_unless(ok, orbit), status)


def _magnitude(points: Points) -> Float[Array, ""]:
    largest = jnp.max(jnp.abs(points))
    return jnp.where(largest > 1e-12, largest, 1)


def _by_modulus(values: Array) -> Array:
    return jnp.lexsort((-values.imag, -jnp.abs(values)))
