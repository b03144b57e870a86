"""Tuning a network's parameters by gradient, through its unrolled dynamics."""

from collections.abc import Hashable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray
lazy import optax

from jaxneuro.core.arrays import on_device
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.execution import run_compiled
from jaxneuro.hopfield.tuner import Loss, Sizes, Tuned, relaxed_loss, tuned
from jaxneuro.problems import Method, Problem
from jaxneuro.problems.kinds import is_of_kind


def tune(
    method: Method,
    problems: Problem | Sequence[Problem],
    *,
    key: PRNGKeyArray,
    steps: int = 60,
    horizon: int = 100,
    burn_in: int | None = None,
    runs: int = 32,
    optimizer: optax.GradientTransformation | None = None,
    loss: Loss = relaxed_loss,
    progress: bool = False,
) -> Tuned:
    """Descend a loss by a method's real parameters, through the last steps of its runs.

    Each parameter is learnt as a factor on its first value, so it keeps its sign and a 0 stays 0.
    Nine points along the descent, the start among them, are then tried on fresh runs, and the one
    whose answers are best is returned.

    Args:
        method: Where to start, such as `Euler(Fourier())`.
        problems: The problems to tune on, all of one size.
        key: The source of the starts.
        steps: Steps of the optimiser.
        horizon: Steps of the network to differentiate through; memory grows with its root.
            Ripples make a run chaotic, and over hundreds of steps its gradient is noise.
        burn_in: Steps of the network before those; by default, the rest of a usual run.
        runs: Runs to a step, each on a problem drawn at random.
        optimizer: Any optax optimiser; by default Adam, with a cosine decay.
        loss: A function of the network and its last state. One of your own also picks the
            point that is returned.
        progress: Show a progress bar.

    Returns:
        `Tuned`, with the new `method` and the `losses` on the way.

    Example:
        >>> start, cities = jn.hopfield.Euler(), jn.problems.ten_cities()
        >>> tuned = jn.hopfield.tune(start, cities, key=key, steps=2, horizon=5, burn_in=0)
        >>> type(tuned.method).__name__, tuned.losses.shape
        ('Euler', (2,))
    """
    require_key(key)
    listed: list = on_device([problems] if is_of_kind(problems, Problem) else list(problems))  # type: ignore[arg-type, type-abstract]
    if len({_layout(problem) for problem in listed}) != 1:
        raise ValueError("problems must hold one or more problems, all of one kind and size.")
    horizon = require_count("horizon", horizon, 1)
    burn_in = max(method.default_steps(listed[0]) - horizon, 0) if burn_in is None else burn_in
    sizes = Sizes(
        require_count("steps", steps, 1),
        require_count("burn_in", burn_in),
        horizon,
        require_count("runs", runs, 1),
        len(listed),
    )
    stacked = jax.tree.map(lambda *x: jnp.stack(x) if eqx.is_array(x[0]) else x[0], *listed)
    return run_compiled(tuned, method, stacked, key, sizes, optimizer, loss, progress)


def _layout(problem: Problem) -> Hashable:
    leaves, structure = jax.tree.flatten(problem)
    return structure, *(leaf.shape if eqx.is_array(leaf) else leaf for leaf in leaves)
