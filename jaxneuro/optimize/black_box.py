"""`minimize` in a box: starts, pytrees, constraints, noise, and the answer's derivative."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, cast, frozen
from jaxneuro.core.checks import LARGEST_COUNT
from jaxneuro.core.draws import fold_in
from jaxneuro.core.result import Status, status_where
from jaxneuro.core.tracing import is_plain_call
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.optimize.goals import Goal
from jaxneuro.optimize.implicit import with_implicit_derivative
from jaxneuro.optimize.runs import Solution
from jaxneuro.optimize.scales import scale_probe
from jaxneuro.optimize.searching import Effort, search
from jaxneuro.problems import Box, Method
from jaxneuro.problems.external import External
from jaxneuro.problems.kinds import is_of_kind
from jaxneuro.problems.unfolding import INFEASIBLE, Objective, unfolded
from jaxneuro.swarm import Swarm

_DRAWS = 256  # at most, for the value of a noisy function


def search_a_box(
    problem: Box,
    method: Method,
    key: PRNGKeyArray,
    x0: PyTree,
    scale: ArrayLike | None,
    goal: Goal,
    effort: Effort,
) -> Solution:
    """Search the box's plain form, and give the answer in the user's."""
    is_swarm, is_external = isinstance(method, Swarm), is_of_kind(problem, External)
    if not is_swarm and not problem.is_bounded:
        raise ValueError("A network needs finite bounds: give them, or leave method out.")
    box, objective = unfolded(problem, x0, scale)
    spent, draws = 0, 0
    with problem.watched():
        budget = effort.max_evaluations or np.inf
        is_noisy = False
        if is_external and is_plain_call() and budget > 100:
            spent, is_noisy = 2, _is_noisy(box)
        choose, probes = scale_probe(len(box.lower), is_noisy)
        if scale is None and not problem.is_bounded and 0 < 20 * probes < budget:
            dtype = np.float64 if method.works_in_float64(box) else box.dtype
            probe = functools.partial(run_compiled, choose)
            like = None if is_plain_call() else box.lower
            scale = run_in_precision(probe, frozen(box), key, dtype=dtype, like=like)
            spent += probes
        if spent:  # a probe may have changed the scale, or found noise
            box, objective = unfolded(problem, x0, scale, is_noisy)
        if box.home and box.home.is_noisy:
            draws = min(_DRAWS, max((effort.max_evaluations or LARGEST_COUNT) // 20, 1))
        if effort.max_evaluations is not None:
            effort = effort._replace(max_evaluations=effort.max_evaluations - spent - draws)
        converges = goal.until_converged and is_swarm
        stops = converges or goal.target is not None or goal.watcher is not None
        start = box.home.start if box.home and not is_swarm else None
        found = search(
            box, method, key, Goal(start, goal.target, converges, goal.watcher, stops), effort
        )
        if box.home:
            finish = functools.partial(run_compiled, _finished, draws)
            precisely = run_in_precision if found.x.dtype == np.float64 else lambda f, *x: f(*x)
            found = precisely(finish, objective, (box.lower, box.upper), found, key)
    if besides := spent + draws:
        count = jnp.minimum(found.evaluations, LARGEST_COUNT - besides) + besides
        found = dataclasses.replace(found, evaluations=count)
    if not is_plain_call() and not is_external and (is_swarm or effort.polish):
        x, value = with_implicit_derivative(objective, box, found.x, found.value, key)
        found = dataclasses.replace(found, x=x, value=value)
    return dataclasses.replace(found, x=objective.form.filled(found.x))


def _is_noisy(box: Box) -> bool:
    """Whether two calls at one point differ by more than rounding."""
    start = box.home.start if box.home else None
    x = box.lower + 0.382 * (box.upper - box.lower) if start is None else start
    one, other = float(box.value(x)), float(box.value(x))
    return bool(abs(one - other) > 1e-9 * abs(one))


def _finished(
    draws: int, objective: Objective, walls: tuple[Array, Array], found: Solution, key: PRNGKeyArray
) -> Solution:
    """The point that was in fact evaluated and, under noise, a fresh estimate of its value."""
    x, excess = objective.repaired(found.x)
    value = found.value
    if draws:
        keys = jax.random.split(fold_in(key, LARGEST_COUNT - 1), draws)
        points: Array = jnp.broadcast_to(x, (draws, len(x)))
        value = jax.vmap(objective.at)(points, keys).mean()
    value = jnp.where((excess == 0) & ~(found.value >= INFEASIBLE), value, jnp.inf)
    # A point at the stand-in for a missing bound would have gone on: there is no minimum.
    low, high, lower, upper = cast((*walls, objective.box.lower, objective.box.upper), x.dtype)
    fled = (jnp.isinf(lower) & (x <= 0.99 * low)) | (jnp.isinf(upper) & (x >= 0.99 * high))
    is_found = (value < jnp.inf) & ~fled.any()
    status = jnp.maximum(found.status, status_where(is_found, Status.UNCONVERGED))
    return dataclasses.replace(
        found, x=x, value=value, unpolished=value if draws else found.unpolished, status=status
    )
