"""The one optax loop."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
lazy import optax

from jaxneuro.core.driver import Record, Run, run_steps
from jaxneuro.core.system import StepNumber, System


class Slope(NamedTuple):
    """What a descent learns at one point."""

    gradient: PyTree
    notes: PyTree = None  # replace those of the state
    loss: Float[Array, ""] | None = None  # for an optimiser that searches along a line,
    loss_at: Callable[[PyTree], Float[Array, ""]] | None = None  # with the function itself


class Iterate(NamedTuple):
    """The parameters, the optimiser's memory, and whatever else a descent keeps."""

    parameters: PyTree
    memory: optax.OptState
    notes: PyTree


class Descent(System):
    """Steps of an optimiser. A subclass gives the slope, and may say when it is `done`."""

    optimizer: optax.GradientTransformation

    @abc.abstractmethod
    def slope(self, state: Iterate, step_number: StepNumber, key: PRNGKeyArray | None) -> Slope:
        """The gradient at the state's parameters."""

    def step(
        self, state: Iterate, step_number: StepNumber, key: PRNGKeyArray | None = None
    ) -> Iterate:
        gradient, notes, loss, loss_at = self.slope(state, step_number, key)
        with jax.numpy_dtype_promotion("standard"):  # optax mixes its counts with reals
            updates, memory = optax.with_extra_args_support(self.optimizer).update(
                gradient,
                state.memory,
                state.parameters,
                value=loss,
                grad=gradient,
                value_fn=loss_at,
            )
            return Iterate(optax.apply_updates(state.parameters, updates), memory, notes)

    def descend(
        self,
        parameters: PyTree,
        steps: int,
        *,
        notes: PyTree = None,
        key: PRNGKeyArray | None = None,
        record: Record = False,
        progress: bool = False,
    ) -> Run:
        """Take up to so many steps from these parameters. The run's state is an `Iterate`."""
        start = Iterate(parameters, self.optimizer.init(parameters), notes)
        return run_steps(self, start, steps, key=key, record=record, progress=progress)
