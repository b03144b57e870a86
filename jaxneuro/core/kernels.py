"""Sequential loops of scalar work, as one piece of machine code."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxprs_in_params
from jaxtyping import Array, PyTree

from jaxneuro.core.jaxprs import Jaxpr

OPEN_ENDED = "open_ended"
_LARGE = 2**17  # bytes
_SUITED = frozenset(
    """abs add add_any and broadcast_in_dim concatenate convert_element_type copy cos
    custom_jvp_call div eq exp floor ge gt integer_pow jit le log lt max min mul ne neg not or pow
    reshape round rsqrt select_n sign sin slice split sqrt square squeeze stack stop_gradient sub
    tanh unstack""".split()  # noqa: SIM905
)


def kernel[Outcome](fn: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """`fn` of arrays, compiled whole. Under `vmap` its runs take turns, and it has no derivative.

    XLA may otherwise dispatch each operation of a loop apart, at many times its own cost. It
    takes no scatter, sort or `argmax` into a kernel, so no function of a user's may be in one.
    """
    call = jax.custom_batching.sequential_vmap(_whole(fn, "kernel"))
    return functools.wraps(fn)(lambda *arguments: call(*lax.stop_gradient(arguments)))


def open_ended[Outcome](fn: Callable[..., Outcome], as_kernel: bool) -> Callable[..., Outcome]:
    """`fn` of arrays, marked as a loop that may take long, whatever its program shows."""
    return _whole(fn, OPEN_ENDED, as_kernel)


def unfused[Outcome](fn: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """`fn` of arrays, which XLA may not merge with the work around it and so compute again."""
    call = jax.jit(fn)
    return lambda *arguments: set_xla_metadata(call(*arguments), inlineable="false")


def suits_a_kernel(program: Jaxpr) -> bool:
    """Whether a user's function has only operations that XLA is known to take into one."""
    return all(
        equation.primitive.name in _SUITED
        and all(map(suits_a_kernel, jaxprs_in_params(equation.params)))
        for equation in program.eqns
    )


def _whole[Outcome](
    fn: Callable[..., Outcome], name: str, as_kernel: bool = True
) -> Callable[..., Outcome]:
    def compiled(*arguments: PyTree) -> tuple[Outcome, list[Array]]:
        # XLA aborts the process if a kernel never reads one of its inputs.
        return fn(*arguments), [x[(0,) * x.ndim] for x in jax.tree.leaves(arguments) if x.size]

    compiled.__name__ = name
    call = jax.jit(compiled)
    marks = {"xla_cpu_small_call": "true", "inlineable": "false"}
    if not as_kernel:
        return lambda *arguments: call(*arguments)[0]
    return lambda *arguments: set_xla_metadata(call(*arguments), **marks)[0]


def read(array: Array, index: Array) -> Array:
    """`array[index]`, for an index that is in range."""
    return _kept_in_the_kernel(_read, array, index)


def _read(array: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def write(array: Array, index: Array, values: Array) -> Array:
    """The array with one value, or a few, from `index` on.

    XLA writes in place only if it can tell that every read of the old array came first. So carry
    what a loop has read into its next turn, and never read before a write for use after it.
    """
    row = jnp.ravel(values)
    if jax.sharding.get_abstract_mesh().explicit_axes:  # whose name some operations drop
        array, row = jax.sharding.reshard((array, row), jax.P())
    return _kept_in_the_kernel(_write, array, index, row)


def _write(array: Array, index: Array, row: Array) -> Array:
    return lax.dynamic_update_slice(array, row, [index], allow_negative_indices=False)


def _kept_in_the_kernel(access: Callable[..., Array], array: Array, *arguments: Array) -> Array:
    """XLA breaks a kernel up if two operations that touch 256 KiB each could run side by side.

    It does not count an operation that is in a call of its own.
    """
    return (unfused(access) if array.nbytes >= _LARGE else access)(array, *arguments)
