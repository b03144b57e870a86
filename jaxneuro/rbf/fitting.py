"""`fit`, `train` and `posterior`: from raw data to a network."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, as_real, cast, float_dtype, is_traced
from jaxneuro.core.checks import require_count, require_finite, require_key, require_memory
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.rbf.choosing import RICHEST, Auto
from jaxneuro.rbf.columns import column_names
from jaxneuro.rbf.embedding import embedding_of
from jaxneuro.rbf.kernel_ridge import KernelRidge
from jaxneuro.rbf.kernels import Kernel
from jaxneuro.rbf.method import FitMethod, Inputs, RowWeights, Targets, Training
from jaxneuro.rbf.network import RBF, require_kernel
from jaxneuro.rbf.resistance import Resistant
from jaxneuro.rbf.scaling import Standardiser
from jaxneuro.rbf.uncertainty import Posterior


def fit(
    X: ArrayLike,
    y: ArrayLike,
    method: FitMethod | None = None,
    *,
    key: PRNGKeyArray,
    units: int | None = None,
    kernel: Kernel = "gaussian",
    normalised: bool = False,
    sample_weight: ArrayLike | None = None,
    progress: bool = False,
) -> RBF:
    """Fit a network to raw data. `train` does the same, and also returns the loss history.

    The fit computes in float64, and the network has the caller's dtype. It is a pure function, to
    `jit` and to `vmap` over keys, data sets and rates.

    Args:
        X: One row for each sample, or a single feature as a vector.
        y: One number, or one row of numbers, for each sample.
        method: The way to fit, such as `LeastSquares()`; by default `Auto()`.
        key: The source of all randomness.
        units: The number of hidden units; by default it goes by the number of rows.
        kernel: As for `RBF`.
        normalised: As for `RBF`.
        sample_weight: How much each row counts, as one over the variance of its noise. Only the
            ratios matter, and a row of weight 0 is left out.
        progress: Show a progress bar for each stage that takes steps.

    Returns:
        The `RBF` network, which takes and gives numbers in the units of the data.

    Example:
        >>> import jax, numpy as np
        >>> x = np.linspace(0, 3, 40)
        >>> round(float(fit(x, x**2, key=jax.random.key(0))(2.0)), 2)
        4.0
    """
    form: dict = {"units": units, "kernel": kernel, "normalised": normalised}
    return train(X, y, method, key=key, sample_weight=sample_weight, progress=progress, **form).net


def posterior(
    X: ArrayLike,
    y: ArrayLike,
    method: FitMethod | None = None,
    *,
    key: PRNGKeyArray,
    units: int | None = None,
    kernel: Kernel = "gaussian",
    sample_weight: ArrayLike | None = None,
    progress: bool = False,
) -> Posterior:
    """`fit`, with error bars. The arguments are the same, but `method` must be kernel ridge.

    The variance is a Gaussian process's, `k(x, x) - k(x, X) (K + noise)⁻¹ k(X, x)`, scaled so that
    intervals of 95% hold that share of the rows when each is left out.

    Returns:
        A `Posterior`, with the `net`, `predict(X)` and `std(X, noise=False)`.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> near, far = jn.rbf.posterior(x, np.sin(3 * x), key=key).std([1.5, 9.0])
        >>> bool(near < 0.01 < far)
        True
    """
    method = Resistant(RICHEST) if method is None or isinstance(method, Auto) else method
    if not has_posterior(method):
        raise ValueError(f"Only KernelRidge gives error bars, not {method!r}: leave method out.")
    form: dict = {"units": units, "kernel": kernel, "sample_weight": sample_weight}
    return train(X, y, method, key=key, progress=progress, **form)  # type: ignore[return-value]


def train(
    X: ArrayLike,
    y: ArrayLike,
    method: FitMethod | None = None,
    *,
    key: PRNGKeyArray,
    units: int | None = None,
    kernel: Kernel = "gaussian",
    normalised: bool = False,
    sample_weight: ArrayLike | None = None,
    progress: bool = False,
) -> Training:
    """`fit`, with the loss history and a status beside the network. The arguments are the same.

    Returns:
        A `Training`, with the `net` and its `losses`.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> jn.rbf.train(x, x**2, jn.rbf.LMS(epochs=5), key=key).losses.shape
        (5,)
    """
    require_key(key)
    columns, (X, y) = column_names(X), checked(X, y)
    require_kernel(kernel, normalised)
    if not isinstance(method, FitMethod | None):
        raise ValueError(f"method must be a way to fit, such as LeastSquares(), not {method!r}.")
    method = (Auto() if method is None else method).chosen(units, kernel, normalised)
    dtype, targets, w = float_dtype(X), y.reshape(len(y), -1), checked_weights(sample_weight, X)
    rows, typical = method.padded_rows(len(X)), _counted(targets, w)
    if units is None:
        units = method.default_units(rows, X.shape[1], targets.shape[1])
    units = require_count("units", units, 1)
    require_memory(f"Fitting {units:,} units", 40 * units * (units + 4096), "lower units=")
    # A feature that never varied says nothing, so it must not push new points out of reach.
    inputs = Standardiser.of(_counted(X, w), dtype, spread_of_constant=1e6)
    outputs = Standardiser.of(_tamed(typical) if method.resists else typical, dtype, 1e-6, 3e-5)
    data = inputs.shifted(X, dtype), outputs.shifted(targets, dtype), w
    if rows > len(X) or has_posterior(method):
        data = _padded((*data[:2], np.ones(len(X)) if w is None else w), rows)
    form = _Form(units, y.shape[1:], kernel, normalised)
    found = run_in_precision(run_compiled, _train, method, form, *data, key, progress, like=X)
    found = found.trimmed(len(X))
    net = method.finish(found.net).replace(
        inputs=cast(inputs, dtype),
        outputs=cast(outputs, dtype),
        columns=columns,
        embedding=embedding_of(X, targets),
    )
    return dataclasses.replace(found, net=net)


def has_posterior(method: FitMethod) -> bool:
    """Whether this method's `Training` is a `Posterior`."""
    return isinstance(method.method if isinstance(method, Resistant) else method, KernelRidge)


