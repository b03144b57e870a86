"""What a method promises."""

import abc
from collections.abc import Mapping
from typing import ClassVar

from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxneuro.core.module import Module
from jaxneuro.core.system import System
from jaxneuro.problems.kinds import by_kind
from jaxneuro.problems.problem import Problem


class Search(System):
    """A method at work on a problem: a system that can start itself and name its answer."""

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray) -> PyTree:
        """A random starting state."""

    @abc.abstractmethod
    def answer(self, state: PyTree) -> tuple[Array, Float[Array, ""], Bool[Array, ""]]:
        """The state's solution, its value, and whether it is valid."""

    @abc.abstractmethod
    def level(self, state: PyTree) -> Float[Array, ""]:
        """What a history records: a swarm's best value so far, or a network's energy."""

    def repair(self, state: PyTree) -> tuple[Array, Float[Array, ""]]:
        """A valid solution near the state's, and its value."""
        return self.answer(state)[:2]

    def converged(self, state: PyTree) -> Bool[Array, ""] | bool:
        """Whether more steps are unlikely to find anything."""
        return False

    @property
    def takes_lanes(self) -> bool:
        """Whether `step` accepts many runs at once, along one more trailing axis."""
        return False


class Method[Kind: Problem](Module):
    """A way to minimise problems."""

    branches: ClassVar[bool] = False
    """Whether a step takes one of several paths, all of which a batch of runs would compute."""

    @abc.abstractmethod
    def system(self, problem: Kind, steps: int | None = None) -> Search:
        """Set the method to work on `problem`, with any schedule spread over `steps`.

        Args:
            problem: What to minimise.
            steps: The length of the run; by default, the method's choice.

        Returns:
            A `Search`, to step by hand or with `run`.
        """

    def works_in_float64(self, problem: Kind) -> bool:
        """Whether a search of this problem needs float64."""
        return problem.searched_in_float64

    def default_steps(self, problem: Kind) -> int:
        """Steps to a run when the caller names none."""
        return 1000

    def default_restarts(self, problem: Kind) -> int:
        """Runs for `minimize` to choose from when the caller names no number."""
        return 16

    def before_polish(self, problem: Kind) -> tuple[int, int]:
        """The default steps and restarts if a local search follows, which may make up for fewer."""
        return self.default_steps(problem), self.default_restarts(problem)

    def evaluations(self, problem: Kind) -> tuple[int, int]:
        """Evaluations of the objective, or of its gradient, in each step and at a run's end."""
        return 1, 2

    def choose[Choice](self, problem: Problem, choices: Mapping[type, Choice]) -> Choice:
        """Return the choice for this problem's kind, and refuse a problem of any other."""
        return by_kind(problem, choices, self, "leave method out, and minimize picks one")

    def require_kind(self, problem: Problem, *kinds: type) -> None:
        """Refuse a problem that the method cannot work on."""
        self.choose(problem, dict.fromkeys(kinds))
