"""A unit on every row: kernel ridge regression, with a learnt scale for each feature."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxneuro.core.arrays import select
from jaxneuro.core.descent import Descent, Iterate, Slope
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import matmul
from jaxneuro.core.system import StepNumber, System, as_system
from jaxneuro.rbf.method import Inputs, Targets, with_weights
from jaxneuro.rbf.network import RBF

POSITIVE_KERNELS = ("gaussian", "matern", "inverse_quadratic", "inverse_multiquadric")

_ROWS_FOR_SCALES = 448
_DESCENTS, _SCALE_STEPS = 2, 18
_SMALLEST_RIDGE = 1e-11
_FLOAT32_ROUNDING = 6e-8
# Moves, in pairs of opposites: even out the leading scales, shift all scales, shift the ridge.
_MOVES = np.array([[0, 0, 0], [1, 0, 0], [0, 0.2, 0], [0, -0.2, 0], [0, 0, -1.2], [0, 0, 1.2]])
_TRIES = 9


class Tuning(NamedTuple):
    """The logarithms of the features' scales and of the ridge."""

    scales: Float[Array, " dim"]
    ridge: Float[Array, ""]


class KernelFit(NamedTuple):
    """A network with a unit on every row, and each row's squared leave-one-out error."""

    net: RBF
    error: Float[Array, ""]
    left_out: Float[Array, " rows"]
    ridge: Float[Array, ""]


def kernel_ridge(net: RBF, z: Inputs, t: Targets, progress: bool) -> KernelFit:
    """Tune on a few rows by Bayesian evidence, then on all of them by leave-one-out error.

    `net` has as many units as there are rows, which are in random order.
    """
    tuning = _by_evidence(net, z[:_ROWS_FOR_SCALES], t[:_ROWS_FOR_SCALES], len(z))
    blank = KernelFit(net, jnp.zeros(()), jnp.full(len(z), jnp.inf), jnp.zeros(()))
    search = _Search(tuning, blank, jnp.int32(0), jnp.asarray(False))
    return run_steps(_PatternSearch(net, z, t), search, _TRIES, progress=progress).state.fit


def scale_prior(log_scales: Float[Array, " dim"]) -> Float[Array, ""]:
    """-2 log prior. Features count alike, unless the data say that they differ."""
    return 4 * jnp.sum(jnp.sqrt(0.02 + (log_scales - log_scales.mean()) ** 2))


def _centred_on(net: RBF, z: Inputs, tuning: Tuning) -> RBF:
    return net.replace(centres=z, widths=jnp.ones(len(z)), scales=jnp.exp(tuning.scales))


def _ridge(tuning: Tuning) -> Array:
    return _SMALLEST_RIDGE + jnp.exp(tuning.ridge)


def _matrix(net: RBF, z: Inputs, tuning: Tuning) -> Array:
    return _centred_on(net, z, tuning).responses(z) + _ridge(tuning) * jnp.eye(len(z))


def _inverse_factor(matrix: Array) -> Array:
    """L⁻¹, where LLᵀ = matrix, by halves: matrix products are quicker than triangular solves."""
    half = len(matrix) // 2
    if half < 128:
        factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
        return jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(matrix)), lower=True)
    first = _inverse_factor(matrix[:half, :half])
    below = matmul(matrix[half:, :half], first.T)
    second = _inverse_factor(matrix[half:, half:] - matmul(below, below.T))
    corner = -matmul(second, matmul(below, first))
    return jnp.block([[first, jnp.zeros_like(corner.T)], [corner, second]])


