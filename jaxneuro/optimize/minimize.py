"""The best answer that a method can find."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.draws import batchable
from jaxneuro.execution import run_batch, run_compiled, run_in_precision
from jaxneuro.optimize.runs import Runs, Solution, best_of, total, with_optimum
from jaxneuro.optimize.trials import RunsJob, in_their_precision, require_method, require_problem
from jaxneuro.problems import Method, Problem


def minimize(
    problem: Problem,
    method: Method | None = None,
    *,
    key: PRNGKeyArray,
    steps: int | None = None,
    restarts: int | None = None,
    max_evaluations: int | None = None,
    polish: bool | int | None = None,
    history: bool = False,
    progress: bool = False,
) -> Solution:
    """Return the best of several runs of a method.

    Args:
        problem: What to minimise.
        method: The solver, such as `PSO()`. By default it is the problem's own: `swarm.CMA` in a
            box, `hopfield.MeanField` for a tour, and `hopfield.Momentum` for a quadratic problem.
        key: The source of all randomness.
        steps: Steps to a run; by default, the method's choice or all that the budget allows.
        restarts: Independent runs. With `steps` the same, more are never worse.
        max_evaluations: The most evaluations of the objective, over all runs and the polish.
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
    method = problem.default_method() if method is None else method
    require_method(method)
    usual, is_open = problem.polish_steps(bool(polish)), polish is None or polish is True
    enumerates = is_open and max_evaluations is None and problem.solutions_to_try
    polishing = 0 if enumerates else require_count("polish", usual if is_open else polish)
    usual_steps, usual_restarts = method.default_steps(problem), method.default_restarts(problem)
    if polishing and is_open:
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

    def all_runs(problem: Problem, method: Method) -> tuple[Solution, Array]:
        job = RunsJob(Runs(problem, method, batchable(key), steps, history), polishing)
        found, rough = run_batch(job, restarts, progress=progress, remedy="ask for fewer restarts")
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
