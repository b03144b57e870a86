"""One trial step of an integrator, for a state with a row for each number and lanes of runs."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from scipy.integrate import DOP853
lazy import diffrax

from jaxneuro.core.kernels import unfused
from jaxneuro.maps.frames import total

type Rows = Float[Array, "rows lanes"]
type Lanes = Float[Array, " lanes"]


def dormand_prince(
    rate: Callable[[Rows, Lanes], Rows], y: Rows, t: Lanes, h: Lanes
) -> tuple[Rows, list[Rows]]:
    """The change over a step of order 8, and its errors by formulas of orders 5 and 3."""
    slopes = [rate(y, t)]

    def change(weights: Sequence[float]) -> Rows:
        return h[None] * total(float(w) * k for w, k in zip(weights, slopes, strict=False) if w)

    for weights, share in zip(DOP853.A[1:], DOP853.C[1:], strict=True):
        slopes.append(rate(y + change(weights), t + float(share) * h))
    whole = change(DOP853.B)
    errors = [change(DOP853.E5), whole + change(DOP853.E3[:-1] - DOP853.B)]
    return unfused(jax.lax.optimization_barrier)((whole, errors))


def by_diffrax(
    solver: Any,
    tolerance: float,
    rate: Callable[[Array, Array], Array],
    y: Float[Array, " rows"],
    t: Float[Array, ""],
    h: Float[Array, ""],
    units: Float[Array, " rows"],
) -> tuple[Array, list[Array]]:
    """The same for one run, by a diffrax solver. It sees the change in `units`."""
    if finder := getattr(solver, "root_finder", None):
        tight = dataclasses.replace(finder, rtol=0.1 * tolerance, atol=0.1 * tolerance)
        if not isinstance(finder.rtol, float):  # it was left to a controller of diffrax's own
            tight = dataclasses.replace(tight, norm=lambda x: jnp.abs(x).max())
            solver = eqx.tree_at(lambda s: s.root_finder, solver, tight)
    term = diffrax.ODETerm(lambda s, u, _: h * rate(y + units * u, t + s * h) / units)

    def step(u: Array, start: float, end: float) -> tuple[Array, Array | None]:
        span = jnp.asarray(start, y.dtype), jnp.asarray(end, y.dtype)
        memory = solver.init(term, *span, u, None)
        u, error, _, _, result = solver.step(term, *span, u, None, memory, False)
        return jnp.where(result == diffrax.RESULTS.successful, u, jnp.nan), error

    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        u, error = step(jnp.zeros_like(y), 0, 1)
        if error is None:  # two half steps show it
            whole, u = u, step(step(jnp.zeros_like(y), 0, 0.5)[0], 0.5, 1)[0]
            error = u - whole
    return units * u, [units * error]
