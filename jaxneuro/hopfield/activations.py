"""Activations: elementwise maps from a neuron's input `u` to its output `v`."""

import dataclasses
import math
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, Scalar, as_real, cast, parameter
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.core.module import Module
from jaxneuro.core.numerics import cos_turns, sigmoid, sin_turns

type Activation = Callable[[Array], Array]


class Sigmoid(Module):
    """The classic activation, `v = sigmoid(u / mu0)`.

    Args:
        mu0: The width of the rise.

    Example:
        >>> float(jn.hopfield.Sigmoid()(0.0))
        0.5
    """

    mu0: Scalar = parameter(1.0)

    def __check_init__(self) -> None:
        require_scalars(**vars(self))
        require_positive("mu0", self.mu0)

    def __call__(self, u: ArrayLike) -> Float[Array, "*shape"]:
        u = jnp.asarray(as_real(u))
        return sigmoid(u * (1 / jnp.asarray(self.mu0, u.dtype)))


class Fourier(Sigmoid):
    """`v = sigmoid(u / mu0) + alpha1 cos(mu1 u) + alpha2 sin(mu2 u)`.

    From Xu, He and Zhang (2008), who print the amplitudes as omega. The defaults are their
    small ripples, which help on the ten cities.

    Args:
        mu0: The width of the sigmoid's rise.
        mu1: The cosine's frequency.
        mu2: The sine's.
        alpha1: The cosine's amplitude.
        alpha2: The sine's.
        alpha: Both amplitudes at once.
        mu: Both frequencies at once.

    Example:
        >>> round(float(Fourier(alpha1=0.1)(0.0)), 6)
        0.6
    """

    mu1: Scalar = parameter(5.0)
    mu2: Scalar = parameter(5.0)
    alpha1: Scalar = parameter(0.02)
    alpha2: Scalar = parameter(0.02)
    _: dataclasses.KW_ONLY
    alpha: dataclasses.InitVar[Scalar | None] = None
    mu: dataclasses.InitVar[Scalar | None] = None

    def __post_init__(self, alpha: Scalar | None, mu: Scalar | None) -> None:
        for name, both in {"alpha": alpha, "mu": mu}.items():
            for field in () if both is None else (f"{name}1", f"{name}2"):
                if getattr(self, field) is not getattr(type(self), field):
                    raise ValueError(f"{name} sets {field} too: pass only one of them.")
                setattr(self, field, both)

    def __call__(self, u: ArrayLike) -> Float[Array, "*shape"]:
        u = jnp.asarray(as_real(u))
        own = cast(self, u.dtype)
        cosine = cos_turns(u * (own.mu1 * (1 / math.tau)))
        sine = sin_turns(u * (own.mu2 * (1 / math.tau)))
        return super().__call__(u) + own.alpha1 * cosine + own.alpha2 * sine
