"""Fitting without the few targets that are wild."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxneuro.core.control_flow import if_any
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import quantile
from jaxneuro.core.system import StepNumber, System
from jaxneuro.rbf.kernels import Kernel, squared_distances
from jaxneuro.rbf.method import FitMethod, Inputs, RowWeights, Targets, Training
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.rows import map_rows

_ROUNDS = 4
_SURPRISING = 5.0  # standard deviations of the residuals
_GROSS = 10.0  # of those of the targets
_LARGE = 0.15  # of those of the targets
_NEIGHBOURS, _POOL = 8, 4096


class Resistant(FitMethod):
    """Fits by another method, and again without the rows that it then finds wild.

    A row is wild if its residual is five times the usual one and a visible share of the targets'
    spread, unless its neighbours show that the function jumps there. Clean data is fitted once.
    It copes with up to a twentieth of the rows; `Training.wild` tells which they were.

    Args:
        method: The way to fit.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> y = np.where(x == 1, 100, x)
        >>> np.flatnonzero(jn.rbf.train(x, y, jn.rbf.Resistant(jn.rbf.KernelRidge()), key=key).wild)
        array([13])
    """

    method: FitMethod
    resists = True

    def chosen(self, units: int | None, kernel: Kernel, normalised: bool) -> FitMethod:
        return Resistant(self.method.chosen(units, kernel, normalised))

    def padded_rows(self, rows: int) -> int:
        return self.method.padded_rows(rows)

    def default_units(self, rows: int, dim: int, outputs: int) -> int:
        return self.method.default_units(rows, dim, outputs)

    def finish(self, net: RBF) -> RBF:
        return self.method.finish(net)

    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Training:
        rounds = _Rounds(
            self.method, net, z, t, jnp.ones(len(z)) if w is None else w, key, progress
        )
        none = jnp.zeros(len(z), bool)
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(rounds.fit, none))
        return run_steps(rounds, _State(blank, none, jnp.asarray(False)), _ROUNDS).state.fit


class _State(NamedTuple):
    fit: Training
    wild: Bool[Array, " rows"]
    settled: Bool[Array, ""]


class _Rounds(System):
    method: FitMethod
    net: RBF
    z: Inputs
    t: Targets
    w: Array
    key: PRNGKeyArray
    progress: bool = eqx.field(static=True)
    costly_step = True

    @eqx.filter_jit
    def fit(self, wild: Array) -> Training:
        t, w = jnp.where(wild[:, None], 0, self.t), jnp.where(wild, 0, self.w)
        found = self.method.train(self.net, self.z, t, self.key, self.progress, w)
        return dataclasses.replace(found, wild=wild)

    @eqx.filter_jit
    def step(self, state: _State, step_number: StepNumber) -> _State:
        fit = self.fit(state.wild)
        seen = jnp.where(state.wild[:, None], 0, self.t)
        residuals, deviations = fit.misses(self.z, seen)
        misses = residuals + (self.t - seen), deviations
        wild = _wild(*lax.stop_gradient((self.z * fit.net.scales[None], self.t, self.w, *misses)))
        # Gross targets can bend the first fit so far that it explains some of them. So if it finds
        # any, the next goes without them all, and takes back those that it then predicts.
        wild |= (step_number == 0) & wild.any() & _gross(self.t, self.w > 0)
        # One row that is taken back, out of hundreds, is not worth another fit.
        regained = jnp.sum(state.wild & ~wild) > len(wild) // 200
        return _State(fit, wild, ~(regained | jnp.any(wild & ~state.wild)))

    def done(self, state: _State) -> Bool[Array, ""]:
        return state.settled

    def diverged(self, state: _State) -> Bool[Array, ""]:
        return jnp.asarray(False)


def _gross(t: Targets, used: Array) -> Array:
    sizes = jnp.abs(t - quantile(t[:_POOL], used[:_POOL], 0.5)[None])
    spread = quantile(sizes[:_POOL], used[:_POOL], 0.9)[None] / 1.645
    return used & jnp.any((sizes > _GROSS * spread) & (spread > 0), axis=1)


def _wild(z: Inputs, t: Targets, w: Array, residuals: Targets, deviations: Targets) -> Array:
    used, surprises = w > 0, jnp.abs(residuals) / (deviations + 1e-200)
    every = -(-len(z) // _POOL)
    pool, present = slice(None, None, every), used[::every]
    sizes = jnp.stack([surprises, jnp.abs(t - quantile(t[pool], present, 0.5)[None])], axis=1)[pool]
    usual, spread = quantile(sizes, present, 0.9) / 1.645
    suspect = (surprises > _SURPRISING * usual[None]) & (jnp.abs(residuals) > _LARGE * spread[None])
    # Where nine targets in ten are equal, the others are what there is to learn.
    suspect &= used[:, None] & (spread[None] > 0)
    sizes = jnp.max(jnp.where(suspect, jnp.abs(residuals), 0), axis=1)

    def vouched_for(rows: Array) -> Array:
        """Two near rows have much the same target, and one is missed nearly as far."""
        others = present[None] & (rows[:, None] != jnp.arange(len(z), dtype=jnp.int32)[None, pool])
        squares = jnp.where(others, squared_distances(z[rows], z[pool]), jnp.inf)
        alike = squared_distances(t[rows], t[pool]) < (sizes[rows, None] / 3) ** 2
        missed = jnp.abs(residuals[pool]).max(axis=1)[None] > sizes[rows, None] / 4

        def nearest(among: Array) -> Array:
            return jnp.where(among, squares, jnp.inf).min(axis=1, keepdims=True)

        reach = jnp.maximum(nearest(alike & (squares > nearest(alike))), nearest(missed))
        return jnp.sum(squares < reach, axis=1) < min(_NEIGHBOURS, len(squares.T) // 8)

    def unvouched() -> Array:
        rows = jnp.argsort(-sizes)[: len(z) // 20 + 1].astype(jnp.int32)
        return jnp.zeros_like(used).at[rows].set((sizes[rows] > 0) & ~map_rows(vouched_for, rows))

    return if_any(sizes > 0, unvouched, lambda: jnp.zeros_like(used))
