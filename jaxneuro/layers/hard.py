"""Layers made of true solutions: their mean under noise, and a loss that bounds the regret."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
lazy import optax

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter, cast, frozen
from jaxneuro.core.checks import require_count, require_key, require_positive
from jaxneuro.core.numerics import safe_sqrt
from jaxneuro.execution import run_compiled
from jaxneuro.layers.oracles import Costs, costs_of, quickly_solved
from jaxneuro.problems import Problem


def perturbed(
    problem: Problem, *, key: PRNGKeyArray, noise: Scalar = 0.3, samples: int = 32
) -> Array:
    """The mean of the solutions of copies of a problem, with Gaussian noise on their costs.

    Its gradient is the estimate of Berthet and others (2020), by `optax.perturbations`.

    Args:
        problem: Bits, with or without constraints; a `TSP`; or an assignment.
        key: The source of the noise.
        noise: Its standard deviation, as a share of the costs' own.
        samples: The number of copies.

    Returns:
        The same numbers as `relaxed`. A symmetric tour counts half in each direction.

    Example:
        >>> jn.layers.perturbed(jn.problems.qubo([[-1, 3], [0, -2]]), key=key).round().tolist()
        [0.0, 1.0]
    """
    require_key(key)
    require_positive("noise", noise)
    settings = as_parameter(noise), require_count("samples", samples, 1)
    return run_compiled(_perturbed, problem.unlabelled(), key, *settings)


def regret_loss(
    predicted: Problem, true: Problem, *, key: PRNGKeyArray, solution: ArrayLike | None = None
) -> Float[Array, ""]:
    """SPO+, a convex bound on what is lost by solving the predicted problem for the true one.

    With `c = 2 predicted - true`, it is `c(x*) - min c`, where `x*` is the true problem's best
    solution (Elmachtoub and Grigas, 2022). It is 0 for a perfect prediction.

    Args:
        predicted: A problem whose costs come from your model.
        true: One of the same kind and shape, whose constraints are the ones that count. Two
            assignments should share `A` or `B`.
        key: The source of the local search's randomness.
        solution: `x*`, if you have it; that saves one of the two solves.

    Returns:
        The loss, in the units of the objective.

    Example:
        >>> guess, truth = jn.problems.qubo([[1.0]]), jn.problems.qubo([[-2.0]])
        >>> float(jn.layers.regret_loss(guess, truth, key=key))
        4.0
    """
    require_key(key)
    if type(predicted) is not type(true) or getattr(predicted, "neurons", 0) != getattr(
        true, "neurons", 0
    ):
        raise ValueError("predicted and true must be problems of one kind and one size.")
    solution = None if solution is None else true.as_start(solution)
    return run_compiled(_regret_loss, predicted.unlabelled(), true.unlabelled(), key, solution)


def _perturbed(problem: Problem, key: PRNGKeyArray, noise: Array, samples: int) -> Array:
    own, (noise_key, search_key) = costs_of(cast(problem, problem.dtype)), jax.random.split(key)
    fixed: Costs = frozen(own)
    sizes = [jnp.where(x > 0, x, 1) for x in map(safe_sqrt, own.squares())]

    def solved(scaled: list[Array]) -> Array:
        noisy = fixed.noisy(
            [x * jax.lax.stop_gradient(size) for x, size in zip(scaled, sizes, strict=True)]
        )
        return fixed.spelt(quickly_solved(noisy, search_key))

    normal = optax.perturbations.Normal()
    mean = optax.perturbations.make_perturbed_fun(
        solved, samples, noise.astype(problem.dtype), normal
    )
    with jax.numpy_dtype_promotion("standard"):
        return mean(noise_key, [x / size for x, size in zip(own.arrays, sizes, strict=True)])


def _regret_loss(predicted: Problem, true: Problem, key: PRNGKeyArray, best: Array | None) -> Array:
    guessed, known = (costs_of(cast(x, predicted.dtype)) for x in (predicted, true))
    fixed: Costs = frozen(known)
    best = quickly_solved(fixed.problem_with(fixed.arrays), key) if best is None else best
    pairs = zip(frozen(guessed.arrays), fixed.arrays, strict=True)
    rival = quickly_solved(fixed.problem_with([2 * a - b for a, b in pairs]), key, best)

    def blended(x: Array) -> Array:
        return 2 * guessed.of(x) - known.of(x)

    return blended(best) - blended(rival)
