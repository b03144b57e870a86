"""What a problem and a method promise each other."""

import abc
from typing import Any, ClassVar, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import is_traced
from jaxneuro.core.module import Module
from jaxneuro.core.system import System


class Problem(Module):
    """Something to minimise, with its encoding as a Hopfield network's outputs `v`."""

    takes_lanes: ClassVar[bool] = False
    """Whether `drive` accepts many runs at once, along one more trailing axis."""

    needs_float64: eqx.AbstractVar[bool]
    """Whether `value` works in float64, because float32 would round its whole numbers."""

    lost_in_float32: ClassVar[bool] = False
    """Whether rounding the problem's own numbers would make another problem of it."""

    @property
    @abc.abstractmethod
    def neurons(self) -> tuple[int, ...]:
        """The shape of `v`."""

    @property
    @abc.abstractmethod
    def dtype(self) -> np.dtype:
        """The precision in which methods work on this problem."""

    @abc.abstractmethod
    def value(self, x: Any) -> Float[Array, ""]:
        """The objective at a solution."""

    @abc.abstractmethod
    def energy(self, v: Array) -> Float[Array, ""]:
        """The network's energy."""

    @abc.abstractmethod
    def drive(self, v: Array) -> Array:
        """du/dt."""

    @abc.abstractmethod
    def decode(self, v: Array) -> tuple[Array, Bool[Array, ""]]:
        """The solution that `v` spells, and whether it is one."""

    def repair(self, v: Array) -> Array:
        """A valid solution near `v`."""
        return self.decode(v)[0]

    @property
    def searched_in_float64(self) -> bool:
        """Whether methods work in float64, because float32 could not tell solutions apart."""
        return self.lost_in_float32

    def for_float32(self) -> Self:
        """The problem as a search in float32 should see it."""
        return self

    def require_digits(self) -> None:
        """Refuse to go on with numbers that have been rounded into another problem."""
        if self.lost_in_float32 and self.dtype != np.float64:
            raise ValueError(
                f"This {type(self).__name__} has digits that float32 loses: turn x64 on, or give "
                "it straight to minimize or trials, and not as a compiled function's argument."
            )


class Search(System):
    """A method at work on a problem: a system that can start itself and name its answer."""

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> PyTree:
        """A random starting state."""

    @abc.abstractmethod
    def answer(self, state: Any) -> tuple[Array, Float[Array, ""], Bool[Array, ""]]:
        """The state's solution, its value, and whether it is valid."""

    @abc.abstractmethod
    def level(self, state: Any) -> Float[Array, ""]:
        """What a history records: a swarm's best value so far, or a network's energy."""

    def repair(self, state: Any) -> tuple[Array, Float[Array, ""]]:
        """A valid solution near the state's, and its value."""
        return self.answer(state)[:2]

    @property
    def takes_lanes(self) -> bool:
        """Whether `step` accepts many runs at once, along one more trailing axis."""
        return False


class Method(Module):
    """A way to minimise problems."""

    branches: ClassVar[bool] = False
    """Whether a step takes one of several paths, all of which a batch of runs would compute."""

    @abc.abstractmethod
    def system(self, problem: Any, steps: int | None = None) -> Search:
        """Set the method to work on `problem`, with any schedule spread over `steps`."""

    def works_in_float64(self, problem: Any) -> bool:
        """Whether a search of this problem needs float64."""
        return problem.searched_in_float64

    def default_steps(self, problem: Any) -> int:
        """Steps to a run when the caller names none."""
        return 1000

    def default_restarts(self, problem: Any) -> int:
        """Runs for `minimize` to choose from when the caller names no number."""
        return 16

    def evaluations(self, problem: Any) -> tuple[int, int]:
        """Evaluations of the objective, or of its gradient, in each step and at a run's end."""
        return 1, 2


def outgrows_float32(weights: Any, largest_sum: Any) -> bool:
    """Whether these are whole numbers whose sums can pass 2²⁴, where float32 skips some."""
    if is_traced(weights):
        return False
    weights = np.asarray(weights)
    return bool(largest_sum(np.abs(weights)) >= 2**24 and np.all(weights == np.rint(weights)))
