"""The network that passes through every sample."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter, cast, float_dtype, is_traced
from jaxneuro.core.checks import require_choice, require_memory, require_positive, require_scalars
from jaxneuro.core.numerics import in_two_parts, matmul
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.rbf.columns import column_names
from jaxneuro.rbf.fitting import checked
from jaxneuro.rbf.kernels import Kernel
from jaxneuro.rbf.network import RBF, require_kernel
from jaxneuro.rbf.scaling import Standardiser


def interpolate(
    X: ArrayLike,
    y: ArrayLike,
    *,
    kernel: Kernel = "thin_plate",
    width: Scalar = 1.0,
    degree: int = 1,
) -> RBF:
    """The network with a unit on every row that meets every target exactly.

    It solves `K w + P c = y` and `Pᵀ w = 0`, where `P` holds a polynomial's terms (Duchon, 1977).
    Distances are in the units of `X`. For noisy targets, use `fit`.

    Args:
        X: One row for each sample, no two alike.
        y: One number, or one row of numbers, for each.
        kernel: As for `RBF`.
        width: That of every unit; the default kernel does not depend on it. SciPy's `epsilon` is
            `1 / width`, but `1 / (√2 width)` for the Gaussian.
        degree: Of the polynomial: 1 for a linear trend, or 0 for a constant.

    Returns:
        The `RBF` network.

    Example:
        >>> net = jn.rbf.interpolate([0, 1, 2, 4], [5, 1, 3, 0])
        >>> net.predict([1, 2]).round(4).tolist()
        [1.0, 3.0]
    """
    columns, (X, y) = column_names(X), checked(X, y)
    require_kernel(kernel, False)
    require_scalars(width=width)
    require_positive("width", width)
    require_choice("degree", degree, (0, 1))
    require_memory(f"Interpolating {len(X):,} rows", 24 * len(X) ** 2, "use fit")
    dtype, targets = float_dtype(X), y.reshape(len(y), -1)
    inputs, outputs = (Standardiser.of(x, dtype, 1, tolerance=3e-5) for x in (X, targets))
    data = (
        inputs.apply(X, dtype),
        outputs.apply(targets, dtype),
        inputs.spread / as_parameter(width),
    )
    arguments = kernel, y.shape[1:], degree, dtype == np.float32, *data
    net, miss = run_in_precision(run_compiled, _through, *arguments, like=X)
    if not is_traced(miss) and not miss < 1e-5:
        raise ValueError(
            "No such network meets these targets: drop rows that repeat a point, use degree=0 if "
            "the points lie in a plane, or a smaller width; or use fit."
        )
    return net.replace(inputs=cast(inputs, dtype), outputs=cast(outputs, dtype), columns=columns)


def _through(
    kernel: Kernel,
    shape: tuple[int, ...],
    degree: int,
    rounds: bool,
    z: Array,
    t: Array,
    scales: Array,
) -> tuple[RBF, Array]:
    (rows, dim), terms = z.shape, 1 + degree * z.shape[1]
    scales = in_two_parts(scales)[0] if rounds else scales
    net = RBF(z, 1, jnp.zeros((rows, *shape)), scales=scales, kernel=kernel)
    polynomial = jnp.hstack([jnp.ones((rows, 1)), z])[:, :terms]
    matrix = jnp.block([[net.responses(z), polynomial], [polynomial.T, jnp.zeros((terms, terms))]])
    right = jnp.pad(t, ((0, terms), (0, 0)))
    solution = jnp.linalg.solve(matrix, right)
    miss = jnp.abs(matmul(matrix, solution) - right).max()
    solution = jnp.where(miss < 1e-5, solution, jnp.nan)
    solution = jnp.pad(solution, ((0, 1 + dim - terms), (0, 0))).reshape(-1, *shape)
    return net.with_exact_layer(solution[:rows], solution[rows], solution[rows + 1 :]), miss
