"""The method and the polish that suit each kind of problem."""

from collections.abc import Callable
from typing import Any

from jaxneuro.core.checks import require_count
from jaxneuro.hopfield import MeanField, Momentum
from jaxneuro.optimize.enumeration import MOST_BITS
from jaxneuro.optimize.polish_bits import polish_bits
from jaxneuro.optimize.polish_box import polish_box
from jaxneuro.optimize.polish_tours import polish_tours
from jaxneuro.problems import TSP, Method, Problem, Quadratic
from jaxneuro.problems.external import External
from jaxneuro.swarm import CMA


def default_method(problem: Problem) -> Method:
    """The strongest method for the problem's kind."""
    if isinstance(problem, TSP):
        return MeanField()
    return Momentum() if isinstance(problem, Quadratic) else CMA()


def polisher(problem: Problem) -> Callable[..., Any]:
    """`polish(problem, xs, values, steps, keys) -> (xs, values)`; it makes no run worse."""
    if isinstance(problem, TSP):
        return polish_tours
    return polish_bits if isinstance(problem, Quadratic) else polish_box


def is_enumerated(problem: Problem, polish: bool | int | None) -> bool:
    """Whether the polish is to try every solution."""
    small = isinstance(problem, Quadratic) and problem.neurons[0] <= MOST_BITS
    return small and (polish is None or polish is True)


def polish_steps(problem: Problem, polish: bool | int | None) -> int:
    """The steps of local search that `polish` asks for."""
    if polish and isinstance(problem, External):
        raise ValueError("polish needs a gradient, and an external function has none: omit it.")
    if polish is not None and polish is not True:
        return require_count("polish", polish)
    if isinstance(problem, TSP):
        return min(60 * problem.cities**2, 3000 * problem.cities)
    return 500 if polish or isinstance(problem, Quadratic) else 0
