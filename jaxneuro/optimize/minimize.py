"""The best answer that a method can find."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter
from jaxneuro.core.checks import require_key, require_scalars
from jaxneuro.core.result import Status, status_where
from jaxneuro.optimize.black_box import search_a_box
from jaxneuro.optimize.goals import Given, Goal
from jaxneuro.optimize.runs import Solution
from jaxneuro.optimize.searching import Effort, search
from jaxneuro.optimize.trials import require_method, require_problem
from jaxneuro.optimize.watching import Progress, watching
from jaxneuro.problems import Box, Method, Problem, Route
from jaxneuro.problems.kinds import is_of_kind
from jaxneuro.problems.padding import padded, unpadded
from jaxneuro.problems.problem import in_float64_if


def minimize(
    problem: Problem,
    method: Method | None = None,
    *,
    key: PRNGKeyArray,
    x0: PyTree = None,
    scale: ArrayLike | None = None,
    target: Scalar | None = None,
    steps: int | None = None,
    restarts: int | None = None,
    max_evaluations: int | None = None,
    until_converged: bool | None = None,
    time_limit: float | None = None,
    callback: Callable[[Progress], bool | None] | None = None,
    polish: bool | int | None = None,
    history: bool = False,
    progress: bool = False,
) -> Solution:
    """Return the best of several runs of a method.

    In a box, a swarm's `x` has the derivative of the minimum's position, by the implicit function
    theorem. For every problem, `value` has the objective's derivative at `x`.

    Args:
        problem: What to minimise.
        method: The solver, such as `PSO()`. By default it is `swarm.Hybrid` in a box,
            `hopfield.Momentum` for a quadratic problem, and `hopfield.MeanField` for the others.
        key: The source of all randomness.
        x0: A solution to improve on; the answer is never worse. In a box it may be a pytree, whose
            real arrays are searched. Elsewhere, without a `method`, only the polish runs.
        scale: In a box, how far from `x0` to look first: one number, or one for each coordinate.
        target: Stop at a value this low. Until then, a search does not give up early.
        steps: Steps to a run; by default, the method's choice or all that the budget allows.
        restarts: Independent runs. With `steps` the same, more are never worse.
        max_evaluations: The most evaluations of the objective, over all runs and the polish.
        until_converged: In a box, stop once the swarm has converged. By default it does, unless
            `steps`, `max_evaluations` or `target` is given.
        time_limit: In a box, seconds after which to stop, compiling included. For plain calls.
        callback: Likewise; it gets a `Progress` after each step, and returns true to stop.
        polish: Finish each run with a local search, of so many steps if it is a number. It is
            on by default, except in a box, where it needs a gradient. Up to 22 bits, the
            polish tries every solution, so the answer is exact.
        history: Also record the winning run's progress.
        progress: Show a progress bar.

    Returns:
        A `Solution`, with the best `x`, its `value`, and the `evaluations` spent.

    Example:
        >>> from jaxneuro.problems import six_hump_camel
        >>> round(float(minimize(six_hump_camel(), key=jax.random.key(0)).value), 4)
        -1.0316
    """
    require_key(key)
    require_problem(problem)
    if method is not None:
        require_method(method)
    require_scalars(target=target, time_limit=time_limit)
    target = None if target is None else as_parameter(target)
    effort = Effort(steps, restarts, max_evaluations, polish, history, progress)
    if is_of_kind(problem, Box):
        if until_converged is None:
            until_converged = steps is None and max_evaluations is None and target is None
        with watching(time_limit, callback) as watcher:
            goal = Goal(None, target, until_converged, watcher)
            return search_a_box(
                problem, method or problem.default_method(), key, x0, scale, goal, effort
            )
    if any(x is not None for x in (scale, until_converged, time_limit, callback)):
        raise ValueError(
            "scale, until_converged, time_limit and callback are for a Box: use polish= or target=."
        )
    start = None if x0 is None else problem.as_start(x0)
    if not is_of_kind(problem, Route):
        return _solved(problem, method, key, Goal(start, target), effort)
    goal = Goal(start, None if target is None else target + problem.surcharge)
    found = _solved(problem.tour, method, key, goal, effort)
    return _restated(found, problem, problem.opened(jnp.asarray(found.x)))


def _solved(
    problem: Problem, method: Method | None, key: PRNGKeyArray, goal: Goal, effort: Effort
) -> Solution:
    if method is not None or goal.start is not None:
        return search(problem, method or Given(goal.start), key, goal, effort)  # type: ignore[arg-type]
    searched = problem if effort.polish is False else padded(problem)
    found = search(searched, problem.default_method(), key, goal, effort)
    return found if searched is problem else _restated(found, problem, unpadded(problem, found.x))


def _restated(found: Solution, problem: Problem, x: Array) -> Solution:
    """What was found for an equivalent problem, as this solution to this one."""
    value = problem.value(x)
    notes = found.unpolished, found.value, found.status
    unpolished, status = in_float64_if(problem.needs_float64, _moved_to, value, *notes)
    return dataclasses.replace(found, x=x, value=value, unpolished=unpolished, status=status)


@jax.jit
def _moved_to(value: Array, before: Array, after: Array, status: Array) -> tuple[Array, Array]:
    """The value before the polish lies as far above this one as it did above that after it."""
    gain = jnp.where(before > after, before - after, 0).astype(value.dtype)
    return value + gain, jnp.maximum(status, status_where(value < jnp.inf, Status.UNCONVERGED))
