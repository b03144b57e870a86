"""A time limit and a callback, asked from inside a compiled search."""

import contextlib
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree

from jaxneuro.core.tracing import require_plain_call
from jaxneuro.problems.external import as_words, from_words


class Progress(NamedTuple):
    """What a callback of `minimize` is given.

    Attributes:
        x: The run's best point so far, in NumPy.
        value: Its value.
        evaluations: Those that the run has made.

    Example:
        >>> def enough(progress):
        ...     return progress.evaluations >= 20
        >>> bowl = jn.problems.sphere(2)
        >>> int(jn.minimize(bowl, jn.swarm.PSO(10), key=key, callback=enough).steps)
        2
    """

    x: PyTree
    value: float
    evaluations: int


@dataclasses.dataclass
class _Watcher:
    deadline: float
    callback: Callable[[Progress], bool | None] | None
    is_stopped: bool = False
    error: BaseException | None = None


# Compiled code knows a watcher by its number, so that a new one compiles nothing.
_WATCHERS: dict[int, _Watcher] = {}
_NUMBERS = itertools.count()


@contextlib.contextmanager
def watching(time_limit: float | None, callback: Callable | None) -> Iterator[Any]:
    """The number of a watcher for the search in this block, if it needs one."""
    if time_limit is None and callback is None:
        yield None
        return
    require_plain_call("A time limit or a callback", "use target= or max_evaluations=")
    deadline = time.monotonic() + (np.inf if time_limit is None else time_limit)
    watcher = _WATCHERS[number := next(_NUMBERS)] = _Watcher(deadline, callback)
    try:
        yield np.int32(number)
    finally:
        del _WATCHERS[number]
    if watcher.error:
        raise watcher.error


def ask_to_stop(number: Array, search: Any, state: PyTree, steps: Array) -> Bool[Array, ""]:
    """Whether the watcher wants the search of a box to stop."""
    x, value, _ = jax.lax.stop_gradient(search.answer(state))
    objective, each_step = search.problem.fn, search.method.evaluations(search.problem)[0]
    form = getattr(objective, "form", None)
    point = objective.repaired(x)[0] if form else x
    ask = functools.partial(_ask, form, x.dtype, each_step)
    words, answer = as_words(jnp.append(point, value)), jax.ShapeDtypeStruct((), bool)
    return jax.pure_callback(ask, answer, number, steps, words, vmap_method="sequential")


def _ask(
    form: Any, dtype: np.dtype, each_step: int, number: Array, steps: Array, words: Array
) -> np.bool_:
    watcher, numbers = _WATCHERS[int(number)], from_words(words, dtype)
    try:
        if watcher.callback and not watcher.is_stopped:
            x = form.filled(numbers[:-1]) if form else numbers[:-1]
            watcher.is_stopped = bool(
                watcher.callback(Progress(x, float(numbers[-1]), each_step * int(steps)))
            )
    except BaseException as error:  # which JAX would turn into one of its own
        watcher.is_stopped, watcher.error = True, error
    return np.bool_(watcher.is_stopped or time.monotonic() > watcher.deadline)
