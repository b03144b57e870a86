"""What a problem promises."""

import abc
import contextlib
import copy
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import (
    ArrayLike,
    Numbers,
    Scalar,
    default_float,
    float_dtype,
    is_real,
    is_traced,
    on_device,
)
from jaxneuro.core.control_flow import each
from jaxneuro.core.module import Module
from jaxneuro.execution import run_in_precision
from jaxneuro.problems.kinds import by_kind, is_of_kind
from jaxneuro.problems.labels import Labels
lazy from jaxneuro.problems.method import Method

USUAL_METHODS: dict[type, Callable[[], "Method"]] = {}
"""Those of our own kinds. Methods are built on problems, so `optimize` fills this in."""


@runtime_checkable
class Encoding(Protocol):
    """What a problem has if a Hopfield network's outputs `v` can spell its solutions.

    A problem need not derive from this: it is enough to have these four members.
    """

    @property
    def neurons(self) -> tuple[int, ...]:
        """The shape of `v`."""

    def energy(self, v: Array) -> Float[Array, ""]:
        """Return the network's energy."""

    def drive(self, v: Array) -> Array:
        """Return du/dt, which is usually minus the energy's gradient."""

    def decode(self, v: Array) -> tuple[Array, Bool[Array, ""]]:
        """Return the solution that `v` spells, and whether it is one."""


class Polished(NamedTuple):
    """Solutions after local search, their values, and the steps that each took."""

    x: Array
    value: Float[Array, " runs"]
    steps: Int[Array, " runs"]


class Problem(Module):
    """Something to minimise. Only `value` has to be written.

    A problem can also bring a `default_method`, a `repair`, a `local_search`, and an `Encoding`
    for Hopfield networks. The manual has an example.
    """

    takes_lanes: ClassVar[bool] = False
    """Whether its encoding's `drive` accepts many runs at once, along one more trailing axis."""

    polish_branches: ClassVar[bool] = False
    """Whether local search takes one of several paths, all of which a batch would compute."""

    polish_is_sequential: ClassVar[bool] = False
    """Whether it is a long loop of scalar work, which only a CPU runs well."""

    needs_float64: ClassVar[bool] = False
    """Whether `value` works in float64, because float32 would round its whole numbers."""

    lost_in_float32: ClassVar[bool] = False
    """Whether rounding the problem's own numbers would make another problem of it."""

    @abc.abstractmethod
    def value(self, x: ArrayLike) -> Float[Array, ""]:
        """Return the objective at a solution."""

    def default_method(self) -> Method:
        """Return the method that `minimize` takes if it is given none."""
        remedy = "pass a method, or give the problem a default_method"
        return by_kind(self, USUAL_METHODS, "The default method", remedy)()

    def repair(self, v: Array) -> Array:
        """Return a valid solution near a network's outputs; by default, the one that they spell."""
        return self.decode(v)[0] if is_of_kind(self, Encoding) else v  # type: ignore[type-abstract]

    def local_search(self, x: Array, steps: int, key: PRNGKeyArray) -> Array:
        """Return a solution near `x`, after so many steps. It is kept only if it is no worse."""
        return x

    def polish_steps(self, requested: bool) -> int:
        """Return the steps of local search to take, by default or if `polish=True` is passed."""
        return 0 if type(self).local_search is Problem.local_search else 100

    def polish(
        self, xs: Array, steps: int, keys: PRNGKeyArray, target: Scalar | None = None
    ) -> Polished:
        """Return `local_search` from each solution.

        A problem may do it better as a batch, and may stop at a `target` if it is given one.
        """
        found = each(lambda x, key: self.local_search(x, steps, key), xs, keys)
        return Polished(found, jax.vmap(self.value)(found), jnp.full(len(xs), steps, jnp.int32))

    @property
    def has_its_own_search(self) -> bool:
        """Whether a class has replaced the `local_search` that its `polish` stands for."""
        members = (vars(cls).keys() & {"polish", "local_search"} for cls in type(self).__mro__)
        return "polish" not in next(filter(None, members))

    def as_start(self, x0: PyTree) -> Array:
        """Return `minimize`'s `x0` as a checked solution."""
        return jnp.asarray(x0)

    def by_label(self, x: ArrayLike) -> PyTree:
        """Return a solution in the names that the problem was given in."""
        return np.asarray(x).tolist()

    def unlabelled(self) -> Self:
        """The problem without those names, for each set of which JAX would compile again."""
        if not isinstance(getattr(self, "labels", None), Labels):
            return self
        return self.changed(labels=None)

    def numbered_from_one(self, count: int) -> Self:
        """The problem with the names that a file gives its variables."""
        return self.changed(labels=Labels(range(1, count + 1)))

    def changed(self, **fields: PyTree) -> Self:
        """The problem with these fields replaced, unchecked."""
        own = copy.copy(self)
        vars(own).update(fields)
        return own

    @property
    def solutions_to_try(self) -> int | None:
        """How many solutions there are, if `optimum` can try them all; else `None`."""
        return None

    def optimum(self) -> Array:
        """Return the best of all solutions."""
        raise ValueError(f"This {type(self).__name__} has too many solutions to try: use minimize.")

    def self_weights(self) -> Array | None:
        """Return each binary neuron's weight on itself, or `None` if the neurons are not bits."""
        return None

    @property
    def dtype(self) -> np.dtype:
        """The precision in which methods work on this problem."""
        reals = list(filter(is_real, jax.tree.leaves(self)))
        return float_dtype(*reals) if reals else default_float()

    def drowns(self, best: Array) -> bool:
        """Return whether float32 had too few digits for the objective's rise above `best`."""
        return False

    @property
    def searched_in_float64(self) -> bool:
        """Whether methods work in float64, because float32 could not tell solutions apart."""
        return self.lost_in_float32

    def for_float32(self) -> Self:
        """The problem as a search in float32 should see it."""
        return self

    def require_plain(self) -> None:
        """Refuse a problem that only `minimize` can put in a form for a method."""

    def watched(self) -> contextlib.AbstractContextManager:
        """The context of a search."""
        return contextlib.nullcontext()

    def require_digits(self) -> None:
        """Refuse to go on with numbers that have been rounded into another problem."""
        if self.lost_in_float32 and self.dtype != np.float64:
            raise ValueError(
                f"This {type(self).__name__} has digits that float32 loses: turn x64 on, or give "
                "it straight to minimize or trials, and not as a compiled function's argument."
            )


def in_float64_if(needed: bool, compute: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`compute(*arguments)`; if `needed`, in float64 and with all its digits."""
    return run_in_precision(compute, *arguments) if needed else compute(*on_device(arguments))


def outgrows_float32(weights: Numbers, largest_sum: Callable[[np.ndarray], float]) -> bool:
    """Whether these are whole numbers whose sums can pass 2²⁴, where float32 skips some."""
    if is_traced(weights):
        return False
    weights = np.asarray(weights)
    return bool(largest_sum(np.abs(weights)) >= 2**24 and np.all(weights == np.rint(weights)))
