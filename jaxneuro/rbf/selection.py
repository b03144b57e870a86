"""Choosing a process by its evidence: a few structures, each tuned by damped Newton steps."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxneuro.core.control_flow import cond, switch, while_loop
from jaxneuro.core.driver import run_steps
from jaxneuro.core.numerics import matmul
from jaxneuro.core.system import StepNumber, System
from jaxneuro.rbf.process import Judgement, Model, Sample

_MOST_SCALES, _MOST_AXES = 512, 16
_PRICE = (
    3.0  # of a part or of an entry in a direction; in units of -2 log evidence, as are the priors
)
_IDLE = 0.3  # a part with less curvature than this, and no wish to grow, is dropped
_LONGEST_STEP, _TOLERANCE = 2.0, 0.3
_STEPS = 20


class Allowed(NamedTuple):
    """What may be added to one smooth kernel with a scale for each feature."""

    trend: bool
    rough: bool
    additive: bool
    directions: bool

    def sizes(self, dim: int) -> tuple[int, int, int]:
        """The numbers of scales, of entries in the directions, and of parts."""
        rank = min(dim, 3 if dim <= 24 else 2 if dim <= 64 else 1 if dim <= 256 else 0)
        scales, axes = dim * (1 < dim <= _MOST_SCALES), min(dim, _MOST_AXES) * self.additive
        return scales, rank * scales * self.directions, 2 + 2 * axes


class Tuned(NamedTuple):
    """A model and its judgement, with the priors counted in."""

    model: Model
    judged: Judgement


def best_model(sample: Sample, allowed: Allowed, progress: bool) -> Tuned:
    """Probe scales and noises, tune the best, and then try each addition in turn."""
    at, search = sample.places, _Search(sample, allowed)
    on = at.filled(level=1, scales=1, trend=allowed.trend, noise=1)
    on[at.shares.start] = 1
    start = Model(at.filled(trend=-2), on, np.zeros((sample.sizes[2], sample.z.shape[1])))  # type: ignore[arg-type]
    steps = len(search.probes) + len(search.moves)
    return run_steps(search, _unjudged(sample, start), steps, progress=progress).state


class _Newton(NamedTuple):
    best: Tuned
    trial: Model
    damping: Float[Array, ""]
    reach: Float[Array, ""]  # the share of a step to take
    turn: Int[Array, ""]


@jax.jit
def tuned(sample: Sample, model: Model, steps: Int[Array, ""], bar: Float[Array, ""]) -> Tuned:
    """Levenberg and Marquardt's steps. They end early if the loss will clearly stay above `bar`."""

    def advance(state: _Newton) -> _Newton:
        tried = Tuned(state.trial, _with_priors(sample, state.trial))
        gain = state.best.judged.loss - tried.judged.loss
        better = (gain > 0) & jnp.isfinite(tried.judged.gradient.sum())
        best = cond(better, lambda: tried, lambda: state.best)
        damping = jnp.where(better, jnp.maximum(state.damping / 3, 0.03), 3 * state.damping + 2)
        reach = jnp.where(better, jnp.minimum(2 * state.reach, 1), state.reach / 3)
        trial, hope = _newton_step(sample, best, damping, reach, better & (state.turn > 1))
        hopeless = (state.turn > 2) & (best.judged.loss - bar > 4 * (hope + jnp.maximum(gain, 0)))
        settled = (
            ~(reach * hope > _TOLERANCE) | (better & (gain < _TOLERANCE * state.reach)) | hopeless
        )
        return _Newton(best, trial, damping, reach, jnp.where(settled, steps, state.turn + 1))

    start = _Newton(_unjudged(sample, model), model, jnp.ones(()), jnp.ones(()), jnp.int32(0))
    return while_loop(lambda state: state.turn < steps, advance, start).best


def _newton_step(
    sample: Sample, best: Tuned, damping: Array, reach: Array, prunes: Array
) -> tuple[Model, Array]:
    """The next model to try, without the parts that do nothing; and what it should gain."""
    (settings, on, axes), (_, gradient, curvature, _, _), at = *best, sample.places
    information, owners = jnp.diagonal(curvature), np.arange(len(on))
    owners[at.sharpness] = owners[at.shares]
    optional = at.filled(shares=1, sharpness=1, trend=1) * (owners != at.shares.start) > 0
    idle = optional & ((information < _IDLE) & (gradient > -_IDLE))[owners]
    # An entry of a direction is in use while it alone would repay its price.
    is_entry = at.filled(directions=1) > 0
    repays = (information * settings - gradient) ** 2 > 2 * _PRICE * information + 1e-200
    free = jnp.where(prunes, jnp.where(is_entry, repays, ~idle & (on > 0)).astype(on.dtype), on)
    settings = jnp.where(is_entry, free * settings, settings)
    # A setting that would leap is damped the more, which leaves the others their full step.
    damping += jnp.maximum(jnp.abs(gradient) / _LONGEST_STEP - information, 0)
    matrix = free[:, None] * curvature * free[None] + jnp.diag(
        damping + 1e-9 * jnp.abs(information)
    )
    step = -cho_solve(cho_factor(matrix), free * gradient)
    step /= jnp.maximum(jnp.abs(step).max() / (2 * _LONGEST_STEP), 1)
    hope = jnp.sum(at.filled(shares=_PRICE) * (on - free) - step * gradient / 2)
    return Model(settings + reach * step, free, axes), hope


