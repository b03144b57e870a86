"""Events: the moments at which some function of the state passes through 0."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import as_real, is_real, nan_unless, select, size_in_bytes, widen
from jaxneuro.core.checks import require_choice, require_count, require_memory
from jaxneuro.core.module import Module
from jaxneuro.core.system import StepNumber, System, take_step


class Event(Module):
    """A crossing of `level(state) = 0` between two steps, for `run` to record and stop at.

    Args:
        level: A function from the state to one number.
        direction: 1 for upward crossings, -1 for downward ones, 0 for both.
        count: The run stops at the step that completes so many crossings.

    Example:
        >>> halved = jn.Event(lambda x: x - 5, direction=-1)
        >>> jn.run(lambda x: x - 2, 10.0, 100, event=halved).crossings.time.tolist()
        [2.5]
    """

    level: Callable[[PyTree], Float[Array, ""]]
    direction: int = eqx.field(default=1, static=True)
    count: int = eqx.field(default=1, static=True)

    def __check_init__(self) -> None:
        require_choice("direction", self.direction, (1, -1, 0))
        require_count("count", self.count, 1)


class Crossings(Module):
    """The crossings of an `Event`, one to a row. Real rows past the last one found are NaN.

    Attributes:
        before: The state before each crossing.
        after: The state one step later.
        step_number: The steps taken up to `before`.
        fraction: How far into that step the level is 0, by linear interpolation.
        found: The number of crossings.
    """

    before: PyTree
    after: PyTree
    step_number: Int[Array, " count"]
    fraction: Float[Array, " count"]
    found: Int[Array, ""]

    @property
    def time(self) -> Float[Array, " count"]:
        """The time of each crossing, in steps. It can be differentiated."""
        return self.step_number.astype(self.fraction.dtype) + self.fraction

    @property
    def state(self) -> PyTree:
        """The state at each crossing, by linear interpolation; whole numbers are as `after`."""

        def between(before: Array, after: Array) -> Array:
            if not is_real(after):
                return after
            return before + widen(self.fraction, after).astype(after.dtype) * (after - before)

        return jax.tree.map(between, self.before, self.after)


class Watched(NamedTuple):
    """A system's own state, and the crossings so far."""

    state: PyTree
    crossings: Crossings


class Watching(System):
    """A system that also notes an event's crossings, from step number `first` on."""

    system: System
    event: Event
    first: StepNumber

    def start(self, state: PyTree) -> Watched:
        """This state, with no crossings yet."""
        count = int(self.event.count)
        size = 2 * count * size_in_bytes(state)
        require_memory(f"{count:,} crossings", size, "give the Event a lower count")
        blank = jax.tree.map(lambda x: jnp.zeros_like(x, shape=(count, *x.shape)), state)
        numbers, fractions = jnp.zeros(count, jnp.int32), jnp.zeros(count, self._level(state).dtype)
        return Watched(state, Crossings(blank, blank, numbers, fractions, jnp.int32(0)))

    def step(
        self, watched: Watched, step_number: StepNumber, key: PRNGKeyArray | None = None
    ) -> Watched:
        before, crossings = watched
        after = take_step(self.system, before, step_number, key)
        old, new = self._level(before), self._level(after)
        up, down = (old < 0) & (new >= 0), (old > 0) & (new <= 0)
        crossed = {1: up, -1: down, 0: up | down}[self.event.direction]
        crossed &= step_number >= self.first
        fraction = old / jnp.where(crossed, old - new, 1)

        def noted(rows: Array, row: Array) -> Array:
            at = jnp.minimum(crossings.found, len(rows) - 1)
            return rows.at[at].set(select(crossed, row, rows[at]))

        held = crossings.before, crossings.after, crossings.step_number, crossings.fraction
        rows = jax.tree.map(noted, held, (before, after, step_number, fraction))
        found = crossings.found + crossed.astype(jnp.int32)
        return Watched(after, Crossings(*rows, found))  # type: ignore[call-arg]

    def done(self, watched: Watched) -> Bool[Array, ""]:
        return (watched.crossings.found >= self.event.count) | self.system.done(watched.state)

    def diverged(self, watched: Watched) -> Bool[Array, ""]:
        return self.system.diverged(watched.state)

    def finished(self, watched: Watched) -> Crossings:
        """The crossings, with the unused rows blank."""
        used = jnp.arange(self.event.count, dtype=jnp.int32) < watched.crossings.found
        return nan_unless(used, watched.crossings)

    def _level(self, state: PyTree) -> Float[Array, ""]:
        level = jnp.asarray(as_real(self.event.level(state)))
        if level.size != 1:
            raise ValueError(f"An event's level must be one number, not of shape {level.shape}.")
        return level.reshape(())
