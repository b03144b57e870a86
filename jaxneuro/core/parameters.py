"""Reading and changing a module's parameters by name."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from jaxneuro.core.arrays import as_parameter
from jaxneuro.core.module import Module


class Parameterised(Module):
    """A module whose numbers are named by their field or, if nested, by a dotted path."""

    @property
    def parameters(self) -> dict[str, PyTree]:
        """The parameters by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def get(self, name: str) -> PyTree:
        """Return one parameter. The end of a path is enough, if no other as short ends alike."""
        if name in (own := self.parameters):
            return own[name]
        numbers = {path: x for path, x in _named_leaves(self) if is_number(x)}
        found = [path for path in numbers if f".{path}".endswith(f".{name}")]
        found = [x for x in found if x.count(".") == min(y.count(".") for y in found)]
        if len(found) == 1:
            return numbers[found[0]]
        choices = found or self.names()
        if not choices:
            raise ValueError(f"There is no parameter {name!r}: name it, as in Map(fn, {name}=1).")
        shown = ", ".join(repr(x.removeprefix("system.")) for x in choices)
        raise ValueError(f"parameter must be one of {shown}, not {name!r}.")

    def names(self) -> list[str]:
        """Return the names of the parameters that are numbers, or else the paths to nested ones."""
        own = [name for name, value in self.parameters.items() if is_number(value)]
        return own or [path for path, leaf in _named_leaves(self) if is_number(leaf)]

    def replace(self, **changes: PyTree) -> Self:
        """Return the same with these parameters changed."""
        for name, value in changes.items():
            self = with_leaves(self, [self._position(name)], as_parameter(value))
        return self

    def positions_in(self, other: PyTree, name: str) -> tuple[int, ...]:
        """Which leaves of another tree, such as one of our own methods, are this parameter."""
        path, own = _named_leaves(self)[self._position(name)]
        return tuple(
            position
            for position, (its_path, leaf) in enumerate(_named_leaves(other))
            if leaf is own and its_path.split(".")[-1] == path.split(".")[-1]
        )

    def _position(self, name: str) -> int:
        leaves, structure = jax.tree.flatten(self)
        tags = [np.asarray(i) if is_number(leaf) else leaf for i, leaf in enumerate(leaves)]
        if not isinstance(tag := jax.tree.unflatten(structure, tags).get(name), np.ndarray):
            raise ValueError(f"{name} is not a number that can vary: declare it by jn.parameter().")
        return int(tag)


def with_leaves[Tree](tree: Tree, positions: Sequence[int], value: PyTree) -> Tree:
    """The tree with this value for the leaves at these positions."""
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(
        structure, [value if i in positions else x for i, x in enumerate(leaves)]
    )


def is_number(leaf: PyTree) -> bool:
    """Whether this is a number or an array of them."""
    return eqx.is_array_like(leaf) and not isinstance(leaf, bool)


def _named_leaves(tree: PyTree) -> list[tuple[str, PyTree]]:
    pairs = jax.tree.leaves_with_path(tree)
    return [(jax.tree_util.keystr(path, simple=True, separator="."), x) for path, x in pairs]
