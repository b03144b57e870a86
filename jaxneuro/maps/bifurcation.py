"""Bifurcation diagrams."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jaxneuro.core.arrays import as_real, float_dtype, nan_unless, on_device
from jaxneuro.core.checks import require_count, require_finite, require_memory
from jaxneuro.core.chunks import compute
from jaxneuro.core.driver import Run, drive
from jaxneuro.core.isolation import isolated
from jaxneuro.core.jobs import Job
from jaxneuro.core.precision import in_precision
from jaxneuro.core.result import Result
from jaxneuro.core.system import System
from jaxneuro.maps.map import DiscreteMap, as_map
from jaxneuro.maps.trajectory import iterate


class Diagram(Result):
    """The outcome of `bifurcation_diagram`, with a status for each value.

    Attributes:
        parameter: The name of the parameter.
        values: Its values.
        points: The states kept at each value; NaN where the orbit escaped.
    """

    parameter: str = eqx.field(static=True)
    values: Float[Array, " values"]
    points: Float[Array, "values keep dim"]


def bifurcation_diagram(
    map: Any,
    parameter: str,
    values: Any,
    x0: Any,
    *,
    keep: int = 200,
    burn_in: int = 1000,
    carry: bool = False,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Diagram:
    """The states that a map settles on, for each value of a parameter.

    Args:
        map: The map.
        parameter: The name of the parameter to vary.
        values: Its values.
        x0: The starting point.
        keep: States to keep at each value.
        burn_in: Steps to take first at each value.
        carry: Start each value where the last one ended, to follow one attractor through
            hysteresis. After an escape the next value starts from `x0` again.
        dtype: The precision of the computation; the result has the caller's.
        progress: Show a progress bar.
    """
    map = as_map(map)
    map.get(parameter)
    x0, values = map.prepare(x0), as_real(values)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"values must be a list of numbers, not of shape {values.shape}.")
    require_finite("values", values)
    keep, burn_in = require_count("keep", keep, 1), require_count("burn_in", burn_in)
    stored = float_dtype(x0)
    size = len(values) * keep * x0.size * stored.itemsize
    require_memory("The diagram", size, "lower keep=, or use fewer values")

    def draw(map: DiscreteMap, x0: Array) -> Diagram:
        # `values` keep their own dtype, so that a gradient can pass back through indexing them.
        columns = _Columns(map, parameter, on_device(values), x0, keep, burn_in, stored)
        return (_carried if carry else _fresh)(columns, progress)

    return in_precision(dtype, x0, draw, map, x0)


class _Columns(Job):
    map: DiscreteMap
    parameter: str
    values: Array
    x0: Array
    keep: int
    burn_in: int
    stored: Any

    def one(self, index: Int[Array, ""]) -> tuple[Array, Array]:
        return self.settle(index, self.x0)[1]

    def settle(self, index: Array, start: Array) -> tuple[Run, tuple[Array, Array]]:
        map = self.map.replace(**{self.parameter: self.values[index]})
        run = isolated(
            iterate, map, start, self.keep, self.burn_in, 1, self.stored, prefer_forward=True
        )
        return run, (nan_unless(run.ok, run.trace.reshape(self.keep, -1)), run.status)


def _fresh(columns: _Columns, progress: bool) -> Diagram:
    points, status = compute(columns, len(columns.values), progress=progress, unit="value")
    return Diagram(columns.parameter, columns.values, points, status=status)


class _Continuation(System):
    """One step settles the map at the next value."""

    columns: _Columns

    def step(self, state: tuple[Array, Array, Any]) -> tuple[Array, Array, Any]:
        index, x, _ = state
        run, column = self.columns.settle(index, x)
        # An orbit can sit exactly on a point that has since lost its stability; a nudge frees it.
        x0, nudge = self.columns.x0, jnp.finfo(x.dtype).eps ** 0.5
        return index + 1, jnp.where(run.ok, run.state + nudge * (x0 - run.state), x0), column

    def diverged(self, state: Any) -> Bool[Array, ""]:
        return jnp.asarray(False)


@eqx.filter_jit
def _carried(columns: _Columns, progress: bool) -> Diagram:
    blank = jnp.zeros((columns.keep, columns.x0.size), columns.stored), jnp.int32(0)
    start, count = (jnp.int32(0), columns.x0, blank), len(columns.values)
    run = drive(_Continuation(columns), start, count, record=lambda s: s[2], progress=progress)
    return Diagram(columns.parameter, columns.values, run.trace[0], status=run.trace[1])
