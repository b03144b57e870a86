"""The usual test functions, each on its usual box."""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxneuro.core.checks import require_count
from jaxneuro.core.numerics import cos_turns, safe_sqrt, sin_turns
from jaxneuro.problems.box import Box

Point = Float[Array, " dim"]
Value = Float[Array, ""]

# The largest value of x sin(√x) on [0, 500], at x = 420.9687...
_SCHWEFEL_PEAK = 418.9828872724338


def six_hump_camel(*, direct: bool = True) -> Box:
    """4x² - 2.1x⁴ + x⁶/3 + xy - 4y² + 4y⁴ on ±5; the minimum is -1.0316 at ±(0.0898, -0.7127).

    As in the paper, a Hopfield network's outputs are the coordinates, unless `direct=False`.

    Args:
        direct: As for `Box`.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.six_hump_camel().value([0.0898, -0.7127])), 4)
        -1.0316
    """
    return Box(_camel, [-5, -5], [5, 5], direct=direct)


def sphere(dim: int) -> Box:
    """Σ x² on ±5.12; the minimum is 0 at the origin.

    Args:
        dim: The number of coordinates.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.sphere(2).value([1, 2])), 2)
        5.0
    """
    return _cube(_sphere, dim, -5.12, 5.12)


def rosenbrock(dim: int) -> Box:
    """Σ 100 (x[i+1] - x[i]²)² + (1 - x[i])² on [-5, 10]; the minimum is 0 at (1, ..., 1).

    Args:
        dim: The number of coordinates.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.rosenbrock(2).value([0, 0])), 2)
        1.0
    """
    return _cube(_rosenbrock, require_count("dim", dim, 2), -5, 10)


def rastrigin(dim: int) -> Box:
    """Σ x² + 10 (1 - cos 2πx) on ±5.12; the minimum is 0 at the origin.

    Args:
        dim: The number of coordinates.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.rastrigin(2).value([1, 1])), 2)
        2.0
    """
    return _cube(_rastrigin, dim, -5.12, 5.12)


def ackley(dim: int) -> Box:
    """Ackley's function on ±32.768; the minimum is 0 at the origin.

        20 + e - 20 exp(-0.2 √mean(x²)) - exp(mean(cos 2πx))

    Args:
        dim: The number of coordinates.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.ackley(2).value([1, 1])), 2)
        3.63
    """
    return _cube(_ackley, dim, -32.768, 32.768)


def griewank(dim: int) -> Box:
    """1 + Σ x² / 4000 - Π cos(x[i] / √i) on ±600; the minimum is 0 at the origin.

    Args:
        dim: The number of coordinates.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.griewank(2).value([100, 0])), 2)
        2.64
    """
    return _cube(_griewank, dim, -600, 600)


def schwefel(dim: int) -> Box:
    """Schwefel 2.26, Σ 418.98 - x sin √|x| on ±500; the minimum is 0 at (420.9687, ...).

    Args:
        dim: The number of coordinates.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.schwefel(2).value([0, 0])), 2)
        837.97
    """
    return _cube(_schwefel, dim, -500, 500)


def schwefel_1_2(dim: int) -> Box:
    """Schwefel 1.2, the sum of squared partial sums, on ±100; the minimum is 0 at the origin.

    Args:
        dim: The number of coordinates.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.schwefel_1_2(2).value([1, 2])), 2)
        10.0
    """
    return _cube(_schwefel_1_2, dim, -100, 100)


def schwefel_2_22(dim: int) -> Box:
    """Schwefel 2.22, Σ |x| + Π |x| on ±10; the minimum is 0 at the origin.

    Args:
        dim: The number of coordinates.

    Returns:
        The `Box`.

    Example:
        >>> round(float(jn.problems.schwefel_2_22(2).value([1, -2])), 2)
        5.0
    """
    return _cube(_schwefel_2_22, dim, -10, 10)


def _cube(fn: Callable[[Point], Value], dim: int, lower: float, upper: float) -> Box:
    return Box(fn, np.full(require_count("dim", dim, 1), lower), upper)


def _camel(point: Point) -> Value:
    x, y = point
    return 4 * x**2 - 2.1 * x**4 + x**6 / 3 + x * y - 4 * y**2 + 4 * y**4


def _sphere(x: Point) -> Value:
    return jnp.sum(x**2)


def _rosenbrock(x: Point) -> Value:
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def _rastrigin(x: Point) -> Value:
    return jnp.sum(x**2 + 10 * (1 - cos_turns(x)))


def _ackley(x: Point) -> Value:
    funnel = -20 * jnp.expm1(-0.2 * safe_sqrt(jnp.mean(x**2)))
    return funnel + math.e - jnp.exp(jnp.mean(cos_turns(x)))


def _griewank(x: Point) -> Value:
    periods = math.tau * jnp.sqrt(jnp.arange(1, len(x) + 1, dtype=x.dtype))
    return 1 + jnp.sum(x**2) / 4000 - jnp.prod(cos_turns(x / periods))


def _schwefel(x: Point) -> Value:
    return jnp.sum(_SCHWEFEL_PEAK - x * sin_turns(safe_sqrt(jnp.abs(x)) / math.tau))


def _schwefel_1_2(x: Point) -> Value:
    return jnp.sum(jnp.cumsum(x) ** 2)


def _schwefel_2_22(x: Point) -> Value:
    return jnp.sum(jnp.abs(x)) + jnp.prod(jnp.abs(x))