def checked(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """Samples as real arrays, with a row each."""
    X, y = as_real(X), as_real(y)
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2 or y.ndim not in (1, 2) or not X.size or not y.size:
        raise ValueError(f"X and y must have one row a sample, not shapes {X.shape} and {y.shape}.")
    if len(X) != len(y):
        raise ValueError(
            f"X has {len(X)} rows but y has {len(y)}: give one target for each sample."
        )
    require_finite("X", X, "fill it in or drop the row")
    require_finite("y", y, "drop the row")
    return X, y


class _Form(eqx.Module):
    """Everything about a network but its numbers."""

    units: int = eqx.field(static=True)
    outputs: tuple[int, ...] = eqx.field(static=True)
    kernel: Kernel = eqx.field(static=True)
    normalised: bool = eqx.field(static=True)


def _train(
    method: FitMethod,
    form: _Form,
    z: Inputs,
    t: Targets,
    w: RowWeights,
    key: PRNGKeyArray,
    progress: bool,
) -> Training:
    centres, weights = jnp.zeros((form.units, z.shape[1])), jnp.zeros((form.units, *form.outputs))
    blank = RBF(centres, 1, weights, kernel=form.kernel, normalised=form.normalised)
    given = () if w is None else (w / w.mean(),)
    if w is not None:
        z, t = (jnp.where(w[:, None] > 0, x, 0) for x in (z, t))
    return method.train(blank, z, t, key, progress, *given)


def checked_weights(weights: ArrayLike | None, X: Array) -> RowWeights:
    """A weight for each row of `X`, or `None`."""
    if weights is None:
        return None
    w = as_real(weights)
    if w.shape != X.shape[:1]:
        raise ValueError(f"sample_weight must hold {len(X)} numbers, not have shape {w.shape}.")
    require_finite("sample_weight", w)
    if not is_traced(w) and (np.any(w < 0) or not np.any(w)):
        raise ValueError("sample_weight must not be negative, nor all zero.")
    return w


def _counted(data: Array, w: RowWeights) -> Array:
    """The rows that have any weight; if that is traced, the heaviest stands in for the others."""
    if w is None:
        return data
    if is_traced(w):
        return jnp.where(w[:, None] > 0, data, jnp.asarray(data)[w.argmax()][None])
    return data[np.asarray(w) > 0]


def _tamed(targets: Array) -> Array:
    """Without the reach of wild values, beside which float32 would lose the others."""
    xp: Any = jnp if is_traced(targets) else np
    ranked, tail = xp.sort(xp.asarray(targets), axis=0), len(targets) // 20 + (len(targets) > 9)
    low, high = ranked[tail, None], ranked[-1 - tail, None]
    reach = xp.where(high > low, 10 * (high - low), xp.inf)
    return xp.clip(ranked, low - reach, high + reach)


def _padded(data: tuple, rows: int) -> tuple:
    """Rows of weight 0 round up the size, so that nearby sizes share compiled code."""
    return tuple(
        (jnp if is_traced(x) else np).pad(x, [(0, rows - len(x))] + [(0, 0)] * (x.ndim - 1))
        for x in data
    )
