"""How far a memory's output can move when its stored patterns are perturbed."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter, is_traced
from jaxneuro.fuzzy.memory import Memory


def perturbation_bound(memory: Memory, gamma: Scalar) -> Float[Array, ""]:
    """The most that any output can change if each stored value moves by at most `gamma`.

    It is `2 gamma` for Łukasiewicz, and `2 gamma / delta` for the product if no stored value is
    below `delta`. It is infinite where nothing shrinks with `gamma` (Gödel, or a stored 0), and
    for your own t-norm, where no bound is known. The paper's claim of `gamma` is false.

    Args:
        memory: A memory from `store`.
        gamma: The largest change in a stored value.

    Returns:
        The bound, for any input.

    Example:
        >>> float(jn.fuzzy.perturbation_bound(jn.fuzzy.store([[0.5, 1]], "lukasiewicz"), 0.125))
        0.25
    """
    gamma = as_parameter(gamma)
    if not is_traced(gamma) and not (gamma >= 0).all():
        raise ValueError(f"gamma is the size of a perturbation, so it cannot be {gamma}.")
    floor = 1 - memory.threshold.max() if memory.dual else memory.threshold.min()
    gamma = jnp.asarray(gamma, floor.dtype)
    return jnp.where(gamma > 0, gamma * memory.tnorm.amplification(floor, gamma), 0)


def output_change(memory: Memory, perturbed: Memory, x: ArrayLike) -> Float[Array, ""]:
    """The largest difference between two memories' outputs for these inputs.

    Args:
        memory: One memory.
        perturbed: Another.
        x: A pattern, or a batch.

    Returns:
        One number.

    Example:
        >>> pair = jn.fuzzy.store([[0.5, 1]]), jn.fuzzy.store([[0.75, 1]])
        >>> float(jn.fuzzy.output_change(*pair, [0, 0]))
        0.25
    """
    return jnp.abs(memory.recall(x) - perturbed.recall(x)).max()
