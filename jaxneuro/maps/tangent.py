"""A map with its tangent space, as a system built on a system."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PyTree

from jaxneuro.core.control_flow import if_any, varying, varying_axes
from jaxneuro.core.system import System
from jaxneuro.maps.unpacked import Parts, Unpacked

Push = Callable[[Parts], Parts]

_MOST_WRITTEN_OUT = 5  # vectors; more go to LAPACK
_LARGEST_DETERMINANT = 3


class TangentState(NamedTuple):
    """A point, independent vectors at it, and the logarithm of each one's growth so far."""

    point: Parts
    frame: PyTree
    logs: tuple[Array, ...]


class Tangent(System):
    """Carries the `count` most expanding directions along an orbit, `stride` steps at a time.

    One logarithm serves the whole stride. For the full spectrum of a small map the last vector
    is not carried: volumes grow by the Jacobian's determinant, which is cheaper and exact.
    """

    base: Unpacked
    count: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)
    gauge: Float[Array, ""] | None = None  # a factor on the vectors that changes only the rounding

    @property
    def by_determinant(self) -> bool:
        return self.count == self.base.dimension <= _LARGEST_DETERMINANT

    @property
    def best_stride(self) -> int:
        """Short enough for growth to stay in range, and for the step to compile quickly."""
        return 1 if 2 < self.vectors <= _MOST_WRITTEN_OUT else 4

    @property
    def vectors(self) -> int:
        return self.count - self.by_determinant

    def start(self, x: Array) -> TangentState:
        """The state at `x`, with nothing grown yet."""
        logs: PyTree = jnp.zeros(self.count, x.dtype)
        logs = (logs,) if self.vectors > _MOST_WRITTEN_OUT else tuple(logs)
        return TangentState(self.base.unpack(x), self._generic_frame(x.dtype), logs)

    def step(self, state: TangentState) -> TangentState:
        point, pushes = state.point, []
        for _ in range(self.stride):
            point, push = _linearised(self.base.step, point)
            pushes.append(push if self.gauge is None else _gauged(push, self.gauge))
        carry = self._carry_matrix if self.vectors > _MOST_WRITTEN_OUT else self._carry_vectors
        frame, growths = carry(pushes, state.frame)
        if self.by_determinant:
            axes = [tuple(axis) for axis in np.eye(self.count, dtype=point[0].dtype)]
            volumes = (_determinant([push(axis) for axis in axes]) for push in pushes)
            growths.append(_product(volumes))
        logs = tuple(log + _log_abs(g) for log, g in zip(state.logs, growths, strict=True))
        return TangentState(point, frame, logs)

    def observe(self, state: TangentState) -> Float[Array, " count"]:
        """The logarithm of the growth along each direction."""
        logs = list(state.logs)
        if self.vectors > _MOST_WRITTEN_OUT:
            return logs[0] + _log_abs(jnp.diagonal(jnp.linalg.qr(state.frame.T)[1]))
        if self.by_determinant:
            flattened = jnp.isneginf(logs[-1])
            logs[-1] = jnp.where(flattened, logs[-1], logs[-1] - sum(logs[:-1]))
        return jnp.hstack(logs)

    def diverged(self, state: TangentState) -> Bool[Array, ""]:
        return self.base.diverged(state.point)

    def _generic_frame(self, dtype: DTypeLike) -> PyTree:
        """Along the axes, a vector could stay in an invariant subspace and miss a direction."""
        gaussian = np.random.default_rng(0).normal(size=(self.base.dimension, self.vectors))
        rows = np.linalg.qr(gaussian)[0].T.astype(dtype)
        if self.vectors > _MOST_WRITTEN_OUT:
            return jnp.asarray(rows)
        return [self.base.unpack(row) for row in rows]

    def _orthonormalise(self, vectors: list[Parts]) -> tuple[list[Parts], list[Array]]:
        """Modified Gram-Schmidt. A vector that the map crushed to nothing starts afresh."""
        frame: list[Parts] = []
        lengths = []
        spares = self._generic_frame(vectors[0][0].dtype) if vectors else []
        for vector, spare in zip(vectors, spares, strict=True):
            for unit in frame:
                overlap = _dot(unit, vector)
                vector = tuple(v - overlap * u for v, u in zip(vector, unit, strict=True))
            square = _dot(vector, vector)
            crushed = square == 0
            length = jnp.sqrt(jnp.where(crushed, 1, square))
            inverse = 1 / length
            pairs = zip(vector, spare, strict=True)
            frame.append(tuple(jnp.where(crushed, s, v * inverse) for v, s in pairs))
            lengths.append(jnp.where(crushed, 0, length))
        return frame, lengths

    def _carry_vectors(self, pushes: list[Push], frame: list[Parts]) -> tuple[PyTree, list[Array]]:
        growths = []
        for push in pushes:
            frame = [push(vector) for vector in frame]
            if self.vectors > 1 or push is pushes[-1]:  # a lone vector has none to fall onto
                frame, lengths = self._orthonormalise(frame)
                growths.append(lengths)
        return frame, [_product(factors) for factors in zip(*growths, strict=True)]

    def _carry_matrix(self, pushes: list[Push], rows: Array) -> tuple[PyTree, list[Array]]:
        """One factorisation for the stride, unless that loses too many digits; then one a step.

        LU keeps the same nested subspaces as QR at a fraction of the cost. Its vectors are not
        orthonormal, which `observe` makes up for.
        """

        def factorised(pushes: list[Push], rows: Array) -> tuple[Array, Array, Array]:
            for push in pushes:
                rows = jax.vmap(
                    lambda x, push=push: self.base.pack(push(self.base.unpack(x))).ravel()
                )(rows)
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


def _log_abs(x: Array) -> Array:
    """log |x|, with a derivative of 0 where it is -inf."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.abs(jnp.where(x == 0, 1, x))))


def _product(factors: Iterable[Array]) -> Array:
    return functools.reduce(operator.mul, factors)


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def _dot(a: Parts, b: Parts) -> Array:
    return _total(jnp.sum(x * y) for x, y in zip(a, b, strict=True))


def _determinant(rows: list[Parts]) -> Array:
    if len(rows) == 1:
        return rows[0][0]
    minors = ([row[:i] + row[i + 1 :] for row in rows[1:]] for i in range(len(rows)))
    return _total((-1) ** i * rows[0][i] * _determinant(minor) for i, minor in enumerate(minors))
