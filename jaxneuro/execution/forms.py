"""A pytree as its arrays, and a hashable description of all the rest."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
from jax.core import ShapedArray
from jaxtyping import Array, PyTree

_SETTINGS: tuple = (  # those that change what a function traces to
    jax.enable_x64,
    jax.default_device,
    jax.default_matmul_precision,
    jax.default_prng_impl,
    jax.numpy_dtype_promotion,
    jax.numpy_rank_promotion,
    jax.threefry_partitionable,
)


@jax.tree_util.register_static
class Form:
    """All that tracing with a tree depends on. It passes through `jit` as a constant."""

    def __init__(self, tree: PyTree) -> None:
        leaves, self._structure = jax.tree.flatten(tree)
        self._leaves = tuple(jax.typeof(x) if eqx.is_array(x) else _Static(x) for x in leaves)
        self._settings = tuple(setting.value for setting in _SETTINGS)

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        """JAX's settings as they were."""
        with contextlib.ExitStack() as stack:
            for setting, value in zip(_SETTINGS, self._settings, strict=True):
                stack.enter_context(setting(value))
            yield

    @property
    def types(self) -> list[ShapedArray]:
        """The shape and dtype of each array."""
        return [leaf for leaf in self._leaves if not isinstance(leaf, _Static)]

    def filled(self, arrays: Sequence[Array]) -> PyTree:
        """The tree, with these arrays."""
        given = iter(arrays)
        leaves = [x.value if isinstance(x, _Static) else next(given) for x in self._leaves]
        return jax.tree.unflatten(self._structure, leaves)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self._structure, self._leaves))


class _Static(NamedTuple):
    value: object


def split(tree: PyTree) -> tuple[list[Array], Form]:
    """The tree's arrays, and its form."""
    return list(filter(eqx.is_array, jax.tree.leaves(tree))), Form(tree)
