"""Bifurcation diagrams."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, as_real, nan_unless, on_device
from jaxneuro.core.checks import require_count, require_finite, require_memory
from jaxneuro.core.driver import Run, run_steps
from jaxneuro.core.isolation import isolated
from jaxneuro.core.parameters import with_leaves
from jaxneuro.core.result import Result, Status
from jaxneuro.core.rounding import blurred_by_float32, is_flat_in_float32
from jaxneuro.core.system import StepNumber, System
from jaxneuro.execution import Job, run_batch, run_compiled, run_recorded
from jaxneuro.maps.adapters import MapLike, started
from jaxneuro.maps.iteration import Recorder, iterate
from jaxneuro.maps.map import DiscreteMap

_Column = tuple[Array, Array, Array]  # the points, the last in full precision, and the status


class Diagram(Result):
    """The outcome of `bifurcation_diagram`, with a status for each value.

    Attributes:
        parameter: The name of the parameter.
        values: Its values.
        points: The states kept at each value, or their record; NaN where the orbit escaped.
    """

    parameter: str = eqx.field(static=True)
    values: Float[Array, " values"]
    points: Float[Array, "values keep dim"]


def bifurcation_diagram(
    map: MapLike,
    parameter: str,
    values: ArrayLike,
    x0: ArrayLike,
    *,
    keep: int = 200,
    burn_in: int = 1000,
    carry: bool = False,
    record: Recorder = None,
    key: PRNGKeyArray | None = None,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Diagram:
    """The states that a map settles on, for each value of a parameter.

    Args:
        map: The map.
        parameter: The name of the parameter to vary, or a dotted path to it.
        values: Its values.
        x0: The starting point.
        keep: States to keep at each value.
        burn_in: Steps to take first at each value.
        carry: Start each value where the last one ended, to follow one attractor through
            hysteresis. After an escape the next value starts from `x0` again.
        record: A function of the state to keep in its place. A method of the system, such as
            `network.output`, sees each value of the parameter; a lambda round one does not.
        key: For a map whose step is random. Every value gets the same draws.
        dtype: The precision of the computation; the result has the caller's.
        progress: Show a progress bar.

    Returns:
        A `Diagram`, whose `points` have the shape `[values, keep, dim]`.

    Example:
        >>> diagram = jn.maps.bifurcation_diagram(jn.maps.Logistic(), "r", [2, 3.2], 0.3, keep=2)
        >>> np.sort(np.float64(diagram.points[..., 0])).round(2).tolist()
        [[0.5, 0.5], [0.51, 0.8]]
    """
    (map, x0), values = started(map, x0, key), as_real(values)
    shared = map.positions_in(record, parameter)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"values must be a list of numbers, not of shape {values.shape}.")
    require_finite("values", values)
    keep, burn_in = require_count("keep", keep, 1), require_count("burn_in", burn_in)

    def draw(stored: np.dtype, map: DiscreteMap, x0: Array, record: Recorder) -> Diagram:
        seen = jax.eval_shape(lambda: x0 if record is None else record(map.own_state(x0)))
        size = len(values) * keep * sum(x.size for x in jax.tree.leaves(seen)) * stored.itemsize
        require_memory("The diagram", size, "lower keep=, or use fewer values")
        # `values` keep their own dtype, so that a gradient can pass back through indexing them.
        columns = _Columns(
            map, parameter, on_device(values), x0, keep, burn_in, stored, record, shared
        )
        if carry:
            points, ends, status = run_compiled(_carried, columns, progress)
        else:
            points, ends, status = run_batch(columns, len(values), progress=progress, unit="value")
        if record is None and stored.itemsize < x0.dtype.itemsize:
            status = _unless_blurred(ends, status)
        return Diagram(parameter, columns.values, points, status=status)

    diagram = run_recorded(draw, map, x0, record, dtype=dtype, like=x0)
    return (
        eqx.tree_at(lambda d: d.values, diagram, values) if blurred_by_float32(values) else diagram
    )


class _Columns(Job):
    map: DiscreteMap
    parameter: str
    values: Array
    x0: Array
    keep: int
    burn_in: int
    stored: np.dtype
    record: Recorder
    shared: tuple[int, ...] = eqx.field(static=True)  # the record's leaves that are the parameter

    def one(self, index: Int[Array, ""]) -> _Column:
        return self.settle(index, self.x0)[1]

    def settle(self, index: Array, start: Array) -> tuple[Run, _Column]:
        map = self.map.replace(**{self.parameter: self.values[index]})
        record = with_leaves(self.record, self.shared, self.values[index].astype(start.dtype))
        options = self.keep, self.burn_in, 1, self.stored, False, record
        run = isolated(iterate, map, start, *options, prefer_forward=True)
        parts = [x.reshape(self.keep, -1).astype(self.stored) for x in jax.tree.leaves(run.trace)]
        points = nan_unless(run.ok, jnp.concatenate(parts, axis=1))
        return run, (points, lax.stop_gradient(run.state.ravel()), run.status)


@jax.jit
def _unless_blurred(ends: Float[Array, "values dim"], status: Array) -> Array:
    """`IMPRECISE` if in some coordinate the orbits end apart, but within float32's last digits."""
    low, high = jnp.nanmin(ends, axis=0), jnp.nanmax(ends, axis=0)
    # Most must differ: a few that are still closing in on a common point do not count.
    differing = jnp.abs(jnp.diff(ends, axis=0, append=ends[:1])) > 1e-12 * jnp.abs(ends)
    blurred = jnp.any(
        is_flat_in_float32(low, high) & (differing.astype(ends.dtype).mean(axis=0) > 0.5)
    )
    return jnp.where(blurred & (status == 0), np.int32(Status.IMPRECISE), status)


class _Continuation(System):
    """One step settles the map at the next value."""

    columns: _Columns

    def step(self, state: tuple[Array, _Column], step_number: StepNumber) -> tuple[Array, _Column]:
        x, _ = state
        run, column = self.columns.settle(step_number, x)
        # An orbit can sit exactly on a point that has since lost its stability; a nudge frees it.
        x0, nudge = self.columns.x0, jnp.finfo(x.dtype).eps ** 0.5
        return jnp.where(run.ok, run.state + nudge * (x0 - run.state), x0), column

    def diverged(self, state: PyTree) -> Bool[Array, ""]:
        return jnp.asarray(False)


def _carried(columns: _Columns, progress: bool) -> _Column:
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: columns.one(jnp.int32(0))))
    start, count = (columns.x0, blank), len(columns.values)
    run = run_steps(_Continuation(columns), start, count, record=lambda s: s[1], progress=progress)
    return run.trace
