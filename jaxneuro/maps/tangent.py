"""A map with its tangent space, as a system built on a system."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PyTree

from jaxneuro.core.control_flow import if_any, varying, varying_axes
from jaxneuro.core.system import StepNumber, System
from jaxneuro.maps.frames import (
    determinant,
    generic_frame,
    log_abs,
    multiplied,
    orthonormalised,
    total,
)
from jaxneuro.maps.unpacked import Parts, Unpacked, unpack

Push = Callable[[Parts], Parts]

_MOST_WRITTEN_OUT = 5  # vectors; more go to LAPACK
LARGEST_DETERMINANT = 3


class TangentState(NamedTuple):
    """A point, independent vectors at it, and the logarithm of each one's growth so far."""

    point: Parts
    frame: PyTree
    logs: tuple[Array, ...]
    clock: StepNumber | None  # the steps taken, if the map changes with them


class Tangent(System):
    """Carries the `count` most expanding directions along an orbit, `stride` steps at a time.

    One logarithm serves the whole stride. For the full spectrum of a small map the last vector
    is not carried: volumes grow by the Jacobian's determinant, which is cheaper and exact.
    """

    base: Unpacked
    count: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)
    gauge: Float[Array, ""] | None = None  # a factor on the vectors that changes only the rounding
    # "lean" may drop the last vector; "whole" keeps it; "free" lets the vectors fall together.
    frame: str = eqx.field(default="lean", static=True)

    @property
    def by_determinant(self) -> bool:
        return self.frame == "lean" and self.count == self.base.dimension <= LARGEST_DETERMINANT

    @property
    def as_matrix(self) -> bool:
        return self.vectors > _MOST_WRITTEN_OUT and self.frame != "free"

    @property
    def best_stride(self) -> int:
        """Short enough for growth to stay in range, and for the step to compile quickly."""
        return 1 if self.base.map.costly_step or (self.vectors > 2 and not self.as_matrix) else 4

    @property
    def vectors(self) -> int:
        return self.count - self.by_determinant

    def start(self, x: Array) -> TangentState:
        """The state at `x`, with nothing grown yet."""
        logs: PyTree = jnp.zeros(self.count, x.dtype)
        logs = (logs,) if self.as_matrix else tuple(logs)
        clock = None if self.base.map.is_steady else jnp.int32(0)
        return TangentState(unpack(x), self._generic_frame(x.dtype), logs, clock)

    def step(self, state: TangentState) -> TangentState:
        point, clock, pushes, volumes = state.point, state.clock, [], []
        for _ in range(self.stride):
            number = 0 if clock is None else clock
            if self.by_determinant:
                volumes.append(self.base.map.log_volume(self.base.pack(point), number))
            point, push = _linearised(functools.partial(self.base.step, step_number=number), point)
            pushes.append(push if self.gauge is None else _gauged(push, self.gauge))
            clock = None if clock is None else clock + 1
        carry = self._carry_matrix if self.as_matrix else self._carry_vectors
        frame, growths = carry(pushes, state.frame)
        gains = list(map(log_abs, growths))
        if volumes and volumes[0] is None:
            axes = [tuple(axis) for axis in np.eye(self.count, dtype=point[0].dtype)]
            factors = (determinant([push(axis) for axis in axes]) for push in pushes)
            gains.append(log_abs(multiplied(factors)))
        elif volumes:
            gains.append(total(volumes))  # type: ignore[arg-type]
        logs = tuple(log + gain for log, gain in zip(state.logs, gains, strict=True))
        return TangentState(point, frame, logs, clock)

    def observe(self, state: TangentState) -> Float[Array, " count"]:
        """The logarithm of the growth along each direction."""
        logs = list(state.logs)
        if self.as_matrix:
            return logs[0] + log_abs(jnp.diagonal(jnp.linalg.qr(state.frame.T)[1]))
        if self.by_determinant:
            flattened = jnp.isneginf(logs[-1])
            logs[-1] = jnp.where(flattened, logs[-1], logs[-1] - sum(logs[:-1]))
        return jnp.hstack(logs)

    def diverged(self, state: TangentState) -> Bool[Array, ""]:
        return self.base.diverged(state.point)

    def _generic_frame(self, dtype: DTypeLike) -> PyTree:
        rows = generic_frame(self.base.dimension, self.vectors, dtype)
        if self.as_matrix:
            return jnp.asarray(rows)
        return [unpack(row) for row in rows]

    def _carry_vectors(self, pushes: list[Push], frame: list[Parts]) -> tuple[PyTree, list[Array]]:
        growths, spares = [], self._generic_frame(frame[0][0].dtype) if frame else []
        for push in pushes:
            frame = [push(vector) for vector in frame]
            # A vector by itself has none to fall onto.
            if self.vectors > 1 and self.frame != "free":
                frame, lengths = orthonormalised(frame, spares)
                growths.append(lengths)
            elif push is pushes[-1]:
                alone = [orthonormalised([x], [y]) for x, y in zip(frame, spares, strict=True)]
                frame = [unit for (unit,), _ in alone]
                growths.append([length for _, (length,) in alone])
        return frame, [multiplied(factors) for factors in zip(*growths, strict=True)]

    def _carry_matrix(self, pushes: list[Push], rows: Array) -> tuple[PyTree, list[Array]]:
        """One factorisation for the stride, unless that loses too many digits; then one a step.

        LU keeps the same nested subspaces as QR at a fraction of the cost. Its vectors are not
        orthonormal, which `observe` makes up for.
        """

        def factorised(pushes: list[Push], rows: Array) -> tuple[Array, Array, Array]:
            for push in pushes:
                rows = jax.vmap(lambda x, push=push: self.base.pack(push(unpack(x))).ravel())(rows)
            both, _, order = jax.lax.linalg.lu(rows.T)
            lower = jnp.tril(both, -1) + jnp.eye(len(both), self.count, dtype=both.dtype)
            lengths, largest = jnp.diagonal(both), jnp.abs(jnp.triu(both)).max(axis=0)
            kept = jnp.abs(lengths) >= jnp.finfo(both.dtype).eps ** 0.65 * largest
            frame = jnp.zeros_like(lower).at[order].set(lower, unique_indices=True)
            return frame.T, lengths, ~kept & jnp.isfinite(lengths)

        def stepwise() -> tuple[Array, Array]:
            frame, growth = rows, jnp.ones(self.count, rows.dtype)
            for push in pushes:
                frame, lengths, _ = factorised([push], frame)
                growth = growth * lengths
            return frame, growth

        frame, growth, lost = factorised(pushes, rows)
        if len(pushes) > 1:
            frame, growth = if_any(lost, stepwise, lambda: (frame, growth))
        return frame, [growth]


def _linearised(step: Push, point: Parts) -> tuple[Parts, Push]:
    following, push = jax.linearize(step, point)
    return following, lambda vector: push(varying(vector, varying_axes(point)))


def _gauged(push: Push, gauge: Array) -> Push:
    return lambda vector: tuple(x / gauge for x in push(tuple(x * gauge for x in vector)))
