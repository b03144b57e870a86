"""The base of every public class: an equinox module that prints its numbers."""

import dataclasses
import inspect
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxneuro.core.arrays import as_parameter, is_traced
from jaxneuro.core.checks import parameters_of

_MOST_SHOWN = 16  # numbers in an array


if TYPE_CHECKING:
    _Base = eqx.Module
else:

    class _AlsoAxes(type(eqx.Module)):
        def __call__(cls, /, *arguments: object, **keywords: object) -> eqx.Module:
            if any(value is None for value in (*arguments, *keywords.values())):
                signature = inspect.Signature(list(parameters_of(cls).values()))
                given = signature.bind_partial(*arguments, **keywords).arguments
                if (axes := _as_axes(cls, given)) is not None:
                    return axes
            return super().__call__(*arguments, **keywords)

    class _Base(eqx.Module, metaclass=_AlsoAxes):
        pass


class Module(_Base):
    """Prints small arrays in full, and large or traced ones by their type and shape.

    With `None` for a real parameter and whole numbers or `None` for the others, a constructor
    builds an `in_axes` for `jax.vmap`, as in `Fourier(mu1=0, mu0=None)`.
    """

    def __repr__(self) -> str:
        return described(self)

    def __hash__(self) -> int:
        """Arrays have no hash, but `jax.jit(module.method)` needs one."""
        return id(self) if any(map(eqx.is_array, jax.tree.leaves(self))) else super().__hash__()


def _as_axes(cls: type, given: dict[str, object]) -> eqx.Module | None:
    fields = dataclasses.fields(cls)
    reals = [field.name for field in fields if field.metadata.get("converter") is as_parameter]
    axes = [given[name] for name in reals if name in given]
    if {type(axis) for axis in axes} - {int} != {type(None)}:
        return None
    if len(axes) < len(reals) and all(axis is None for axis in axes):  # more likely a mistake
        return None
    module: eqx.Module = object.__new__(cls)
    for field in fields:
        default = field.default if field.metadata.get("static") else None
        vars(module)[field.name] = given.get(field.name, default)
    return module


def described(tree: PyTree) -> str:
    """PyTree pytree, printed as a `Module` is."""
    return eqx.tree_pformat(jax.tree.map(_shown, tree), width=88)


def has_numbers(array: PyTree) -> bool:
    """Whether this is an array whose numbers can be read."""
    if not eqx.is_array(array) or is_traced(array):
        return False
    return not jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


class _Text(str):
    def __repr__(self) -> str:
        return self


def _shown(leaf: PyTree) -> PyTree:
    if not eqx.is_array(leaf):
        return leaf
    if has_numbers(leaf) and 0 < leaf.size <= _MOST_SHOWN:
        return _Text(_written_out(np.asarray(leaf).tolist()))
    return _Text(f"{leaf.dtype}{list(leaf.shape)}")


def _written_out(value: PyTree) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_written_out, value))}]"
    return f"{value:.7g}" if isinstance(value, float | complex) else str(value)
