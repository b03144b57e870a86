"""The one driver: burn-in, thinning, recording, stopping, events, divergence and progress."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import nan_unless, select, size_in_bytes
from jaxneuro.core.checks import require_memory
from jaxneuro.core.control_flow import updated_if
from jaxneuro.core.draws import fold_in
from jaxneuro.core.events import Crossings, Event, Watching
from jaxneuro.core.loop import repeat
from jaxneuro.core.progress import ProgressBar
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.system import StepNumber, System, take_step

type Record = bool | Callable[[PyTree], PyTree] | None


class Run(Result):
    """The outcome of `run`.

    Attributes:
        state: The last state; NaN if the run diverged.
        trace: One row after every `every` steps, or `None`. Rows from a divergence on are NaN;
            rows after a stop repeat the last state.
        steps: The steps completed, burn-in included.
        crossings: Those of the `event`, or `None`.
    """

    state: PyTree
    trace: PyTree
    steps: Int[Array, ""]
    crossings: Crossings | None = None


class _Carry(NamedTuple):
    state: PyTree
    completed: Int[Array, ""]  # falls behind the clock for good once the run stops or diverges
    clock: Int[Array, ""]  # never batched, so it can drive the progress bar


def run_steps(
    system: System,
    state: PyTree,
    steps: int,
    *,
    key: PRNGKeyArray | None = None,
    burn_in: int = 0,
    every: int = 1,
    record: Record = False,
    event: Event | None = None,
    progress: bool = False,
    start: int | StepNumber = 0,
) -> Run:
    """`run` for code that is already compiled, has checked its input and isolates failures."""
    first = jnp.asarray(start, jnp.int32)
    observe = system.observe if record is True else record or None
    state = _in_the_dtypes_of_a_step(system, state, key)
    if event is None:
        return _loop(system, state, first, key, burn_in, steps, every, observe, progress)
    watching = Watching(system, event, first + burn_in)
    view = observe and (lambda watched: observe(watched.state))
    run = _loop(watching, watching.start(state), first, key, burn_in, steps, every, view, progress)
    crossings = watching.finished(run.state)
    return Run(run.state.state, run.trace, run.steps, crossings, status=run.status)


def _loop(
    system: System,
    state: PyTree,
    first: StepNumber,
    key: PRNGKeyArray | None,
    burn_in: int,
    steps: int,
    every: int,
    observe: Callable[[PyTree], PyTree] | None,
    progress: bool,
) -> Run:
    can_stop = system.done(state) is not False
    bar = ProgressBar(burn_in + steps, "step")

    def report(carry: _Carry) -> None:
        bar.report(jnp.minimum(carry.clock, burn_in + steps - 1))  # the last one closes the bar

    def active(carry: _Carry) -> Bool[Array, ""]:
        on_time = carry.completed == carry.clock
        return on_time & jnp.logical_not(system.done(carry.state)) if can_stop else on_time

    def lost(carry: _Carry) -> Bool[Array, ""]:
        # A system that can stop is frozen in the state that ended its run.
        return system.diverged(carry.state) if can_stop else carry.completed < carry.clock

    def turn(carry: _Carry) -> tuple[_Carry, None]:
        moving, number = active(carry), first + carry.clock

        def step() -> PyTree:
            own_key = None if key is None else fold_in(key, number)
            return take_step(system, carry.state, number, own_key)

        if system.costly_step:
            state = updated_if(moving, step, carry.state)
        else:
            state = select(moving, step(), carry.state) if can_stop else step()
        completed = jnp.where(moving & ~system.diverged(state), carry.clock + 1, carry.completed)
        return _Carry(state, completed, carry.clock + 1), None

    def row(carry: _Carry) -> PyTree:
        return observe and nan_unless(~lost(carry), jax.tree.map(jnp.asarray, observe(carry.state)))

    def recorded_turn(carry: _Carry) -> tuple[_Carry, PyTree]:
        carry = turn(carry)[0] if every == 1 else advance(carry, every, reports=False)
        return carry, row(carry)

    def repeated(carry: _Carry, steps: int, rows: int | None, reports: bool) -> tuple:
        """So many steps, as so many recorded `rows` unless that is `None`."""
        busy, end = active if can_stop and not system.costly_step else None, carry.clock + steps
        options: dict = {"busy": busy, "between_blocks": report if reports else None}
        if rows is None:
            carry, trace = repeat(turn, carry, steps, unroll=system.unroll, **options)
        else:
            carry, trace = repeat(recorded_turn, carry, rows, idle_output=row, **options)
        # Skipped blocks leave the clock behind. Reading it keeps the last report after the others.
        return carry._replace(clock=jnp.maximum(carry.clock, end) if reports else end), trace

    def advance(carry: _Carry, steps: int, reports: bool = progress) -> _Carry:
        return repeated(carry, steps, None, reports)[0] if steps else carry

    zero = jnp.zeros((), jnp.int32)
    carry, trace = _Carry(state, zero, zero), None
    if observe is None:
        carry = advance(carry, burn_in + steps)
    else:
        rows, rest = divmod(steps, every)
        require_memory(
            f"A trace of {rows:,} rows",
            rows * size_in_bytes(jax.eval_shape(lambda: observe(state))),
            "thin it with every=, record less with record=, or pass record=False",
        )
        carry = advance(carry, burn_in)
        carry, trace = repeated(carry, rows * every, rows, progress)
        carry = advance(carry, rest)

    if progress:
        bar.report(carry.clock)
    ok = ~(lost(carry) | system.diverged(carry.state))
    status = status_where(ok)
    if can_stop:
        status = jnp.where(ok & system.done(carry.state), np.int32(Status.STOPPED), status)
    return Run(nan_unless(ok, carry.state), trace, carry.completed, status=status)


def _in_the_dtypes_of_a_step(system: System, state: PyTree, key: PRNGKeyArray | None) -> PyTree:
    """An integer start then becomes real."""
    state = jax.tree.map(jnp.asarray, state)
    with jax.numpy_dtype_promotion("standard"):  # the one promotion that is meant
        after = jax.eval_shape(lambda: take_step(system, state, jnp.int32(0), key))
    before_shapes, after_shapes = (jax.tree.map(lambda x: x.shape, t) for t in (state, after))
    if before_shapes != after_shapes:
        raise ValueError(
            f"A step turned a state of shape {before_shapes} into one of shape {after_shapes}: "
            "pass a state of the shape that the system returns."
        )
    return jax.tree.map(lambda x, y: x if x.dtype == y.dtype else x.astype(y.dtype), state, after)
