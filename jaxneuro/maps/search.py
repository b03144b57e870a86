"""Searching for every periodic orbit of a period."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from tqdm import tqdm

from jaxneuro.core.arrays import ArrayLike, as_real, on_device
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.draws import fold_in
from jaxneuro.core.result import Status
from jaxneuro.core.rounding import blurred_by_float32
from jaxneuro.core.tracing import require_plain_call
from jaxneuro.execution import Job, run_batch, run_compiled, run_in_precision
from jaxneuro.maps.adapters import MapLike, as_model
from jaxneuro.maps.cycles import Orbit, describe
from jaxneuro.maps.distinct import first_of_each, without_twins
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.seams import found_moduli
from jaxneuro.maps.shooting import Shooting
from jaxneuro.maps.trajectory import trajectory

_ROUND = 8192  # seeds
_FEWER_IF_COSTLY = 32
_ITERATIONS = 36
_SAMPLE_STEPS = 2**17


class Orbits(Orbit):
    """The outcome of `periodic_orbits`.

    Attributes:
        exhausted: Whether the search had stopped finding new orbits. If not, raise `max_seeds`.
    """

    exhausted: bool = eqx.field(static=True)


def periodic_orbits(
    map: MapLike,
    period: int,
    x0: ArrayLike,
    *,
    key: PRNGKeyArray,
    bounds: Sequence[ArrayLike] | None = None,
    max_seeds: int = 1_000_000,
    progress: bool = False,
) -> Orbits:
    """Find the isolated orbits of a prime period, each once, in float64.

    Newton's method starts from stretches of the orbit of `x0` and from random points round it.
    The search goes on until the last two thirds of its seeds have found nothing new, which is
    evidence, not proof, that no orbit is missing. The number found sets the result's shape, so
    this cannot be traced; `refine_orbit` can.

    Args:
        map: The map.
        period: The prime period.
        x0: A point whose orbit explores the region of interest.
        key: The source of the seeds.
        bounds: `(lower, upper)` corners of a box to draw seeds from; by default, that orbit's.
        max_seeds: Give up after so many seeds.
        progress: Show a count of the seeds tried and the orbits found.

    Returns:
        `Orbits`, which can be indexed and looped over.

    Example:
        >>> len(jn.maps.periodic_orbits(jn.maps.Logistic(r=4), 3, 0.3, key=key))
        2
    """
    require_key(key)
    require_plain_call("periodic_orbits", "refine_orbit can be traced")
    map = as_model(map)
    x0 = map.prepare(x0)
    period, max_seeds = require_count("period", period, 1), require_count("max_seeds", max_seeds, 1)
    arguments = map, period, x0, key, bounds, max_seeds, progress

    def blurred(found: Orbits) -> bool:
        return blurred_by_float32(np.reshape(found.points, (-1, x0.size)))

    return run_in_precision(_search, *arguments, like=x0, blurred=blurred)


class _Seeds(Job):
    shooting: Shooting
    sample: Float[Array, "steps dim"]
    centre: Float[Array, " dim"]
    key: PRNGKeyArray
    period: int

    def one(self, index: Int[Array, ""]) -> tuple[Array, Array]:
        key, (steps, dim) = fold_in(self.key, index), self.sample.shape
        draws = jax.random.uniform(key, (self.period + 1, max(dim, 3)))
        first, second, cut = (draws[0, :3] * np.array([steps, steps, self.period], float)).astype(
            int
        )
        # Two stretches spliced together reach itineraries that the orbit itself rarely takes.
        along = jnp.arange(self.period, dtype=cut.dtype)
        followed = self.sample[(jnp.where(along < cut, first, second) + along) % steps]
        reach = jnp.array([0.5, 0.5, 1.5, 5.0])[index // 2 % 4] * self.shooting.longest
        scattered = self.centre[None] + reach[None] * (2 * draws[1:, :dim] - 1)
        points, ok = self.shooting.solve(
            jnp.where(index % 2 == 1, scattered, followed), _ITERATIONS
        )
        return self.shooting.advance(points), ok  # a step brings angles into their range


def _search(
    map: DiscreteMap,
    period: int,
    x0: Array,
    key: PRNGKeyArray,
    bounds: Sequence[ArrayLike] | None,
    max_seeds: int,
    progress: bool,
) -> Orbits:
    sample, lower, upper = _region(map, x0, bounds)
    # The box round an orbit that settles is as wide as its offset, which says nothing of detail.
    explored = np.ptp(sample, axis=0)
    detail = np.where(explored > 0, np.minimum(upper - lower, 100 * explored), upper - lower)
    tolerance = 4e-10 * detail + 1e-13 * np.maximum(np.abs(lower), np.abs(upper))
    lengths: PyTree = on_device((upper - lower, tolerance, 2e-6 * detail + 20 * tolerance))
    shooting = Shooting(map, found_moduli(map, x0), x0.shape, *lengths)
    found, rounds, last_new = np.empty((0, period, x0.size)), 0, 1
    size = _ROUND // (_FEWER_IF_COSTLY if map.costly_step else 1)
    with tqdm(unit="seed", disable=not progress) as bar:
        while rounds < 3 * last_new and rounds * size < max_seeds:
            seeds = _Seeds(shooting, sample, (lower + upper) / 2, fold_in(key, rounds), period)
            points, ok = jax.device_get(run_batch(seeds, size))
            known, found = len(found), np.concatenate([found, points[ok]])
            found = found[first_of_each(shooting, found)]
            rounds += 1
            last_new = rounds if len(found) > known else last_new
            bar.set_postfix(orbits=len(found), refresh=False)
            bar.update(size)
    found = without_twins(shooting, found)
    starts = np.lexsort(found.transpose(2, 0, 1)[::-1])[:, -1:]
    found = np.take_along_axis(found, (starts + np.arange(period))[..., None] % period, axis=1)
    orbits = run_compiled(_describe_all, shooting, found[np.argsort(-found[:, 0, 0])])
    exhausted = rounds >= 3 * last_new
    return Orbits(**vars(orbits), exhausted=exhausted)


def _describe_all(shooting: Shooting, cycles: Float[Array, "orbits period dim"]) -> Orbit:
    return jax.vmap(lambda points: describe(shooting, points))(cycles)


def _region(
    map: DiscreteMap, x0: Array, bounds: Sequence[ArrayLike] | None
) -> tuple[PyTree, PyTree, PyTree]:
    """The orbit of `x0` to seed from, and a box round it."""
    steps = min(_SAMPLE_STEPS // (_FEWER_IF_COSTLY if map.costly_step else 1), 2**22 // x0.size + 1)
    run = trajectory(map, x0, steps)
    sample = np.vstack([np.ravel(x0), np.reshape(run.trace, (-1, x0.size))])
    if run.status == Status.DIVERGED:  # drop the points after divergence
        sizes = np.abs(sample).max(axis=1)
        sample = sample[: np.argmax(~(sizes <= 10 * max(sizes[0], 1)))]
    if bounds is not None:
        lower, upper = (np.broadcast_to(np.ravel(as_real(b)), x0.size) for b in bounds)
        if not np.all((lower < upper) & np.isfinite(upper - lower)):
            raise ValueError("bounds must be (lower, upper), finite, with lower below upper.")
        return sample, lower, upper
    lower, upper = sample.min(axis=0), sample.max(axis=0)
    size = np.maximum(np.abs(lower), np.abs(upper))
    # An orbit that settles or flees at once says little about where the others lie.
    explored = run.ok and len(np.unique(sample[-256:, 0])) > 128
    margin = np.where(explored & (upper > lower), 0, np.where(size > 1e-12, np.maximum(size, 1), 1))
    return sample, lower - margin, upper + margin
