"""A network's soft solution."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, cast, frozen
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.control_flow import times
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import sigmoid
from jaxneuro.execution import run_compiled
from jaxneuro.hopfield import MeanField, Sigmoid
from jaxneuro.hopfield.activations import Activation
from jaxneuro.hopfield.annealing import softassign
from jaxneuro.problems import TSP, Assignment, Constrained, Problem, Quadratic
from jaxneuro.problems.kinds import by_kind, is_of_kind

_TEMPERATURES = {Quadratic: 0.15, Constrained: 0.2, TSP: 0.25, Assignment: 0.5}
_TAUGHT = 16  # the last steps, through which the gradient passes
_HOTTER = 4.0


def relaxed(
    problem: Problem,
    *,
    key: PRNGKeyArray,
    temperature: Scalar | None = None,
    activation: Activation | None = None,
    steps: int = 40,
) -> Array:
    """The soft solution of `hopfield.MeanField`, cooled only as far as its gradient still teaches.

    The gradient passes through 16 further steps at the last temperature, and so approaches that
    of the fixed point in memory that does not grow with `steps`.

    Args:
        problem: Bits, with or without constraints; a `TSP`; or an assignment.
        key: The source of the network's start.
        temperature: In units that the problem sets, so its scale does not matter. By default 0.15
            for bits, 0.2 under constraints, 0.25 for a tour, and 0.5 for an assignment.
        activation: Such as `Fourier()`, whose parameters get gradients too. In a tour or an
            assignment, its departure from the sigmoid is added to each entry's logit.
        steps: Those of the cooling.

    Returns:
        Numbers in [0, 1]: each bit, `v[x, y]` for city `y` after city `x`, or `v[i, k]` for item
        `i` at place `k`.

    Example:
        >>> jn.layers.relaxed(jn.problems.qubo([[-1, 3], [0, -2]]), key=key).round().tolist()
        [0.0, 1.0]
    """
    require_key(key)
    usual = by_kind(problem, _TEMPERATURES, "relaxed", "in a box, differentiate minimize itself")
    cold = usual if temperature is None else temperature
    method = MeanField(_HOTTER * cold, cold, Sigmoid() if activation is None else activation)
    arguments = method, key, require_count("steps", steps, 1), activation is not None
    return run_compiled(_relaxed, problem.unlabelled(), *arguments)


def _relaxed(
    problem: Problem, method: MeanField, key: PRNGKeyArray, steps: int, ripples: bool
) -> Array:
    network = cast(method, problem.dtype).system(cast(problem, problem.dtype), steps)
    if is_of_kind(problem, TSP):  # a network that settles on one tour has no gradient left
        network = dataclasses.replace(network, lateness=0.0)  # type: ignore[call-arg]
    cooling = frozen(network)
    state = run_steps(cooling, cooling.init(key), steps).state
    state = times(_TAUGHT, jax.checkpoint(lambda x: network.step(x)._replace(time=x.time)), state)
    v = network.output(state)
    if ripples and (is_of_kind(problem, TSP) or is_of_kind(problem, Assignment)):
        logs = jnp.log(v + 1e-20)
        odds = logs - jnp.log1p(1e-6 - v)
        v = softassign(logs + 4 * (method.activation(odds) - sigmoid(odds)))[0]
    return jnp.clip(v, 0, 1)
