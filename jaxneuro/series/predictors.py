"""Small RBF networks that predict a series from its past, quick enough to try several."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.control_flow import cond
from jaxneuro.core.numerics import to_float32_digits
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.rbf import RBF, delay_embed
from jaxneuro.rbf.method import placed
from jaxneuro.rbf.ridge import best_overlap, ridge
from jaxneuro.rbf.rows import map_rows
from jaxneuro.series.reconstruction import Embedding
from jaxneuro.series.recording import Table, spread_over

FEW_UNITS, MANY_UNITS = 192, 448
_MOST_ROWS = 8192
_WIDTH, _PUSHES = 12, 7  # columns are rounded up to multiples, so that models share their code
_UNITS_OF_AN_EFFECT, _SIZE_OF_AN_EFFECT = 24, 0.03


class Predictor(NamedTuple):
    """A network, whose outputs are the prediction and then the effect of each push on it."""

    net: RBF
    error: float  # the root mean square, by leave-one-out
    overlap: float


def windows(found: Embedding, shape: tuple[int, ...]) -> tuple[list[int], int, float]:
    """The numbers of lags that are worth a model, their step, and their `fading`.

    Lags beyond the dimension serve to average out noise.
    """
    (rows, channels), step = shape, -(-found.delay // 2)
    least = found.dimension + (found.dimension - 1) * (step < found.delay)
    most = max(_WIDTH // channels, found.dimension + 1)
    counts = np.clip(least + np.array([0, 1, 2, 4]), 1, max(min(most, rows // (4 * step)), 1))
    return np.unique(counts).tolist(), step, 0.75 if found.delay == 1 else 0.93


def samples(z: Table, lags: int, step: int) -> tuple[np.ndarray, Table]:
    """Delay vectors, and the value a step after each."""
    return delay_embed(z, lags, delay=step, horizon=step)  # type: ignore[return-value]


def fitted(
    X: np.ndarray,
    t: np.ndarray,
    key: PRNGKeyArray,
    pushes: np.ndarray | None = None,
    *,
    fading: float = 1,
    units: int = FEW_UNITS,
    overlap: float = 0,
) -> Predictor:
    """`t ≈ f(X) + Σ_j g_j(X) pushes[:, j]`, for standardised delay vectors, in float64.

    In a distance, each lag counts `fading` times as much as the next. An `overlap` of 0 is chosen.
    """
    pushes, channels = X[:, :0] if pushes is None else pushes, t.shape[1]
    scales = np.repeat(fading ** np.arange(X.shape[1] // channels)[::-1], channels)
    grain = 2 ** max(len(X).bit_length() - 3, 4)
    rows = min(-(-len(X) // grain) * grain, _MOST_ROWS)
    # Repeats of weight 0 round up the size.
    picks = np.resize(spread_over(np.arange(len(X)), rows), rows)
    w = 1.0 * (np.arange(rows) < len(X))
    spare = -pushes.shape[1] % _PUSHES
    data = _widened(X[picks]), t[picks], np.pad(pushes[picks], ((0, 0), (0, spare))), w
    form = _widened(scales[None] * 1.0)[0], np.float64(overlap), min(units, rows // 6)
    net, score, chosen = jax.device_get(run_in_precision(run_compiled, _fit, *data, key, *form))
    used = channels * (1 + pushes.shape[1])
    scaling = jax.tree.map(lambda x: x[:used], net.outputs)
    net = net.replace(weights=net.weights[:, :used], bias=net.bias[:used], outputs=scaling)
    return Predictor(_with_features(net, X.shape[1]), float(np.sqrt(score)), float(chosen))


def linear_error(X: np.ndarray, t: np.ndarray) -> float:
    """The root mean square error of linear regression."""
    design = np.column_stack([np.ones(len(X)), X])
    return float(np.std(t - design @ np.linalg.lstsq(design.T @ design, design.T @ t)[0]))


def outputs(net: RBF, X: np.ndarray) -> Float[np.ndarray, "rows outputs"]:
    """The network's outputs for each row."""
    return _at_each_row(RBF.output, net, X)


def slopes(net: RBF, X: np.ndarray) -> Float[np.ndarray, "rows outputs features"]:
    """The network's Jacobian at each row."""
    return _at_each_row(_jacobian, net, X)[..., : X.shape[1]]


def _jacobian(net: RBF, z: Array) -> Array:
    return jax.jacrev(net.output)(z)


def _at_each_row(fn: Callable[[RBF, Array], Array], net: RBF, X: np.ndarray) -> np.ndarray:
    wide = np.pad(_widened(X), ((0, -len(X) % 2048), (0, 0)))
    found = run_in_precision(run_compiled, _mapped, fn, _with_features(net, wide.shape[1]), wide)
    return np.asarray(found)[: len(X)]


def _mapped(fn: Callable[[RBF, Array], Array], net: RBF, X: Array) -> Array:
    return map_rows(jax.vmap(functools.partial(fn, net)), X)


def _widened(X: np.ndarray) -> np.ndarray:
    return np.pad(X, ((0, 0), (0, -X.shape[1] % _WIDTH)))


def _with_features(net: RBF, count: int) -> RBF:
    def resized(x: Array, fill: float = 0) -> np.ndarray:
        padding = [(0, 0)] * (x.ndim - 1) + [(0, max(count - x.shape[-1], 0))]
        return np.pad(x, padding, constant_values=fill)[..., :count]

    inputs = type(net.inputs)(resized(net.inputs.mean), resized(net.inputs.spread, 1))  # type: ignore[arg-type]
    return net.replace(centres=resized(net.centres), scales=resized(net.scales, 1), inputs=inputs)


class _Pushed(eqx.Module):
    """The responses; and for each push, its product with 1 and with the first few."""

    net: RBF

    def __call__(self, rows: Array) -> Array:
        z, pushes = jnp.split(rows, [self.net.dimension], axis=1)
        phi = self.net.responses(z)
        few = jnp.hstack([jnp.ones_like(phi[:, :1]), phi[:, :_UNITS_OF_AN_EFFECT]])
        products = _SIZE_OF_AN_EFFECT * pushes[:, :, None] * few[:, None]
        return jnp.hstack([phi, products.reshape(len(z), -1)])


def _fit(
    z: Array,
    t: Array,
    pushes: Array,
    w: Array,
    key: PRNGKeyArray,
    scales: Array,
    overlap: Array,
    units: int,
) -> tuple[RBF, Array, Array]:
    channels, count = t.shape[1], pushes.shape[1]
    blank = RBF(jnp.zeros((units, z.shape[1])), 1, jnp.zeros((units, channels)), scales=scales)
    net = placed(blank, z, key, steps=1)
    chosen = cond(overlap > 0, lambda: overlap, lambda: best_overlap(net, z, t, w, key)[0])
    net = to_float32_digits(net.replace(widths=net.widths * chosen))
    (weights, bias), _, score, _ = ridge(_Pushed(net), jnp.hstack([z, pushes]), t, w)
    few = min(units, _UNITS_OF_AN_EFFECT)
    effects = _SIZE_OF_AN_EFFECT * weights[units:].reshape(count, few + 1, channels)
    effects = jnp.pad(effects, ((0, 0), (0, units - few), (0, 0)))
    layer = jnp.hstack([jnp.vstack([bias, weights[:units]]), *effects])
    return RBF(net.centres, net.widths, layer[1:], layer[0], scales=net.scales), score, chosen
