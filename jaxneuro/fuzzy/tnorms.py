"""T-norms, their residual implications, and the duals of both."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import Scalar, parameter
from jaxneuro.core.checks import require_choice, require_positive, require_scalars
from jaxneuro.core.control_flow import scan
from jaxneuro.core.module import Module
from jaxneuro.core.numerics import at_least, at_most
from jaxneuro.fuzzy.patterns import confined


class TNorm(Module):
    """A fuzzy "and" on [0, 1], applied elementwise."""

    @abc.abstractmethod
    def __call__(self, a: Array, b: Array) -> Array:
        """`T(a, b)`."""

    @abc.abstractmethod
    def implication(self, a: Array, b: Array) -> Array:
        """`R(a, b)`, the largest `z` with `T(a, z) <= b`."""

    def premise(self, a: Array) -> PyTree:
        """The part of `R(a, b)` that depends on `a` alone, to be computed once for many `b`."""
        return a

    def conclude(self, premise: PyTree, b: Array) -> Array:
        """`R(a, b)`, given `premise(a)`."""
        return self.implication(premise, b)

    def within_domain(self) -> TNorm:
        """The same, with any trained parameter put back in its range."""
        return self

    def conorm(self, a: Array, b: Array) -> Array:
        """`S(a, b)`, the dual "or"."""
        return 1 - self(1 - a, 1 - b)

    def coimplication(self, a: Array, b: Array) -> Array:
        """The smallest `z` with `S(a, z) >= b`."""
        return 1 - self.implication(1 - a, 1 - b)

    def amplification(self, floor: Array, gamma: Array) -> Array:
        """The most that an output moves per unit of `gamma`, given the lowest stored value."""
        return jnp.full_like(floor, jnp.inf)


class Godel(TNorm):
    """`min(a, b)`. It only ever copies values, so its memories are exact to the bit.

    Example:
        >>> float(jn.fuzzy.Godel()(0.5, 0.75))
        0.5
    """

    def __call__(self, a: Array, b: Array) -> Array:
        return at_most(b, a)

    def implication(self, a: Array, b: Array) -> Array:
        return jnp.where(a <= b, 1, b)

    def conorm(self, a: Array, b: Array) -> Array:
        return at_least(b, a)

    def coimplication(self, a: Array, b: Array) -> Array:
        return jnp.where(a >= b, 0, b)


class Product(TNorm):
    """`a b`.

    Example:
        >>> float(jn.fuzzy.Product()(0.5, 0.75))
        0.375
    """

    def __call__(self, a: Array, b: Array) -> Array:
        return jnp.multiply(a, b)

    def implication(self, a: Array, b: Array) -> Array:
        return self.conclude(self.premise(a), b)

    def premise(self, a: Array) -> PyTree:
        return a, 1 / jnp.where(a > 0, a, 1)

    def conclude(self, premise: PyTree, b: Array) -> Array:
        a, reciprocal = premise
        return jnp.where(a <= b, 1, b * reciprocal)

    def amplification(self, floor: Array, gamma: Array) -> Array:
        return 2 / floor


class Lukasiewicz(TNorm):
    """`max(a + b - 1, 0)`.

    Example:
        >>> float(jn.fuzzy.Lukasiewicz()(0.5, 0.75))
        0.25
    """

    def __call__(self, a: Array, b: Array) -> Array:
        total = a - 1 + b
        return jnp.where(total > 0, total, 0)

    def implication(self, a: Array, b: Array) -> Array:
        return jnp.where(a <= b, 1, 1 - a + b)

    def amplification(self, floor: Array, gamma: Array) -> Array:
        return jnp.full_like(floor, 2)


class Hamacher(TNorm):
    """`a b / (p + (1 - p)(a + b - a b))` for `p > 0`: the product at 1, Einstein's at 2.

    Example:
        >>> float(jn.fuzzy.Hamacher(1)(0.5, 0.75))
        0.375
    """

    p: Scalar = parameter(1.0)

    def __check_init__(self) -> None:
        require_scalars(p=self.p)
        require_positive("p", self.p)

    def within_domain(self) -> TNorm:
        return Hamacher(confined(self.p, 1e-9, 1e30))  # type: ignore[arg-type]

    def __call__(self, a: Array, b: Array) -> Array:
        either = a + b - a * b
        return jnp.divide(a * b, either + self.p * (1 - a) * (1 - b))

    def implication(self, a: Array, b: Array) -> Array:
        held, slack = a <= b, self.p * (1 - a)
        return jnp.where(held, 1, b * (a + slack) / jnp.where(held, 1, a - b + b * (a + slack)))

    def amplification(self, floor: Array, gamma: Array) -> Array:
        # T adds up a generator whose slope at x is proportional to 1 / (x (p + (1 - p) x)).
        lowest = jnp.maximum(floor - gamma, 0)
        flattest = jnp.where(self.p > 2, self.p**2 / (4 * jnp.maximum(self.p - 1, 1)), 1)
        return 2 * flattest / jnp.minimum(lowest * (self.p + (1 - self.p) * lowest), 1)


class Custom(TNorm):
    """Your own left-continuous t-norm. Without `residuum`, bisection finds its implication.

    Args:
        fn: `T(a, b)`, elementwise.
        residuum: `R(a, b)`, the largest `z` with `T(a, z) <= b`.

    Example:
        >>> round(float(jn.fuzzy.Custom(jnp.multiply).implication(0.5, 0.25)), 5)
        0.5
    """

    fn: Callable[[Array, Array], Array] = eqx.field(static=True)
    residuum: Callable[[Array, Array], Array] | None = eqx.field(default=None, static=True)

    def __call__(self, a: Array, b: Array) -> Array:
        return self.fn(a, b)

    def implication(self, a: Array, b: Array) -> Array:
        if self.residuum is not None:
            return self.residuum(a, b)
        a, b = jnp.broadcast_arrays(a, b)

        def halve(z: Array, step: Array) -> tuple[Array, None]:
            return jnp.where(self.fn(a, z + step) <= b, z + step, z), None

        steps = 0.5 ** jnp.arange(1, jnp.finfo(a.dtype).nmant + 2, dtype=a.dtype)
        z = lax.stop_gradient(scan(halve, jnp.zeros_like(a), steps)[0])
        # A Newton step of length zero carries the implicit derivative.
        reached, slope = jax.jvp(lambda z: self.fn(a, z), (z,), (jnp.ones_like(z),))
        gap, slope = reached - b, lax.stop_gradient(jnp.where(slope > 0, slope, jnp.inf))
        return jnp.where(a <= b, 1, z - (gap - lax.stop_gradient(gap)) / slope)


class Zadeh(TNorm):
    """Crisp inclusion and its adjoint, which is no t-norm: it serves projection memories only."""

    def __call__(self, a: Array, b: Array) -> Array:
        return jnp.where(a >= 1, b, 0)

    def implication(self, a: Array, b: Array) -> Array:
        return jnp.asarray(a <= b, jnp.result_type(a, b))

    def conorm(self, a: Array, b: Array) -> Array:
        return jnp.where(a <= 0, b, 1)

    def coimplication(self, a: Array, b: Array) -> Array:
        return jnp.asarray(a < b, jnp.result_type(a, b))


type TNormLike = TNorm | str | Callable[[Array, Array], Array]

_NAMED: dict[str, Callable[[], TNorm]] = {
    "godel": Godel,
    "product": Product,
    "lukasiewicz": Lukasiewicz,
}


def as_tnorm(tnorm: TNormLike) -> TNorm:
    """A t-norm from its name, or from a function of two arrays."""
    if isinstance(tnorm, TNorm):
        return tnorm
    if isinstance(tnorm, type):
        raise ValueError(f"tnorm must be an instance, as in {tnorm.__name__}(), not a class.")
    if callable(tnorm):
        return Custom(tnorm)
    require_choice("tnorm", tnorm, _NAMED)
    return _NAMED[tnorm]()