def _with_priors(sample: Sample, model: Model) -> Judgement:
    """Heavy tails: features count alike and directions are sparse, unless the data say not."""
    (settings, on, axes), at, judged = model, sample.places, sample.judge(model)
    weight = on * at.filled(level=2, scales=1.5, directions=1, sharpness=2)
    width = at.filled(level=3, scales=0.5, directions=0.1, shares=1, sharpness=5, trend=1, noise=1)
    away = settings + at.filled(level=np.log(axes.shape[1]) / 2)
    stiffness = 2 * weight / (width**2 + away**2)
    # A few rows always look like pure noise, which would leave nothing uncertain.
    ratio = at.filled(noise=1) - np.eye(len(on))[at.shares.start]
    faint = settings[-1] - settings[at.shares.start] + 2
    costs = (
        weight * jnp.log1p((away / width) ** 2) + at.filled(shares=_PRICE, directions=_PRICE) * on
    )
    return judged._replace(
        loss=judged.loss + costs.sum() + 0.5 * jax.nn.softplus(faint),
        gradient=judged.gradient + stiffness * away + 0.5 * jax.nn.sigmoid(faint) * ratio,
        curvature=judged.curvature + jnp.diag(stiffness),
    )


def _unjudged(sample: Sample, model: Model) -> Tuned:
    count = len(model.on)
    shapes = count, (count, count), sample.t.shape[1], sample.z.shape
    return Tuned(model, Judgement(jnp.asarray(np.float64(np.inf)), *map(jnp.ones, shapes)))


class _Search(System):
    """Step by step, a start made from the best model so far is tuned, and kept if it is better."""

    sample: Sample
    allowed: Allowed

    @property
    def probes(self) -> np.ndarray:
        dim = self.sample.z.shape[1]
        scales = np.array([0.5, 1.5, 4.5, 14, 40, 120][: max(7 - dim, 3)]) / dim**0.5
        pairs = np.log(list(itertools.product(scales, [1e-3, 0.2])))
        return np.array([self.sample.places.filled(level=a, noise=b, trend=-2) for a, b in pairs])

    @property
    def moves(self) -> list:
        wanted = self.allowed.rough, self.allowed.additive, self.sample.sizes[1]
        optional = itertools.compress([self._rough, self._additive, self._turned], wanted)
        return [lambda best: best.model, *optional]

    def step(self, best: Tuned, step_number: StepNumber) -> Tuned:
        def probe(best: Tuned) -> Model:
            return best.model._replace(settings=jnp.asarray(self.probes)[step_number])

        move = jnp.maximum(step_number + 1 - len(self.probes), 0)
        start = switch(move, [lambda make=make: make(best) for make in [probe, *self.moves]])  # type: ignore[misc]
        found = tuned(
            self.sample, start, jnp.where(move > 0, jnp.int32(_STEPS), 1), best.judged.loss
        )
        return cond(found.judged.loss < best.judged.loss, lambda: found, lambda: best)

    def diverged(self, best: Tuned) -> Bool[Array, ""]:
        return jnp.asarray(False)

    def _rough(self, best: Tuned) -> Model:
        (settings, on, axes), at = best.model, self.sample.places
        second = np.eye(len(axes))[1]
        share = jnp.minimum(settings[-1] + 2, settings[at.shares.start] - 1)
        settings = jnp.where(at.filled(shares=second) > 0, share, settings)
        return Model(settings, on + at.filled(shares=second, sharpness=second), axes)

    def _additive(self, best: Tuned) -> Model:
        """The features that count most each get a short smooth part and a long rough one."""
        (settings, on, axes), at, sample = best.model, self.sample.places, self.sample
        pairs, dim = len(axes) // 2 - 1, axes.shape[1]
        leading = jnp.argsort(-settings[at.scales]) if pairs < sample.sizes[0] else np.arange(pairs)
        axes = axes.at[2:].set(
            jax.nn.one_hot(jnp.repeat(leading[:pairs], 2), dim, dtype=axes.dtype)
        )
        spread = jnp.mean(sample.t**2 * sample.w[:, None] / best.judged.variance[None]) + 1e-30
        new, joint = np.arange(len(axes)) > 1, at.filled(shares=np.arange(len(axes)) < 2) > 0
        shares, sharpness = (
            np.resize(np.log(x), len(axes)) for x in ([0.1 / pairs, 1 / pairs], [9, 0.5])
        )
        fresh = at.filled(shares=shares, sharpness=sharpness) + at.filled(shares=1) * jnp.log(
            spread
        )
        added = at.filled(shares=new, sharpness=new)
        settings = jnp.where(joint, jnp.minimum(settings, jnp.log(spread)) - 1, settings)
        return Model(jnp.where(added > 0, fresh, settings), on + added, axes)

    def _turned(self, best: Tuned) -> Model:
        """The directions along which the joint parts vary most take over from the scales."""
        (settings, on, axes), at = best.model, self.sample.places
        own, rank = (
            jnp.exp(settings[0] + settings[at.scales]),
            self.sample.sizes[1] // axes.shape[1],
        )
        slopes = best.judged.pulls * own[None] ** 2 * jnp.sqrt(self.sample.w)[:, None]
        slopes -= 0.5 * slopes.mean(axis=0, keepdims=True)  # a trend can take much of the mean
        sizes, vectors = jax.lax.linalg.eigh(matmul(slopes.T, slopes), symmetrize_input=False)[::-1]
        sizes, vectors = jnp.abs(sizes[-rank:]), vectors.T[-rank:]
        lengths = jnp.sqrt(jnp.sum((vectors[-1] * own) ** 2) * sizes / (sizes[-1] + 1e-200))
        settings = settings.at[at.directions].set(jnp.ravel(lengths[:, None] * vectors))
        return Model(settings - at.filled(level=1.5), on + at.filled(directions=1), axes)
