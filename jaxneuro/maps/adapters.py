"""Any system as a map: a module with a `step`, a state that is a pytree, a forced or random one."""

import dataclasses
import math
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import ArrayLike, as_real, is_traced
from jaxneuro.core.checks import require_key
from jaxneuro.core.draws import batchable, fold_in
from jaxneuro.core.system import Needs, StepNumber, SystemLike, needs_of
from jaxneuro.maps.map import DiscreteMap, Map

type MapLike = DiscreteMap | SystemLike
"""A map, any module with a `step`, or a function of the state."""


class Stepped(DiscreteMap):
    """A module's `step`. A state that is a pytree is laid end to end as one vector."""

    system: Any
    # The state's structure, and each leaf's shape and its dtype unless that is real.
    form: tuple[Any, tuple] | None = eqx.field(default=None, static=True, repr=False)

    @property
    def needs(self) -> Needs:
        return needs_of(getattr(self.system, "step", self.system))

    @property
    def parameters(self) -> dict[str, PyTree]:
        return {}

    def apply(self, x: Array, **given: Array) -> ArrayLike:
        step: Any = getattr(self.system, "step", self.system)
        following = step(self.own_state(x), **given)
        return following if self.form is None else _end_to_end(following)

    def own_state(self, x: Array) -> PyTree:
        if self.form is None:
            return x
        structure, leaves = self.form
        parts = jnp.split(x, np.cumsum([math.prod(shape) for shape, _ in leaves])[:-1])
        return structure.unflatten(
            part.reshape(shape).astype(dtype or x.dtype)
            for part, (shape, dtype) in zip(parts, leaves, strict=True)
        )


class Clocked(DiscreteMap):
    """One step of a forced or random map, and by `later` the others."""

    map: DiscreteMap
    key: PRNGKeyArray | None
    step_number: StepNumber
    is_steady = False

    def later(self, steps: StepNumber | int) -> Self:
        return dataclasses.replace(self, step_number=jnp.int32(self.step_number) + steps)

    def apply(self, x: Array) -> ArrayLike:
        number = jnp.int32(self.step_number)
        return self.map.step(x, number, None if self.key is None else fold_in(self.key, number))

    def get(self, name: str) -> PyTree:
        return self.map.get(name)

    def names(self) -> list[str]:
        return self.map.names()

    def log_volume(self, x: Array, step_number: StepNumber | int = 0) -> Array | None:
        return self.map.log_volume(x, self.step_number + step_number)

    def difference(self, x: Array, y: Array) -> Array:
        return self.map.difference(x, y)

    def own_state(self, x: Array) -> PyTree:
        return self.map.own_state(x)

    def prepare(self, state: ArrayLike) -> Array:
        return self.map.prepare(state)

    parameters = property(lambda self: self.map.parameters)
    dimension = property(lambda self: self.map.dimension)  # type: ignore[assignment]
    costly_step = property(lambda self: self.map.costly_step)  # type: ignore[assignment]
    precision = property(lambda self: self.map.precision)
    may_wrap = property(lambda self: self.map.may_wrap)


def as_unclocked_map(system: MapLike) -> DiscreteMap:
    """Accept a map, any module with a `step`, or a function of the state."""
    if isinstance(system, DiscreteMap):
        return system
    if hasattr(system, "field") and not hasattr(system, "step"):
        raise ValueError("A flow is not a map: make it one by flows.sampled or flows.section.")
    if isinstance(system, type) or not callable(getattr(system, "step", system)):
        raise ValueError(f"map must be a map such as Henon(), or a function, not {system!r}.")
    is_module = hasattr(system, "step") or isinstance(system, eqx.Module)
    return Stepped(system) if is_module else Map(system)  # type: ignore[arg-type, call-arg]


def as_map(system: MapLike, key: PRNGKeyArray | None = None) -> DiscreteMap:
    """A map whose `step` needs only the state."""
    require_key(key, optional=True)
    map = as_unclocked_map(system)
    if not map.needs:
        return map
    return Clocked(map, batchable(key) if "key" in map.needs else None, np.int32(0))  # type: ignore[arg-type]


def as_model(system: MapLike) -> DiscreteMap:
    """A map that can have periodic orbits."""
    if as_unclocked_map(system).needs.get("key"):
        raise ValueError("A random system has no periodic orbits: pass it without its noise.")
    return as_map(system)


def started(
    system: MapLike, x0: PyTree, key: PRNGKeyArray | None = None
) -> tuple[DiscreteMap, Array]:
    """`as_map`, and its checked start. A system of the user's may have a pytree for a state."""
    if not isinstance(system, DiscreteMap) and _is_a_tree(x0):
        leaves, structure = jax.tree.flatten(x0, is_leaf=lambda x: isinstance(x, list))
        leaves = [x if isinstance(x, jax.Array) else np.asarray(x) for x in leaves]
        whole = [isinstance(x, jax.Array) and x.dtype.kind != "f" and x.dtype.name for x in leaves]
        system = Stepped(system, (structure, tuple(zip(map(np.shape, leaves), whole, strict=True))))
        x0 = _end_to_end(leaves)
    own = as_map(system, key)
    return own, own.prepare(x0)


def _is_a_tree(state: PyTree) -> bool:
    if type(state) in (list, tuple):
        return len({np.shape(part) for part in state}) > 1
    return isinstance(state, dict | tuple | eqx.Module)


def _end_to_end(state: PyTree) -> Array:
    xp: Any = jnp if is_traced(state) else np
    with jax.numpy_dtype_promotion("standard"):
        return as_real(xp.concatenate([xp.ravel(leaf) for leaf in jax.tree.leaves(state)]))
