"""How far to look from a start that comes with neither bounds nor a scale."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.arrays import cast
from jaxneuro.core.checks import LARGEST_COUNT
from jaxneuro.core.draws import fold_in, normal
from jaxneuro.core.numerics import argmin
from jaxneuro.problems import Box

_MANY = 100  # numbers, beyond which a cloud takes long to mend a poor scale
_ZOOMS, _PROBES = (1 / 8, 1, 8), 32
_FINER = 30  # a search mends lesser differences of units by itself


def scale_probe(dim: int, is_noisy: bool) -> tuple[Callable[[Box, PRNGKeyArray], Array], int]:
    """A function that finds a scale, and its evaluations; 0 if it could tell nothing."""
    if dim > _MANY:
        return _best_zoom, _PROBES * len(_ZOOMS)
    return _own_units, 0 if is_noisy or dim == 1 else dim + 1


def _best_zoom(box: Box, key: PRNGKeyArray) -> Array:
    """Of a few multiples of the usual scale, that at which random points reach lowest."""
    draw_key, luck = jax.random.split(fold_in(key, LARGEST_COUNT - 2))
    _, scale, is_open, values = _surroundings(box, luck)
    zooms = jnp.asarray(_ZOOMS, scale.dtype)
    offsets = scale[None] * normal(draw_key, (_PROBES, len(scale)), scale.dtype)
    lowest = jax.lax.map(lambda k: jnp.nan_to_num(values(k * offsets), nan=jnp.inf).min(), zooms)
    return jnp.where(is_open, zooms[argmin(lowest)], 1) * scale


def _own_units(box: Box, key: PRNGKeyArray) -> Array:
    """The usual scale, unless a far shorter move does as much as halving any coordinate does.

    A small start alone shows nothing: it may be a nanofarad, or only a stand-in for 0.
    """
    start, scale, is_open, values = _surroundings(box, fold_in(key, LARGEST_COUNT - 2))
    moves = jnp.where(start == 0, jnp.minimum(scale, 1), -start / 2)
    levels = values(jnp.vstack([jnp.diag(moves), jnp.zeros_like(moves)]))
    effects = jnp.abs(levels[:-1] - levels[-1])
    most = jnp.where(jnp.isfinite(effects), effects, 0).max()
    own = jnp.abs(moves) * jnp.maximum(most / effects, 1)
    return jnp.where(is_open & (_FINER * own < scale), own, scale)


def _surroundings(box: Box, key: PRNGKeyArray) -> tuple[Array, Array, Array, Callable]:
    """The start, the usual scale, which bounds are missing, and the values at offsets from it."""
    box = cast(box, box.dtype)
    assert box.home and box.home.start is not None
    start, lower, upper = box.home.start, box.lower[None], box.upper[None]
    value = jax.vmap(functools.partial(box.value, key=key) if box.takes_key else box.value)

    def values(offsets: Array) -> Array:
        return value(jnp.clip(start[None] + offsets, lower, upper))

    return start, box.home.scale, box.home.is_open, values
