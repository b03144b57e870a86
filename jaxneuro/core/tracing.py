"""Asking JAX whether it is tracing, and what a traced function has captured."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import jax
import jax.extend.core as jax_core
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import x64_enabled
from jaxneuro.core.jaxprs import rewritten
from jaxneuro.core.lowering import stand_in

IN_JAX = "use jax.numpy for numpy, and jnp.where for if."


def is_plain_call() -> bool:
    """Whether no JAX transformation is under way."""
    current = jax_core.get_opaque_trace_state()
    with jax.core.eval_context():
        return current == jax_core.get_opaque_trace_state()


def require_plain_call(what: str, remedy: str) -> None:
    """Refuse to trace work whose course depends on the values that it meets."""
    if not is_plain_call():
        raise ValueError(f"{what} cannot run under jit, vmap, grad or sweep; {remedy}.")


@contextlib.contextmanager
def advice_on_tracing(advice: str) -> Iterator[None]:
    """Add a remedy to JAX's error if a user's function needs its input's concrete value."""
    try:
        yield
    except jax.errors.JAXTypeError as error:
        error.args = (f"{advice}\n{error}",)
        raise


def hoist(
    fn: Callable[[PyTree], PyTree], argument: PyTree
) -> tuple[Callable[..., PyTree], list[Array]]:
    """`fn` as `closed(argument, *captured)`: custom derivatives cannot see into a closure."""
    traced, shapes = jax.make_jaxpr(lambda x: fn(x), return_shape=True)(argument)
    program, structure = traced.jaxpr, jax.tree.structure(shapes)
    if x64_enabled():
        program = rewritten(program, stand_in)

    def closed(argument: PyTree, *captured: Array) -> PyTree:
        outputs = jax.core.eval_jaxpr(program, captured, *jax.tree.leaves(argument))
        return jax.tree.unflatten(structure, outputs)

    return closed, list(traced.consts)


def hoist_all(compute: Callable[[], PyTree]) -> tuple[Callable[..., PyTree], list[Array]]:
    """`hoist` for a function of no arguments: `compute()` as `closed(*captured)`."""
    closed, captured = hoist(lambda _: compute(), None)
    return functools.partial(closed, None), captured
