"""What the tangent vectors of one orbit show: local exponents, covariant vectors and alignment."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxneuro.core.arrays import nan_unless
from jaxneuro.core.control_flow import scan
from jaxneuro.core.driver import run_steps
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.maps.frames import dot, multiplied, orthonormalised, total
from jaxneuro.maps.map import DiscreteMap
from jaxneuro.maps.tangent import Tangent, TangentState
from jaxneuro.maps.unpacked import Parts, Unpacked, unpack

_SETTLED = 1e-4  # the angle by which a covariant vector may still depend on its start


class FiniteTimeExponents(Result):
    """The outcome of `finite_time_exponents`.

    Attributes:
        exponents: For each window, in nats a step, in the order of the long-run exponents.
        points: The state at the start of each window.
    """

    exponents: Float[Array, "windows count"]
    points: Float[Array, "windows *state"]


class CovariantVectors(Result):
    """The outcome of `covariant_vectors`. It is not `ok` if they had not settled.

    Attributes:
        vectors: At each point, unit columns in the order of the exponents. Signs are arbitrary.
        points: The orbit.
    """

    vectors: Float[Array, "steps dim count"]
    points: Float[Array, "steps *state"]

    def angles(self, first: int = 0, second: int = 1) -> Float[Array, " steps"]:
        """Return the angle between two of the vectors at each point, from 0 to π/2."""
        overlap = jnp.sum(self.vectors[..., first] * self.vectors[..., second], axis=-1)
        return jnp.arccos(jnp.minimum(jnp.abs(overlap), 1))


class Alignment(Result):
    """The outcome of `alignment`. Below about 1e-15, either index is only rounding.

    Attributes:
        sali: The smaller of `|v₁ + v₂|` and `|v₁ - v₂|`, for the first two unit vectors.
        gali: The volume that all the unit vectors span.
    """

    sali: Float[Array, "*times"]
    gali: Float[Array, "*times"]


def finite_time(
    map: DiscreteMap, x0: Array, windows: int, window: int, burn_in: int, count: int
) -> FiniteTimeExponents:
    """`finite_time_exponents` at the precision of `x0`."""
    single = Tangent(Unpacked(map, x0.shape), count, 1)
    tangent = _strided(single, window, x0)
    start = run_steps(single, single.start(x0), burn_in).state

    def observe(state: TangentState) -> tuple[Array, Array]:
        return tangent.observe(state), tangent.base.pack(state.point)

    def one_window(state: TangentState, _: None) -> tuple[TangentState, tuple[Array, Array]]:
        state = state._replace(logs=jax.tree.map(jnp.zeros_like, state.logs))
        end = run_steps(tangent, state, window // tangent.stride).state
        (before, point), (after, _) = observe(state), observe(end)  # type: ignore[assignment]
        return end, ((after - before) / window, point)

    end, (exponents, points) = scan(one_window, start, length=windows)
    status = status_where(~tangent.diverged(end))
    return FiniteTimeExponents(exponents, lax.stop_gradient(points), status=status)


def aligned(map: DiscreteMap, x0: Array, steps: int, count: int, every: int | None) -> Alignment:
    """`alignment` at the precision of `x0`."""
    single = Tangent(Unpacked(map, x0.shape), count, 1, frame="free")
    tangent = _strided(single, every or steps, x0)

    def indices(state: TangentState) -> tuple[Array, Array]:
        first, second = state.frame[:2]
        ways = [tuple(a + sign * b for a, b in zip(first, second, strict=True)) for sign in (1, -1)]
        sali = jnp.sqrt(jnp.minimum(*(dot(way, way) for way in ways)))
        return sali, multiplied(orthonormalised(state.frame)[1])

    turns, rows = steps // tangent.stride, (every or steps) // tangent.stride
    run = run_steps(tangent, tangent.start(x0), turns, every=rows, record=every and indices)  # type: ignore[arg-type]
    return Alignment(*(run.trace if every else indices(run.state)), status=run.status)


def covariant(
    map: DiscreteMap, x0: Array, steps: int, burn_in: int, count: int
) -> CovariantVectors:
    """`covariant_vectors` at the precision of `x0`."""
    base = Unpacked(map, x0.shape)
    tangent = Tangent(base, count, 1, frame="whole")

    def frame_at(state: TangentState) -> tuple[Parts, list[Parts]]:
        if not tangent.as_matrix:
            return state.point, state.frame
        return state.point, [unpack(row) for row in jnp.linalg.qr(state.frame.T)[0].T]

    run = run_steps(
        tangent, tangent.start(x0), steps + burn_in + 1, burn_in=burn_in, record=frame_at
    )

    def back(carry: tuple[list[Parts], list], row: tuple) -> tuple[tuple, list[Parts]]:
        """Each vector is a combination of the frame's first ones, which `J⁻¹` keeps so."""
        (ahead, guesses), (point, frame, number) = carry, row
        push = jax.linearize(lambda x: base.step(x, number), point)[1]
        images = [push(unit) for unit in frame]
        triangle = [[dot(unit, image) for unit in ahead[: j + 1]] for j, image in enumerate(images)]
        guesses = [[_solved(triangle, column) for column in guess] for guess in guesses]
        return (frame, guesses), [_combined(frame, column) for column in guesses[0]]

    numbers = burn_in + 1 + jnp.arange(steps + burn_in + 1, dtype=jnp.int32)
    kept, tail, last = (
        jax.tree.map(lambda x, part=part: x[part], (*run.trace, numbers))
        for part in (slice(steps), slice(steps, -1), -1)
    )
    one = jnp.ones((), x0.dtype)
    guesses = [[[share * one] * j + [one] for j in range(count)] for share in (0.3, -0.7)]
    ahead, guesses = scan(lambda *x: (back(*x)[0], None), (last[1], guesses), tail, reverse=True)[0]
    overlaps = [jnp.abs(dot(tuple(a), tuple(b))) for a, b in zip(*guesses, strict=True)]
    columns = scan(back, (ahead, guesses[:1]), kept, reverse=True)[1]
    vectors = jnp.stack([base.pack(column).reshape(steps, -1) for column in columns], axis=-1)
    closeness = max(_SETTLED**2 / 2, 8 * float(jnp.finfo(x0.dtype).eps))
    settled = jnp.all(1 - jnp.stack(overlaps) < closeness) & jnp.isfinite(vectors).all()
    status = jnp.where(run.ok & ~settled, np.int32(Status.UNCONVERGED), run.status)
    return CovariantVectors(nan_unless(run.ok, vectors), base.pack(kept[0]), status=status)


def _solved(triangle: list[list[Array]], column: list[Array]) -> list[Array]:
    """`R⁻¹ column`, scaled to length 1, for an upper triangle that is given by columns."""
    rest, solution = list(column), list(column)
    for j in reversed(range(len(column))):
        solution[j] = rest[j] / triangle[j][j]
        rest = [x - r * solution[j] for x, r in zip(rest[:j], triangle[j], strict=False)]
    scale = lax.rsqrt(total(x * x for x in solution))
    return [x * scale for x in solution]


def _combined(frame: list[Parts], weights: list[Array]) -> Parts:
    terms = ([weight * x for x in unit] for unit, weight in zip(frame, weights, strict=False))
    return tuple(total(parts) for parts in zip(*terms, strict=True))


def _strided(single: Tangent, steps: int, x0: Array) -> Tangent:
    """With the longest stride that suits it and divides the steps."""
    longest = single.best_stride if x0.dtype == jnp.float64 else 1
    return dataclasses.replace(single, stride=int(np.gcd(longest, steps)))
