"""The classic maps, each at its usual chaotic parameters."""

import math

import jax.numpy as jnp
from jaxtyping import Array

from jaxneuro.core.arrays import ArrayLike, Scalar, parameter
from jaxneuro.core.checks import require_scalars
from jaxneuro.core.numerics import cos_turns, sin_turns
from jaxneuro.maps.map import DiscreteMap


class _Classic(DiscreteMap):
    dimension = 2

    def __check_init__(self) -> None:
        require_scalars(**self.parameters)


class Henon(_Classic):
    """`x' = 1 - a x² + y`, `y' = b x`.

    From Hénon (1976).

    Example:
        >>> [round(float(x), 3) for x in jn.maps.Henon().step([1, 0])]
        [-0.4, 0.3]
    """

    a: Scalar = parameter(1.4)
    b: Scalar = parameter(0.3)

    def apply(self, state: Array) -> ArrayLike:
        x, y = state
        return 1 - self.a * x * x + y, self.b * x


class OGYHenon(_Classic):
    """`x' = a - x² + b y`, `y' = x`: the form of Hénon's map used in chaos control.

    As in Ott, Grebogi and Yorke (1990).

    Example:
        >>> [round(float(x), 3) for x in jn.maps.OGYHenon().step([1, 0])]
        [0.4, 1.0]
    """

    a: Scalar = parameter(1.4)
    b: Scalar = parameter(0.3)

    def apply(self, state: Array) -> ArrayLike:
        x, y = state
        return self.a - x * x + self.b * y, x


class Logistic(_Classic):
    """`x' = r x (1 - x)`.

    As in May (1976).

    Example:
        >>> [round(float(x), 3) for x in jn.maps.Logistic().step([0.25])]
        [0.75]
    """

    dimension = 1
    r: Scalar = parameter(4.0)

    def apply(self, x: Array) -> ArrayLike:
        return self.r * x * (1 - x)


class Lozi(_Classic):
    """`x' = 1 - a |x| + y`, `y' = b x`.

    From Lozi (1978).

    Example:
        >>> [round(float(x), 3) for x in jn.maps.Lozi().step([1, 0])]
        [-0.7, 0.5]
    """

    a: Scalar = parameter(1.7)
    b: Scalar = parameter(0.5)

    def apply(self, state: Array) -> ArrayLike:
        x, y = state
        return 1 - self.a * jnp.abs(x) + y, self.b * x


class Ikeda(_Classic):
    """`z' = 1 + u z exp(i (0.4 - 6 / (1 + |z|²)))`, with `z = x + iy`.

    After Ikeda (1979), in the form of Hammel, Jones and Moloney (1985).

    Example:
        >>> [round(float(x), 3) for x in jn.maps.Ikeda().step([0, 0])]
        [1.0, 0.0]
    """

    u: Scalar = parameter(0.9)

    def apply(self, state: Array) -> ArrayLike:
        x, y = state
        turns = (0.4 - 6 / (1 + x * x + y * y)) * (1 / math.tau)
        cosine, sine = cos_turns(turns), sin_turns(turns)
        return 1 + self.u * (x * cosine - y * sine), self.u * (x * sine + y * cosine)


class Tinkerbell(_Classic):
    """`x' = x² - y² + a x + b y`, `y' = 2 x y + c x + d y`. Start near (-0.72, -0.64).

    Example:
        >>> [round(float(x), 3) for x in jn.maps.Tinkerbell().step([1, 0])]
        [1.9, 2.0]
    """

    a: Scalar = parameter(0.9)
    b: Scalar = parameter(-0.6)
    c: Scalar = parameter(2.0)
    d: Scalar = parameter(0.5)

    def apply(self, state: Array) -> ArrayLike:
        x, y = state
        return x * x - y * y + self.a * x + self.b * y, 2 * x * y + self.c * x + self.d * y


class Standard(_Classic):
    """Chirikov's map of `(θ, p)`: `p' = p + K sin θ`, `θ' = θ + p'`, both modulo 2π.

    From Chirikov (1979).

    Example:
        >>> [round(float(x), 3) for x in jn.maps.Standard().step([0, 1])]
        [1.0, 1.0]
    """

    K: Scalar = parameter(10.0)

    def apply(self, state: Array) -> ArrayLike:
        angle, momentum = state
        momentum = _wrapped(momentum + self.K * sin_turns(angle * (1 / math.tau)))
        return _wrapped(angle + momentum), momentum

    def difference(self, x: Array, y: Array) -> Array:
        return _wrapped(x - y + math.pi) - math.pi


def _wrapped(angle: Array) -> Array:
    return angle - math.tau * jnp.floor(angle * (1 / math.tau))


class Circle(_Classic):
    """Arnold's circle map, `x' = x + omega - K / 2π sin(2π x)`, modulo 1.

    Example:
        >>> round(float(jn.maps.Circle(omega=0.75).step(0.5)), 3)
        0.25
    """

    dimension = 1
    omega: Scalar = parameter(0.5)
    K: Scalar = parameter(1.0)

    def apply(self, x: Array) -> ArrayLike:
        x = x + self.omega - self.K * (1 / math.tau) * sin_turns(x)
        return x - jnp.floor(x)


class Cat(_Classic):
    """Arnold's cat map, `x' = 2 x + y`, `y' = x + y`, both modulo 1.

    Example:
        >>> jn.maps.Cat().step([0.5, 0.25]).tolist()
        [0.25, 0.75]
    """

    def apply(self, state: Array) -> ArrayLike:
        x, y = state
        return tuple(z - jnp.floor(z) for z in (2 * x + y, x + y))
