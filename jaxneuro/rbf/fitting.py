"""`fit` and `train`: from raw data to a network."""

import equinox as eqx
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.arrays import ArrayLike, as_real, cast, float_dtype
from jaxneuro.core.checks import require_count, require_finite, require_key, require_memory
from jaxneuro.execution import run_in_precision
from jaxneuro.rbf.columns import column_names
from jaxneuro.rbf.embedding import embedding_of
from jaxneuro.rbf.kernels import Kernel
from jaxneuro.rbf.method import FitMethod, Training
from jaxneuro.rbf.network import RBF, require_kernel
from jaxneuro.rbf.projection import Projection
from jaxneuro.rbf.scaling import Standardiser
from jaxneuro.rbf.sizing import Form, choose_size, train_sized


def fit(
    X: ArrayLike,
    y: ArrayLike,
    method: FitMethod | None = None,
    *,
    key: PRNGKeyArray,
    units: int | None = None,
    kernel: Kernel = "gaussian",
    normalised: bool = False,
    progress: bool = False,
) -> RBF:
    """Fit a network to raw data. `train` does the same, and also returns the loss history.

    The fit computes in float64, and the network has the caller's dtype. With `units` given it
    is a pure function, to `jit` and to `vmap` over keys, data sets and rates.

    Args:
        X: One row for each sample, or a single feature as a vector.
        y: One number, or one row of numbers, for each sample.
        method: The way to fit, such as `LeastSquares()`; by default `Projection()`.
        key: The source of all randomness.
        units: The number of hidden units. Without it the default method fits a compact
            network and a large one and keeps the better; the others go by the number of rows.
        kernel: As for `RBF`.
        normalised: As for `RBF`.
        progress: Show a progress bar for each stage that takes steps.

    Returns:
        The `RBF` network, which takes and gives numbers in the units of the data.

    Example:
        >>> import jax, numpy as np
        >>> x = np.linspace(0, 3, 40)
        >>> round(float(fit(x, x**2, key=jax.random.key(0))(2.0)), 2)
        4.0
    """
    return train(
        X, y, method, key=key, units=units, kernel=kernel, normalised=normalised, progress=progress
    ).net


def train(
    X: ArrayLike,
    y: ArrayLike,
    method: FitMethod | None = None,
    *,
    key: PRNGKeyArray,
    units: int | None = None,
    kernel: Kernel = "gaussian",
    normalised: bool = False,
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
    columns, (X, y) = column_names(X), _checked(X, y)
    require_kernel(kernel, normalised)
    method = Projection() if method is None else method
    if not isinstance(method, FitMethod):
        raise ValueError(f"method must be a way to fit, such as LeastSquares(), not {method!r}.")
    dtype, targets = float_dtype(X), y.reshape(len(y), -1)
    # A feature that never varied says nothing, so it must not push new points out of reach.
    inputs = Standardiser.of(X, dtype, spread_of_constant=1e6)
    outputs = Standardiser.of(targets, dtype, spread_of_constant=1e-6, tolerance=3e-5)
    form = Form(y.shape[1:], kernel, normalised)
    data = inputs.apply(X, dtype), outputs.apply(targets, dtype)
    if units is None and isinstance(method, Projection):
        result = run_in_precision(choose_size, method, form, *data, key, progress, like=X)
    else:
        units = (
            method.default_units(len(X), X.shape[1], targets.shape[1]) if units is None else units
        )
        units = require_count("units", units, 1)
        require_memory(f"Fitting {units:,} units", 40 * units * (units + 4096), "lower units=")
        result = run_in_precision(train_sized, method, form, *data, key, progress, units, like=X)
    net = method.finish(result.net).replace(
        inputs=cast(inputs, dtype),
        outputs=cast(outputs, dtype),
        columns=columns,
        embedding=embedding_of(X, targets),
    )
    return eqx.tree_at(lambda r: r.net, result, net)


def _checked(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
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
