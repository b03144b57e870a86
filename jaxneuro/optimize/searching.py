"""Sharing a budget among runs and their polish, and picking the best."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.checks import require_count
from jaxneuro.core.draws import batchable
from jaxneuro.execution import on_the_host, run_batch, run_compiled, run_in_precision
from jaxneuro.optimize.goals import Goal
from jaxneuro.optimize.runs import Runs, Solution, best_of, total, with_crossing, with_optimum
from jaxneuro.optimize.trials import RunsJob, in_their_precision
from jaxneuro.problems import Method, Problem, Quadratic
from jaxneuro.problems.kinds import is_of_kind


class Effort(NamedTuple):
    """As given to `minimize`."""

    steps: int | None
    restarts: int | None
    max_evaluations: int | None
    polish: bool | int | None
    history: bool
    progress: bool


def search(
    problem: Problem, method: Method, key: PRNGKeyArray, goal: Goal, effort: Effort
) -> Solution:
    """`minimize`, for a problem in a form that the method can work on."""
    if problem.polish_is_sequential and effort.polish is not False:
        return on_the_host(_search, problem, method, key, goal, effort)
    return _search(problem, method, key, goal, effort)


def _search(
    problem: Problem, method: Method, key: PRNGKeyArray, goal: Goal, effort: Effort
) -> Solution:
    steps, restarts, max_evaluations, polish, history, progress = effort
    usual, is_open = problem.polish_steps(bool(polish)), polish is None or polish is True
    takes_shortcuts = max_evaluations is None and not problem.has_its_own_search
    enumerates = is_open and takes_shortcuts and problem.solutions_to_try
    polishing = 0 if enumerates else require_count("polish", usual if is_open else polish)
    usual_steps, usual_restarts = method.default_steps(problem), method.default_restarts(problem)
    if (polishing or enumerates) and is_open:
        usual_steps, usual_restarts = method.before_polish(problem)
    restarts = require_count("restarts", usual_restarts if restarts is None else restarts, 1)
    if max_evaluations is not None:
        share = require_count("max_evaluations", max_evaluations) // restarts
        polishing = min(polishing, share // 4)
        per_step, last = method.evaluations(problem)
        affordable = (share - polishing - last) // per_step
        if affordable < 1:
            raise ValueError(
                f"max_evaluations is {max_evaluations}, too few for {restarts} run(s) at "
                f"{per_step} a step: raise it, or use fewer restarts or particles."
            )
        steps = affordable if steps is None else min(steps, affordable)
    steps = require_count("steps", usual_steps if steps is None else steps)
    # A large problem's runs are polished together, as each is merged into one solution.
    is_large = is_of_kind(problem, Quadratic) and not problem.polish_branches
    crosses = is_large and polishing and takes_shortcuts

    def all_runs(problem: Problem, method: Method) -> tuple[Solution, Array]:
        runs = Runs(problem, method, batchable(key), steps, history, goal)
        job = RunsJob(runs, 0 if crosses else polishing)
        found, rough = run_batch(job, restarts, progress=progress, remedy="ask for fewer restarts")
        if crosses:
            found = run_compiled(
                with_crossing, problem, found, polishing, batchable(key), goal.target
            )
        return run_compiled(with_optimum, problem, found) if enumerates else found, rough

    found, rough = in_their_precision(all_runs, problem, method)
    if problem.needs_float64:
        exact = {"value": problem.value(found.x), "unpolished": problem.value(rough)}
        found = dataclasses.replace(found, **exact)
    if problem.needs_float64 or method.works_in_float64(problem):
        return run_in_precision(run_compiled, best_of, found)
    best = run_compiled(best_of, found)
    if max_evaluations is not None or not problem.drowns(best.value):
        return best
    again = run_in_precision(lambda *x: run_compiled(best_of, all_runs(*x)[0]), problem, method)
    count = total(jnp.stack([best.evaluations, again.evaluations]))
    return dataclasses.replace(again, evaluations=count)
