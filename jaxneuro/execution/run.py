"""`run`: the driver, as users call it."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.driver import Record, Run, run_steps
from jaxneuro.core.events import Event
from jaxneuro.core.isolation import isolated
from jaxneuro.core.system import StepNumber, System, SystemLike, as_system
from jaxneuro.execution.compiling import run_compiled


def run(
    system: SystemLike,
    state: PyTree,
    steps: int,
    *,
    key: PRNGKeyArray | None = None,
    burn_in: int = 0,
    every: int = 1,
    record: Record = True,
    event: Event | None = None,
    progress: bool = False,
    start: int | StepNumber = 0,
) -> Run:
    """Step a system `burn_in + steps` times, or until it is done.

    Args:
        system: A `System`, any module with a `step(state)`, or a function of the state.
        state: The starting state, any pytree of arrays.
        steps: Steps to take after the burn-in.
        key: For a system whose step takes a `key`. Step `t` gets `fold_in(key, start + t)`.
        burn_in: Steps to take first, unrecorded.
        every: Record after every so many steps.
        record: `True` for the system's own view of the state, a function of the state, or
            `False` for no trace, in constant memory.
        event: Crossings to record after the burn-in; the run stops at the last.
        progress: Show a progress bar; it works under `jit` and `vmap`.
        start: The number of the first step, so that a resumed run continues its random stream
            and its forcing.

    Returns:
        A `Run`, with the last `state`, the `trace` and the `steps` completed.

    Example:
        >>> jn.run(lambda x: x / 2, 8.0, 3).trace.tolist()
        [4.0, 2.0, 1.0]
    """
    require_key(key, optional=True)
    if not isinstance(event, Event | None):
        raise ValueError(f"event must be an Event, such as Event(lambda x: x[0]), not {event!r}.")
    system = as_system(system)
    steps, burn_in = require_count("steps", steps), require_count("burn_in", burn_in)
    require_count("burn_in + steps", burn_in + steps)
    # Python numbers would be static, and compile again for each value.
    state, start = jax.tree.map(
        lambda x: x if eqx.is_array(x) else np.asarray(x), (system.prepare(state), start)
    )
    options = {"key": key, "start": start, "record": record, "event": event, "progress": progress}
    options |= {"burn_in": burn_in, "every": require_count("every", every, 1)}
    return run_compiled(_run, system, state, steps, options)


def _run(system: System, state: PyTree, steps: int, options: dict) -> Run:
    return isolated(lambda: run_steps(system, state, steps, **options))