def _by_evidence(net: RBF, z: Inputs, t: Targets, all_rows: int) -> Tuning:
    t, (rows, dim) = t - t.mean(axis=0, keepdims=True), z.shape

    def handicap(tuning: Tuning) -> Array:
        """The prior, and the error that rounding the large weights of a small ridge would add."""
        rounding = all_rows * (_FLOAT32_ROUNDING / _ridge(tuning)) ** 2
        return scale_prior(tuning.scales) / rows + jnp.log1p(rounding)

    def loss(tuning: Tuning) -> Array:
        """-2/rows × the log evidence, with the signal's variance at its best."""
        factor = lax.linalg.cholesky(_matrix(net, z, tuning), symmetrize_input=False)
        whitened = jax.scipy.linalg.solve_triangular(factor, t, lower=True)
        volume = 2 * jnp.log(jnp.diagonal(factor)).mean()
        return jnp.log(jnp.sum(whitened**2) + 1e-30) + volume + handicap(tuning)

    def slope(tuning: Tuning) -> Tuning:
        """The gradient of `loss`, at a third of the cost of autodiff's."""
        matrix, pull_back = jax.vjp(lambda tuning: _matrix(net, z, tuning), tuning)
        root = _inverse_factor(matrix)
        inverse = matmul(root.T, root)
        weights = matmul(inverse, t)
        by_matrix = inverse / rows - matmul(weights, weights.T) / (jnp.sum(weights * t) + 1e-30)
        return jax.tree.map(jnp.add, *pull_back(by_matrix), jax.grad(handicap)(tuning))

    def likeliest(candidates: Tuning) -> Tuning:
        best = jnp.nanargmin(lax.map(loss, candidates))
        return jax.tree.map(lambda x: x[best], candidates)

    grid = np.log(list(itertools.product([0.15, 0.5, 1.5, 4], [1e-5, 3e-3, 0.3])))
    starts = Tuning(
        jnp.asarray(np.tile(grid[:, :1] - np.log(dim) / 2, dim)), jnp.asarray(grid[:, 1])
    )
    decay = optax.cosine_decay_schedule(1.0, _SCALE_STEPS, alpha=0.1)
    adam = optax.chain(
        optax.scale_by_adam(b1=0.6, b2=0.8),
        optax.scale_by_learning_rate(decay),
        optax.stateless(lambda step, _: Tuning(0.25 * step.scales, 0.8 * step.ridge)),  # type: ignore[union-attr, attr-defined]
    )

    def descend(tuning: Tuning) -> Tuning:
        """A feature that acts only through quick wiggles looks useless until its scale is large."""
        levels, features = np.log([0.7, 2.0]).repeat(dim), np.tile(np.eye(dim, dtype=bool), (2, 1))
        scales = jnp.vstack(
            [tuning.scales, jnp.where(features, levels[:, None], tuning.scales[None])]
        )
        start = likeliest(Tuning(scales, jnp.full(len(scales), tuning.ridge)))
        return _Evidence(adam, slope).descend(start, _SCALE_STEPS).state.parameters

    return run_steps(as_system(descend), likeliest(starts), _DESCENTS).state


class _Evidence(Descent):
    gradient: Callable[[Tuning], Tuning]

    def slope(self, state: Iterate, step_number: StepNumber, key: PRNGKeyArray | None) -> Slope:
        return Slope(jax.tree.map(jnp.nan_to_num, self.gradient(state.parameters)))


class _Search(NamedTuple):
    tuning: Tuning
    fit: KernelFit
    move: Int[Array, ""]  # 0 before the start has been scored
    gained: Bool[Array, ""]  # from this move


class _PatternSearch(System):
    """Repeats a move while it clearly helps, and then goes on to the next."""

    net: RBF
    z: Inputs
    t: Targets
    costly_step = True

    def step(self, state: _Search) -> _Search:
        evenly, by_scales, by_ridge = jnp.asarray(_MOVES)[state.move]
        scales, ridge = state.tuning
        leading = scales > scales.max() - 1
        scales = jnp.where(leading & (evenly > 0), scales.mean(where=leading), scales)
        tuning = Tuning(scales + by_scales, ridge + by_ridge)
        fit = self._fit(tuning)
        better = fit.left_out.mean() < (0.995 + 0.005 * evenly) * state.fit.left_out.mean()
        gained = better & (state.move > 1)
        # After a gain, the opposite move need not be tried.
        onward = jnp.where(state.gained, state.move // 2 * 2 + 2, state.move + 1)
        kept = select(better, (tuning, fit), (state.tuning, state.fit))
        return _Search(*kept, jnp.where(gained, state.move, onward), gained)

    def done(self, state: _Search) -> Bool[Array, ""]:
        return state.move >= len(_MOVES)

    def diverged(self, state: _Search) -> Bool[Array, ""]:
        return jnp.asarray(False)

    def _fit(self, tuning: Tuning) -> KernelFit:
        root, bias = _inverse_factor(_matrix(self.net, self.z, tuning)), self.t.mean(axis=0)
        weights = matmul(root.T, matmul(root, self.t - bias[None]))
        left_out = jnp.mean(weights**2, axis=1) / jnp.sum(root**2, axis=0) ** 2
        rounding = _FLOAT32_ROUNDING**2 * jnp.sum(weights**2) / self.t.shape[1]
        net = with_weights(_centred_on(self.net, self.z, tuning), weights, bias)
        return KernelFit(
            net, jnp.mean((_ridge(tuning) * weights) ** 2), left_out + rounding, _ridge(tuning)
        )
