"""Following an orbit that has moved, or that drifts."""

import dataclasses

import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float

from jaxneuro.control.controller import Controller, Memory, State
from jaxneuro.control.linear import OGY, linearise
from jaxneuro.control.observing import Observing
from jaxneuro.control.ogy import in_float64
from jaxneuro.core.arrays import Scalar, as_parameter
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.core.numerics import argmin, matmul
from jaxneuro.maps.seams import apart

_REACH = 3  # widths of OGY's strip, within which the linear model is believed


class Tracking(Controller):
    """A controller whose target moves by what the linear model fails to predict near it.

    Attributes:
        inner: The controller of the orbit as it was.
        rate: The share of each correction that is made.
        jacobians: The linear model at each point, with the `effects` of the perturbation.
        responses: How the whole orbit moves if the step from one point ends elsewhere.
    """

    inner: OGY
    rate: Scalar
    jacobians: Float[Array, "period dim dim"]
    effects: Float[Array, "period dim"]
    responses: Float[Array, "period period*dim dim"]

    def start(self, x: State) -> Memory:
        blank = jnp.zeros(self.effects.size + len(x) + 3, x.dtype)
        return jnp.concatenate([blank, self.inner.start(x)])

    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        shifts, before, (phase, was_near, push), own = self._parts(memory)
        last = phase.astype(jnp.int32)
        expected = matmul(self.jacobians[last], before) + self.effects[last] * push
        surprise = self._offsets(x, shifts)[(last + 1) % len(shifts)] - expected
        move = self.rate * matmul(self.responses[last], surprise).reshape(shifts.shape)
        shifts += jnp.where((was_near > 0) & jnp.isfinite(move).all(), move, 0)
        now, offset = self._nearest(x, shifts)
        p, own = self.inner.act(x - shifts[now], own)
        pull = self.inner.gains[now] * (1 if self.units is None else self.units)
        near = self.square(offset) * jnp.sum(pull**2) < (_REACH * self.max_perturbation) ** 2
        # A longer orbit's radii may already have been cut to where the map is nearly linear.
        near &= self.square(offset) < (self.inner.radii[now] / (16 if len(shifts) == 1 else 2)) ** 2
        notes = jnp.stack([now.astype(x.dtype), near.astype(x.dtype), p])
        return p, jnp.concatenate([shifts.ravel(), offset, notes, own])

    def applied(self, p: Float[Array, ""], memory: Memory) -> Memory:
        shifts, before, notes, own = self._parts(memory)
        parts = shifts.ravel(), before, notes.at[2].set(p), self.inner.applied(p, own)
        return jnp.concatenate(parts)

    def offset(self, x: State, memory: Memory) -> State:
        return self._nearest(x, self._parts(memory)[0])[1]

    def _offsets(self, x: State, shifts: Array) -> Float[Array, "period dim"]:
        assert self.target is not None
        return jnp.stack([apart(self.map, self.moduli, x, y) for y in self.target + shifts])

    def _nearest(self, x: State, shifts: Array) -> tuple[Array, State]:
        offsets = self._offsets(x, shifts)
        phase = argmin(jnp.stack([self.square(offset) for offset in offsets]))
        return phase, offsets[phase]

    def _parts(self, memory: Memory) -> list[Array]:
        size, dim = self.effects.size, self.effects.shape[1]
        shifts, *others = jnp.split(memory, [size, size + dim, size + dim + 3])
        return [shifts.reshape(self.effects.shape), *others]


def tracking(controller: Controller, rate: Scalar = 0.1) -> Controller:
    """The same controller, but it finds its orbit again if that moves, so that its kicks die away.

    Near the orbit, the miss `e` of the linear model moves the target by `rate · (1 - J)⁻¹ e`. This
    comes to rest only on a true orbit of the unperturbed system.

    Args:
        controller: From `ogy`, `targeting`, `learn`, `imitate` or `from_data`.
        rate: Between 0 and 1. A higher one follows faster, and passes on more noise.

    Returns:
        A controller, whose capture is measured from the orbit as it finds it.

    Example:
        >>> law = jn.control.ogy(jn.maps.OGYHenon(), "a", [0.884, 0.884], max_perturbation=0.05)
        >>> run = jn.control.simulate(jn.maps.OGYHenon(1.38), tracking(law), [0.88, 0.88], 300)
        >>> bool(abs(run.perturbations[-1]) < 1e-6)
        True
    """
    if isinstance(controller, Observing):
        return dataclasses.replace(controller, inner=tracking(controller.inner, rate))
    if not isinstance(controller, OGY) or controller.map is None:
        raise ValueError("tracking needs a controller with a model and gains: build it with ogy.")
    require_scalars(rate=rate)
    require_positive("rate", rate)
    return in_float64(_tracking, controller, as_parameter(rate))


def _tracking(law: OGY, rate: Array) -> Tracking:
    assert law.map is not None and law.target is not None
    cycle, (period, dim) = linearise(law.map, law.parameter, law.target), law.target.shape
    # Row i says that the shift of point i + 1 is J[i] times that of point i, plus the miss.
    onward = jnp.roll(jnp.eye(period * dim), dim, axis=1)
    inverse = jnp.linalg.inv(onward - block_diag(*cycle.jacobians))
    responses = jnp.moveaxis(inverse.reshape(-1, period, dim), 1, 0)
    place = law.map, law.parameter, law.target, law.max_perturbation
    model = cycle.jacobians, cycle.effects, responses
    return Tracking(*place, law, rate, *model, units=law.units, moduli=law.moduli)
