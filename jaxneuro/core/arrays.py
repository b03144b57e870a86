"""Turning what users pass into the arrays that JAX traces once and differentiates."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PyTree

type Scalar = Float[Array, ""] | float
type Numbers = Array | np.ndarray
type ArrayLike = Array | np.typing.ArrayLike | Sequence
"""Numbers as users have them: one, nested lists, an array of any library, or a data frame."""


def as_real(value: ArrayLike) -> Array:
    """Return `value` as a float array, keeping float32 where the caller chose it.

    Anything that is not yet a JAX array stays in NumPy, so no digit is lost before the
    computation's precision is known. Half precision is widened, and a masked entry becomes NaN.

    The type says `Array` for both, since they are used alike.
    """
    if isinstance(value, jax.Array):
        _require_real(value)
        dtype = value.dtype if value.dtype in (np.float32, np.float64) else default_float()
        return value if value.dtype == dtype and not value.weak_type else value.astype(dtype)
    if isinstance(value, list | tuple) and is_traced(value):
        return as_real(jnp.asarray(value))
    array = np.asarray(unmasked(value))
    _require_real(array)
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)  # type: ignore[return-value]


def as_data(value: ArrayLike) -> Array:
    """`as_real`, but in NumPy unless it is traced. Under `jit`, sums of JAX arrays would be."""
    if isinstance(value, jax.Array) and not is_traced(value):
        with jax.ensure_compile_time_eval():
            return to_host(as_real(value))  # type: ignore[return-value]
    return as_real(value)


def unmasked(value: ArrayLike) -> ArrayLike:
    """`value` with NaN for each masked entry, which `np.asarray` would silently expose."""
    if isinstance(value, list | tuple) and any(map(_has_mask, value)):
        return [unmasked(row) for row in value]
    return np.where(np.ma.getmask(value), np.nan, np.asarray(value)) if _has_mask(value) else value


def _has_mask(value: ArrayLike) -> bool:
    return np.ma.isMaskedArray(value) and np.ma.is_masked(value)


def _require_real(array: Numbers) -> None:
    remedies = {
        "c": "use the real and imaginary parts as two coordinates",
        "M": "convert dates to numbers, such as days since the first",
        "m": "convert durations to numbers, such as seconds",
    }
    if remedy := remedies.get(getattr(array.dtype, "kind", "")):
        raise ValueError(f"Expected real numbers, not {array.dtype}: {remedy}.")


def as_parameter(value: ArrayLike) -> Array:
    """Like `as_real`, but `1.0`, `2` and `np.float32(3)` all get the same type."""
    real = as_real(value)
    return real if isinstance(real, jax.Array) else real.astype(np.float64, copy=False)


def parameter(default: float | None = None, **options: Any) -> Any:
    """Declare a module's field as a real number to sweep and differentiate.

    Args:
        default: Its value if none is given.
        options: For `equinox.field`.

    Returns:
        The field. Whatever real number it is given becomes an array of one type.

    Example:
        >>> class Decay(jn.System):
        ...     rate: float = jn.parameter(0.5)
        ...     def step(self, x):
        ...         return self.rate * x
        >>> float(jax.grad(lambda r: jn.run(Decay(r), 1.0, 2).state)(3.0))
        6.0
    """
    if default is not None:
        options["default"] = default
    return eqx.field(converter=as_parameter, **options)


def optional_parameter() -> Any:
    """Declare a real field whose default, `None`, means "choose it for me"."""
    return eqx.field(default=None, converter=lambda x: None if x is None else as_parameter(x))


def default_float() -> np.dtype:
    """float64 if the caller has x64 on, else float32."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def float_dtype(*arrays: Numbers) -> np.dtype:
    """The dtype in which JAX would compute with these real arrays."""
    return jax.dtypes.canonicalize_dtype(np.result_type(*(array.dtype for array in arrays)))


def cast[Tree](tree: Tree, dtype: DTypeLike) -> Tree:
    """Cast every real array in `tree`, leaving other leaves alone."""
    return jax.tree.map(lambda x: jnp.asarray(x, dtype) if is_real(x) else x, tree)


def on_device[Tree](tree: Tree) -> Tree:
    """Move NumPy leaves to JAX, at the precision now in force."""

    leaves, structure = jax.tree.flatten(tree)
    # JAX remembers each array object's conversion even after the x64 flag changes,
    # so it is shown a new view.
    views = {
        place: np.asarray(leaf).view()
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, np.ndarray | np.generic)
    }
    moved = jax.device_put(views) if views else {}
    return jax.tree.unflatten(structure, [moved.get(i, leaf) for i, leaf in enumerate(leaves)])


def frozen[Tree](tree: Tree) -> Tree:
    """`stop_gradient` for a tree that may hold functions."""
    return jax.tree.map(lambda x: jax.lax.stop_gradient(x) if is_traced(x) else x, tree)


def to_host(array: Numbers) -> np.ndarray:
    """An array's numbers in NumPy; for random keys, their raw bits."""
    is_key = isinstance(array, jax.Array) and jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)


def x64_enabled() -> bool:
    """Whether the caller has x64 on."""
    return default_float() == np.float64


def is_real(leaf: PyTree) -> bool:
    """Whether `leaf` is an array of real floats."""
    return eqx.is_array(leaf) and jnp.issubdtype(leaf.dtype, jnp.floating)


def is_traced(tree: PyTree) -> bool:
    """Whether any value in `tree` is hidden by `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def all_finite(tree: PyTree) -> Bool[Array, ""]:
    """Whether no array in `tree` holds a NaN or an infinity."""
    finite = jnp.asarray(True)
    for leaf in filter(eqx.is_inexact_array, jax.tree.leaves(tree)):
        finite &= jnp.isfinite(leaf).all()
    return finite


def widen(small: Array, like: Numbers) -> Array:
    """Add trailing axes so that `small` broadcasts along the leading axes of `like`."""
    return jnp.reshape(small, jnp.shape(small) + (1,) * (jnp.ndim(like) - jnp.ndim(small)))


def trailing(small: Array, like: Numbers) -> Array:
    """Add leading axes so that `small` broadcasts along the trailing axes of `like`."""
    return small[(None,) * (like.ndim - small.ndim)] if 0 < small.ndim < like.ndim else small


def select[Tree](condition: Array, chosen: Tree, other: Tree) -> Tree:
    """`jnp.where` over two pytrees, with `condition` along their leading axes."""
    return jax.tree.map(lambda a, b: jnp.where(widen(condition, a), a, b), chosen, other)


def nan_unless[Tree](condition: Array, tree: Tree) -> Tree:
    """Blank the float leaves of `tree` wherever `condition` is false."""

    def blank(leaf: PyTree) -> PyTree:
        inexact = eqx.is_inexact_array(leaf)
        return jnp.where(widen(condition, leaf), leaf, jnp.nan) if inexact else leaf

    return jax.tree.map(blank, tree)


def rounded_size(size: int, finest: int = 8) -> int:
    """The next of a few sizes, eight to a doubling, so that near sizes share a compiled program."""
    step = max(finest, 2 ** (size.bit_length() - 4))
    return -(-size // step) * step


def size_in_bytes(tree: PyTree) -> int:
    """The memory that the arrays, or array descriptions, in `tree` take."""
    leaves = [leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype")]
    return sum(int(np.prod(leaf.shape, dtype=object)) * leaf.dtype.itemsize for leaf in leaves)
