"""The protocol that the driver steps."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import jax
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import all_finite
from jaxneuro.core.checks import parameters_of
from jaxneuro.core.module import Module

type StepNumber = Int[Array, ""]


class System(Module):
    """Parameters and a pure `step`. Only `step` has to be written.

    After the state, a step declares by name what else it needs:

    - `key`: the run's key folded with the step's number, for a random system.
    - `step_number`: the steps taken before this one, for a forced system or a schedule.

    Example:
        >>> class Ramp(jn.System):
        ...     def step(self, total, step_number):
        ...         return total + step_number
        ...     def done(self, total):
        ...         return total >= 10
        >>> int(jn.run(Ramp(), 0, 100).steps)
        5
    """

    unroll: ClassVar[int] = 1
    """Steps to a turn of the compiled loop; more than 1 pays where a step is tiny."""

    costly_step: ClassVar[bool] = False
    """Whether a stopped run should skip work at once, and not at the end of a block of steps."""

    @abc.abstractmethod
    def step(self, state: PyTree, /, *args: Any, **kwargs: Any) -> PyTree:
        """Return the next state, in the shapes of this one."""

    def prepare(self, state: PyTree) -> PyTree:
        """Check a starting state, and return it as arrays."""

        def is_numbers(node: PyTree) -> bool:
            return isinstance(node, list) and all(np.isscalar(x) for x in jax.tree.leaves(node))

        def to_array(leaf: object) -> object:
            return leaf if isinstance(leaf, jax.Array | float | int) else np.asarray(leaf)

        return jax.tree.map(to_array, state, is_leaf=is_numbers)

    def observe(self, state: PyTree) -> PyTree:
        """Return what a trace records by default."""
        return state

    def done(self, state: PyTree) -> Bool[Array, ""] | bool:
        """Return whether the run should stop in this state; by default, never."""
        return False

    def diverged(self, state: PyTree) -> Bool[Array, ""]:
        """Return whether the run is lost; by default, whether any number is not finite."""
        return ~all_finite(state)


class HasStep(Protocol):
    """Any module with a `step`, whether or not it derives from `System`."""

    step: Callable[..., PyTree]


type SystemLike = System | HasStep | Callable[..., PyTree]


type Needs = dict[str, bool]
"""Which of `step_number` and `key` a step declares, and whether it cannot do without."""


def needs_of(step: Callable[..., PyTree]) -> Needs:
    """What a step declares after the state."""
    declared = list(parameters_of(step).values())[1:]
    return {x.name: x.default is x.empty for x in declared if x.name in ("step_number", "key")}


def supplied(needs: Needs, step_number: StepNumber | int, key: PRNGKeyArray | None) -> dict:
    """The keywords for a step with these needs."""
    if key is None and needs.get("key"):
        raise ValueError("This system's step is random: pass key=jax.random.key(0).")
    given = {"step_number": step_number, "key": key}
    return {name: given[name] for name in needs if given[name] is not None}


def take_step(
    system: System, state: PyTree, step_number: StepNumber, key: PRNGKeyArray | None
) -> PyTree:
    """One step, given what it declares. `key` is already folded with the step's number."""
    return system.step(state, **supplied(needs_of(system.step), step_number, key))


class _Adapter(System):
    """Gives the default hooks to a function, or to any module with a `step`."""

    inner: HasStep | Callable[..., PyTree]

    @property
    def step(self) -> Callable[..., PyTree]:  # type: ignore[override]
        return getattr(self.inner, "step", self.inner)  # type: ignore[arg-type]

    def done(self, state: PyTree) -> Bool[Array, ""] | bool:
        return getattr(self.inner, "done", super().done)(state)


def as_system(system: SystemLike) -> System:
    """Accept a `System`, any module with a `step`, or a function of the state."""
    if isinstance(system, System):
        return system
    if not hasattr(system, "step") and not callable(system):
        raise ValueError(
            f"system must have a step(state) method or be a function, but a "
            f"{type(system).__name__} is neither. For a method and a problem, pass "
            "method.system(problem)."
        )
    return _Adapter(system)
