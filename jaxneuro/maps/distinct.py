"""Telling periodic orbits apart."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial import KDTree

from jaxneuro.maps.seams import generic
from jaxneuro.maps.shooting import Points, Shooting

_SAME_ORBIT = 1e-7
_JUMP = 1e-4  # as a share of the scale


def first_of_each(shooting: Shooting, cycles: np.ndarray) -> np.ndarray:
    """The index of one of each cycle, whichever point it starts from."""
    if len(cycles) == 0:
        return np.arange(0)
    scale, (origin, direction) = np.asarray(_scale(shooting)), generic(cycles.shape[2])
    offsets = np.asarray(shooting.apart(cycles, cycles[0, 0] + origin * scale)) / scale
    signatures = np.sort(offsets @ direction, axis=1)
    # Rounding removes nearly all repeats cheaply; the tree joins those that it split.
    kept = np.sort(np.unique(np.round(signatures / _SAME_ORBIT), axis=0, return_index=True)[1])
    pairs = KDTree(signatures[kept]).query_pairs(_SAME_ORBIT, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(kept), len(kept)))
    return kept[np.unique(connected_components(links, directed=False)[1], return_index=True)[1]]


def without_twins(shooting: Shooting, cycles: np.ndarray) -> np.ndarray:
    """Drop what a modulo made of one orbit by writing a coordinate both as 0 and as 1."""
    cycles = cycles[np.argsort(cycles.sum(axis=(1, 2)))]
    lowered, prime = jax.device_get(_below_jumps(shooting, jnp.asarray(cycles)))
    return cycles[prime][first_of_each(shooting, lowered[prime])]


@eqx.filter_jit
def _below_jumps(
    shooting: Shooting, cycles: Float[Array, "cycles period dim"]
) -> tuple[Array, Array]:
    """Each coordinate at which the map jumps, moved to the lower side; and which stay prime."""
    probe = shooting.tolerance / 40 * generic(cycles.shape[2])[0]

    def lowered(points: Points) -> tuple[Points, Array]:
        before = jnp.roll(points, 1, axis=0)
        left, right = (shooting.advance(before + side * probe[None]) for side in (-1, 1))
        jumps = jnp.abs(shooting.apart(left, right)) > _JUMP * _scale(shooting)[None]
        points = jnp.where(jumps, jnp.minimum(left, right), points)
        return points, shooting.is_prime(points)

    return jax.vmap(lowered)(cycles)


def _scale(shooting: Shooting) -> Array:
    return shooting.resolution / (20 * _SAME_ORBIT)
