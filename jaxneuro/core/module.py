"""The base of every public class: an equinox module that prints its numbers."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxneuro.core.arrays import is_traced

_MOST_SHOWN = 16  # numbers in an array


class Module(eqx.Module):
    """Prints small arrays in full, and large or traced ones by their type and shape."""

    def __repr__(self) -> str:
        return described(self)

    def __hash__(self) -> int:
        """Arrays have no hash, but `jax.jit(module.method)` needs one."""
        return id(self) if any(map(eqx.is_array, jax.tree.leaves(self))) else super().__hash__()


def described(tree: Any) -> str:
    """Any pytree, printed as a `Module` is."""
    return eqx.tree_pformat(jax.tree.map(_shown, tree), width=88)


def has_numbers(array: Any) -> bool:
    """Whether this is an array whose numbers can be read."""
    if not eqx.is_array(array) or is_traced(array):
        return False
    return not jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


class _Text(str):
    def __repr__(self) -> str:
        return self


def _shown(leaf: Any) -> Any:
    if not eqx.is_array(leaf):
        return leaf
    if has_numbers(leaf) and 0 < leaf.size <= _MOST_SHOWN:
        return _Text(_written_out(np.asarray(leaf).tolist()))
    return _Text(f"{leaf.dtype}{list(leaf.shape)}")


def _written_out(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_written_out, value))}]"
    return f"{value:.7g}" if isinstance(value, float | complex) else str(value)
