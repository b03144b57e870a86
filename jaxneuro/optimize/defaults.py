"""The method and the polish that suit each kind of problem."""

from collections.abc import Callable
from typing import Any

from jaxneuro.core.checks import require_count
from jaxneuro.hopfield import Euler
from jaxneuro.optimize.polish_box import polish_box
from jaxneuro.problems import Box, Method, Problem
from jaxneuro.problems.external import External
from jaxneuro.swarm import CMA


def default_method(problem: Problem) -> Method:
    """The strongest method for the problem's kind."""
    return CMA() if isinstance(problem, Box) else Euler()


def polisher(problem: Problem) -> Callable[..., Any]:
    """`polish(problem, x, value, steps, key) -> (x, value)`, which never makes `x` worse."""
    return polish_box


def polish_steps(problem: Problem, polish: bool | int | None) -> int:
    """The steps of local search that `polish` asks for."""
    if polish and isinstance(problem, External):
        raise ValueError("polish needs a gradient, and an external function has none: omit it.")
    if polish is None:
        return 0
    return 500 if polish is True else require_count("polish", polish)
