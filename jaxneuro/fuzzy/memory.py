"""The max-T-C fuzzy Hopfield memory of Liu and Xu (2014), and its min-S dual."""

import copy
import dataclasses
import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxneuro.core.arrays import ArrayLike, on_device
from jaxneuro.core.checks import require_memory
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.system import System
from jaxneuro.execution import run_compiled
from jaxneuro.execution.run import run
from jaxneuro.fuzzy.composition import Composition
from jaxneuro.fuzzy.patterns import as_rows, as_stack, confined, memberships
from jaxneuro.fuzzy.products import WORTH_THREADS, compose
from jaxneuro.fuzzy.tnorms import TNorm, TNormLike, Zadeh, as_tnorm


class Settled(Result):
    """The outcome of `Memory.settle`; not `ok` for an input that was still moving at the end.

    Attributes:
        state: The last state.
        steps: The steps that changed it.
    """

    state: Array
    steps: Int[Array, "*inputs"]


class Memory(System):
    """`x'[j] = max(threshold[j], max_i T(x[i], weights[i, j]))`; if `dual`, with min and S.

    `store` learns one from patterns; any weights and thresholds in [0, 1] can also be given.

    Args:
        weights: From each neuron to each, in [0, 1].
        threshold: One for each neuron, in [0, 1].
        tnorm: As for `store`.
        dual: Use min and S.
        shape: That of a pattern; by default, a vector.

    Example:
        >>> jn.fuzzy.Memory([[1, 0.5], [0, 1]], [0, 0]).recall([1, 0]).tolist()
        [1.0, 0.5]
    """

    weights: Float[Array, "n n"]
    threshold: Float[Array, " n"]
    tnorm: TNorm
    dual: bool = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self,
        weights: ArrayLike,
        threshold: ArrayLike,
        tnorm: TNormLike = "product",
        dual: bool = False,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        self.weights, self.threshold = on_device(
            (memberships("weights", weights), memberships("threshold", threshold))
        )
        self.tnorm, self.dual, self.shape = as_tnorm(tnorm), dual, shape or self.threshold.shape
        if self.threshold.ndim != 1 or self.weights.shape != 2 * self.threshold.shape:
            raise ValueError(
                f"weights must be n × n and threshold of length n, not {self.weights.shape} "
                f"and {self.threshold.shape}."
            )
        if isinstance(self.tnorm, Zadeh):
            raise ValueError("Zadeh is no t-norm: it serves fuzzy.projection only.")

    def recall(self, x: ArrayLike) -> Array:
        """One step from a pattern, or from each of a batch. A stored memory needs no more.

        Returns:
            The outputs, in the shape of `x`.
        """
        rows, shape = as_rows("x", x, self.shape)
        own = self.within_domain()
        rule = Composition(own.tnorm, self.dual, residual=False)
        return compose(rule, rows, own.weights, own.threshold).reshape(shape)

    def within_domain(self) -> Memory:
        """Return the memory as `recall` uses it: with trained numbers clipped to their range."""
        own = copy.copy(self)  # the constructor would read every weight to check it
        vars(own).update(
            weights=confined(self.weights),
            threshold=confined(self.threshold),
            tnorm=self.tnorm.within_domain(),
        )
        return own

    def step(self, x: ArrayLike) -> Array:
        return self.recall(x)

    def add(self, patterns: ArrayLike) -> Memory:
        """Return the memory that would have been learnt with these patterns too."""
        rows, _ = as_rows("patterns", patterns, self.shape)
        self = self.within_domain()
        new, join = (
            store(rows, self.tnorm, dual=self.dual),
            jnp.maximum if self.dual else jnp.minimum,
        )
        weights, threshold = join(self.weights, new.weights), join(self.threshold, new.threshold)
        return dataclasses.replace(self, weights=weights, threshold=threshold)

    def settle(self, x: ArrayLike, max_steps: int = 1000) -> Settled:
        """Step until nothing changes beyond rounding. Weights that were not learnt may cycle.

        Args:
            x: A pattern, or a batch.
            max_steps: The most steps to take.

        Returns:
            `Settled`, with the last `state` and the `steps` that changed it.
        """
        rows, shape = as_rows("x", x, self.shape)
        start = rows, np.zeros(len(rows), np.int32), np.ones(len(rows), bool)
        state, steps, moving = run(_Settling(self), start, max_steps + 1, record=False).state
        batch = shape[: len(shape) - len(self.shape)]
        status = status_where(~moving, Status.UNCONVERGED).reshape(batch)
        return Settled(state.reshape(shape), steps.reshape(batch), status=status)


def store(patterns: ArrayLike, tnorm: TNormLike = "product", *, dual: bool = False) -> Memory:
    """Learn the largest weights and thresholds that keep every pattern fixed.

    Recall never lowers a value, so the memory repairs erosive noise (values that fell). Its
    `dual` repairs dilative noise, and `projection` repairs both.

    `weights[i, j] = min_k R(x[k, i], x[k, j])` and `threshold[j] = min_k x[k, j]`, from Liu and Xu
    (2014).

    Args:
        patterns: One to a row, or a stack of pictures, with values in [0, 1].
        tnorm: `"product"`, `"godel"`, `"lukasiewicz"`, a `TNorm`, or a function of two arrays.
        dual: Build the min-S memory.

    Returns:
        The `Memory`.

    Example:
        >>> store([[0.5, 1.0, 0.25]]).recall([0.0, 1.0, 0.0]).tolist()
        [0.5, 1.0, 0.25]
    """
    (rows, shape), tnorm = as_stack(patterns), as_tnorm(tnorm)
    size = math.prod(shape)
    remedy = "use fuzzy.projection, which keeps the patterns instead, or cut them with to_patterns"
    require_memory(f"The weights of {size:,} neurons", rows.dtype.itemsize * size**2, remedy)
    rule, stack = Composition(tnorm, dual, residual=True), rows.reshape(-1, *shape)
    if len(rows) * size**2 < WORTH_THREADS:  # separate calls would take most of the time
        return run_compiled(_learn, rule, stack)
    return _learn(rule, on_device(stack))


def _learn(rule: Composition, patterns: Array) -> Memory:
    rows = patterns.reshape(len(patterns), -1)
    threshold = rows.max(axis=0) if rule.dual else rows.min(axis=0)
    return Memory(compose(rule, rows.T, rows), threshold, rule.tnorm, rule.dual, patterns.shape[1:])


class _Settling(System):
    memory: Memory

    def step(self, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rows, steps, moving = state
        following = self.memory.recall(rows.reshape(-1, *self.memory.shape)).reshape(rows.shape)
        moving &= jnp.abs(following - rows).max(axis=1) > 8 * jnp.finfo(following.dtype).eps
        return jnp.where(moving[:, None], following, rows), steps + jnp.int32(moving), moving

    def done(self, state: tuple[Array, Array, Array]) -> Bool[Array, ""]:
        return ~state[2].any()
