"""The protocol that the driver steps."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Bool, PyTree

from jaxneuro.core.arrays import all_finite
from jaxneuro.core.module import Module


class System(Module):
    """Parameters and a pure `step`. Only `step` has to be written.

    A system that should stop early also defines `done(state) -> bool`.
    """

    unroll: ClassVar[int] = 1
    """Steps to a turn of the compiled loop; more than 1 pays where a step is tiny."""

    @abc.abstractmethod
    def step(self, state: Any, /, *args: Any, **kwargs: Any) -> PyTree:
        """Return the next state. A random system writes `step(self, state, key)`."""

    def prepare(self, state: Any) -> PyTree:
        """Check a starting state and turn it into arrays."""

        def is_numbers(node: Any) -> bool:
            return isinstance(node, list) and all(np.isscalar(x) for x in jax.tree.leaves(node))

        def to_array(leaf: Any) -> Any:
            return leaf if isinstance(leaf, jax.Array | float | int) else np.asarray(leaf)

        return jax.tree.map(to_array, state, is_leaf=is_numbers)

    def observe(self, state: Any) -> PyTree:
        """What a trace records by default."""
        return state

    def diverged(self, state: Any) -> Bool[Array, ""]:
        """Whether the run is lost."""
        return ~all_finite(state)


class _Adapter(System):
    """Gives the default hooks to a function, or to any module with a `step`."""

    inner: Any

    @property
    def step(self) -> Callable[..., PyTree]:  # type: ignore[override]
        return getattr(self.inner, "step", self.inner)

    @property
    def done(self) -> Callable[[PyTree], Array] | None:
        return getattr(self.inner, "done", None)


def as_system(system: Any) -> System:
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
