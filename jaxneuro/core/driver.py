"""The one driver: burn-in, thinning, recording, stopping, divergence and progress."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import nan_unless, on_device, select, size_in_bytes
from jaxneuro.core.checks import require_count, require_key, require_memory
from jaxneuro.core.guards import guarded
from jaxneuro.core.isolation import isolated
from jaxneuro.core.loop import repeat
from jaxneuro.core.progress import ProgressBar
from jaxneuro.core.result import Result, Status, status_where
from jaxneuro.core.system import System, as_system

Record = bool | Callable[[Any], PyTree] | None


class Run(Result):
    """The outcome of `run`.

    Attributes:
        state: The last state; NaN if the run diverged.
        trace: One row after every `every` steps, or `None`. Rows from a divergence on are NaN;
            rows after a stop repeat the last state.
        steps: The steps completed, burn-in included.
    """

    state: PyTree
    trace: PyTree
    steps: Int[Array, ""]


def run(
    system: Any,
    state: PyTree,
    steps: int,
    *,
    key: PRNGKeyArray | None = None,
    burn_in: int = 0,
    every: int = 1,
    record: Record = True,
    progress: bool = False,
    start: int | Int[Array, ""] = 0,
) -> Run:
    """Step a system `burn_in + steps` times.

    Args:
        system: A `System`, any module with a `step(state)`, or a function of the state.
        state: The starting state, any pytree of arrays.
        steps: Steps to take after the burn-in.
        key: For a system whose step takes a `key`. Step `t` gets `fold_in(key, start + t)`.
        burn_in: Steps to take first, unrecorded.
        every: Record after every so many steps.
        record: `True` for the system's own view of the state, a function of the state, or
            `False` for no trace, in constant memory.
        progress: Show a progress bar; it works under `jit` and `vmap`.
        start: Steps already taken, so that a resumed run continues its random stream.

    Example:
        >>> run(lambda x: x / 2, 8.0, 3).trace.tolist()
        [4.0, 2.0, 1.0]
    """
    require_key(key, optional=True)
    system = as_system(system)
    steps, burn_in = require_count("steps", steps), require_count("burn_in", burn_in)
    require_count("burn_in + steps", burn_in + steps)
    options = {"burn_in": burn_in, "every": require_count("every", every, 1)}
    options |= {"record": record, "progress": progress}  # type: ignore[dict-item]
    # Python numbers would be static under `filter_jit`, and compile again for each value.
    state, start = jax.tree.map(_as_dynamic, (system.prepare(state), start))
    system, options = guarded((system, options))
    return _compiled_run(*on_device((system, state, steps, key, start)), options)


def _as_dynamic(leaf: Any) -> Any:
    return leaf if eqx.is_array(leaf) else np.asarray(leaf)


@eqx.filter_jit
def _compiled_run(
    system: System, state: PyTree, steps: int, key: Any, start: Array, options: dict[str, Any]
) -> Run:
    return isolated(lambda: drive(system, state, steps, key=key, start=start, **options))


class _Carry(NamedTuple):
    state: PyTree
    completed: Int[Array, ""]  # falls behind the clock for good once the run stops or diverges
    clock: Int[Array, ""]  # never batched, so it can drive the progress bar


def drive(
    system: System,
    state: PyTree,
    steps: int,
    *,
    key: PRNGKeyArray | None = None,
    burn_in: int = 0,
    every: int = 1,
    record: Record = False,
    progress: bool = False,
    start: int | Int[Array, ""] = 0,
) -> Run:
    """`run` for code that is already compiled, has checked its input and isolates failures."""
    step = _keyed_step(system, key, start)
    done = getattr(system, "done", None)
    bar = ProgressBar(burn_in + steps, "step")
    report = (lambda carry: bar.report(carry.clock)) if progress else None

    def active(carry: _Carry) -> Array:
        on_time = carry.completed == carry.clock
        return on_time if done is None else on_time & ~done(carry.state)

    def turn(carry: _Carry) -> tuple[_Carry, None]:
        moving, state = active(carry), step(carry.state, carry.clock)
        if done is not None:
            state = select(moving, state, carry.state)
        completed = jnp.where(moving & ~system.diverged(state), carry.clock + 1, carry.completed)
        return _Carry(state, completed, carry.clock + 1), None

    def advance(carry: _Carry, count: int, report: Any) -> _Carry:
        if count == 0:
            return carry
        end, busy = carry.clock + count, None if done is None else active
        carry, _ = repeat(turn, carry, count, unroll=system.unroll, busy=busy, after_block=report)
        carry = carry._replace(clock=end)  # skipped blocks leave the clock behind
        if report and busy:
            report(carry)
        return carry

    def recorded_turn(carry: _Carry) -> tuple[_Carry, PyTree]:
        carry = turn(carry)[0] if every == 1 else advance(carry, every, None)
        return carry, nan_unless(~lost(carry), observe(carry.state))

    def lost(carry: _Carry) -> Array:
        # A system that can stop is frozen in the state that ended its run.
        behind = carry.completed < carry.clock
        return behind if done is None else system.diverged(carry.state)

    zero = jnp.zeros((), jnp.int32)
    carry, trace = _Carry(_settle_dtypes(step, state), zero, zero), None
    if record is None or record is False:
        carry = advance(carry, burn_in + steps, report)
    else:
        observe = system.observe if record is True else record
        rows, rest = divmod(steps, every)
        require_memory(
            f"A trace of {rows:,} rows",
            rows * size_in_bytes(jax.eval_shape(lambda: observe(carry.state))),
            "thin it with every=, record less with record=, or pass record=False",
        )
        carry = advance(carry, burn_in, report)
        carry, trace = repeat(recorded_turn, carry, rows, after_block=report if rows else None)
        carry = advance(carry, rest, report)

    ok = ~(lost(carry) | system.diverged(carry.state))
    status = status_where(ok)
    if done is not None:
        status = jnp.where(ok & done(carry.state), np.int32(Status.STOPPED), status)
    return Run(nan_unless(ok, carry.state), trace, carry.completed, status=status)


def _keyed_step(system: System, key: Any, start: Any) -> Callable[[PyTree, Array], PyTree]:
    """The system's step as a function of the state and the clock."""
    wanted = inspect.signature(system.step).parameters.get("key")
    if wanted is not None and key is not None:
        first = jnp.asarray(start, jnp.int32)
        return lambda state, clock: system.step(state, key=jax.random.fold_in(key, first + clock))
    if wanted is not None and wanted.default is wanted.empty:
        raise ValueError("This system's step is random: pass key=jax.random.key(0).")
    return lambda state, clock: system.step(state)


def _settle_dtypes(step: Callable[[PyTree, Array], PyTree], state: PyTree) -> PyTree:
    """Give the state the dtypes that a step returns, so an integer start becomes real."""
    state = jax.tree.map(jnp.asarray, state)
    after = jax.eval_shape(step, state, jnp.zeros((), jnp.int32))
    before_shapes, after_shapes = (jax.tree.map(lambda x: x.shape, t) for t in (state, after))
    if before_shapes != after_shapes:
        raise ValueError(
            f"A step turned a state of shape {before_shapes} into one of shape {after_shapes}: "
            "pass a state of the shape that the system returns."
        )
    return jax.tree.map(lambda x, y: x if x.dtype == y.dtype else x.astype(y.dtype), state, after)
