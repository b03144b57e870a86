"""Objectives written in plain Python."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxneuro.core.arrays import ArrayLike, as_parameter
from jaxneuro.core.tracing import is_plain_call
from jaxneuro.problems.box import Box
from jaxneuro.problems.unfolding import Form


class Best(NamedTuple):
    """The best point that a function was called at, before it raised an exception."""

    x: PyTree
    value: float


class External(Box):
    """A box whose function is called from compiled code, with NumPy points."""

    searched_in_float64 = True

    def polish_steps(self, requested: bool) -> int:
        if requested:
            raise ValueError("polish needs a gradient, and an external function has none: omit it.")
        return 0

    def drive(self, v: Array) -> Array:
        raise ValueError("An external function has no gradient: minimise it with a swarm.")

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:  # type: ignore[override]
        """Raise the function's own exception, with the `best` so far, once the search has ended."""
        if not isinstance(self.fn, _Callback) or not is_plain_call() or self.fn in _DIARIES:
            yield
            return
        diary = _DIARIES[self.fn] = _Diary()
        try:
            yield
        finally:
            del _DIARIES[self.fn]
        if diary.error:
            diary.error.best = diary.best  # type: ignore[attr-defined]
            diary.error.add_note(f"This exception's .best is the best so far: {diary.best}")
            raise diary.error


def external(
    fn: Callable[[Any], Any],
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    *,
    integer: ArrayLike | None = None,
    batched: bool = False,
    pool: Any = None,
) -> External:
    """Minimise any Python function of one NumPy point, such as a simulation.

    The search runs in float64 whatever the caller's x64 flag, and calls `fn` from one thread. An
    exception that it raises comes back as it is, with the `best` point and value so far.

    Args:
        fn: A function from one NumPy point to one number.
        lower: As for `Box`.
        upper: Likewise.
        integer: Likewise.
        batched: `fn` takes all of a round's points, one to a row, and returns a number for each.
        pool: An executor or a pool, whose `map` shares out each round's points.

    Returns:
        A `Box` for swarms. It has no gradient.

    Example:
        >>> float(jn.problems.external(np.linalg.norm, [-5, -5], 5).value([3, 4]))
        5.0
    """
    if batched and pool:
        raise ValueError("A batched function is called once for each round: leave pool out.")
    bounds = [None if x is None else as_parameter(x) for x in (lower, upper)]
    return External(_Callback(fn, batched, pool), *bounds, integer=integer)  # type: ignore[call-arg, arg-type, misc]


def as_words(x: Array) -> Array:
    """Callbacks run where x64 may be off, so each float64 travels as two 32-bit words."""
    return lax.bitcast_convert_type(x, jnp.uint32)


def from_words(words: Array, dtype: np.dtype) -> np.ndarray:
    """Those numbers, end to end."""
    return np.array(words).ravel().view(dtype)


@dataclasses.dataclass
class _Diary:
    best: Best | None = None
    error: BaseException | None = None


_DIARIES: dict["_Callback", _Diary] = {}


class _Callback:
    """Equal for the same function, so that a rebuilt problem is not compiled again."""

    def __init__(self, fn: Callable[[Any], Any], batched: bool, pool: Any) -> None:
        self.fn, self.batched, self.pool = fn, batched, pool

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Callback) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple:
        return id(self.fn), self.batched, id(self.pool)

    def __call__(self, x: PyTree) -> Float[Array, ""]:
        form, flat = Form.of(x)
        evaluate, result = (
            functools.partial(self._evaluate, form),
            jax.ShapeDtypeStruct((2,), jnp.uint32),
        )
        answer = jax.pure_callback(evaluate, result, as_words(flat), vmap_method="expand_dims")
        return lax.bitcast_convert_type(answer, jnp.float64)

    def _evaluate(self, form: Form, words: Array) -> np.ndarray:
        rows = from_words(words, np.dtype(float)).reshape(-1, words.shape[-2])
        values, diary = np.full(len(rows), np.nan), _DIARIES.get(self)
        try:
            for i, value in enumerate(
                () if diary and diary.error else self._values(form, rows.copy())
            ):
                values[i] = _one_number(value)
        except BaseException as error:
            if diary is None:
                raise
            diary.error = error  # which JAX would turn into one of its own
        if diary and np.any(values < (diary.best.value if diary.best else np.inf)):
            diary.best = Best(form.filled(rows[np.nanargmin(values)]), float(np.nanmin(values)))
        return values.view(np.uint32).reshape(*words.shape[:-2], 2)

    def _values(self, form: Form, rows: np.ndarray) -> Any:
        points = [form.filled(row) for row in rows]
        if not self.batched:
            return (self.pool.map if self.pool else map)(self.fn, points)
        values = np.ravel(self.fn(jax.tree.map(lambda *x: np.stack(x), *points)))
        if len(values) != len(rows):
            raise ValueError(
                f"fn must return {len(rows)} numbers, one for each row, not {len(values)}."
            )
        return values


def _one_number(value: ArrayLike) -> float:
    if value is None or np.size(value) != 1:
        raise ValueError(f"fn must return one number for a point, not {value!r}.")
    return float(np.asarray(value).item())
