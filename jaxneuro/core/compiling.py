"""Compiler options for the CPU. JAX takes them only for the outermost compiled function."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxneuro.core.tracing import is_plain_call

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,  # XLA stops at 256 bits unless told otherwise
    # The cores already have a chunk each; sharing one step among them costs more than it gains.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}


@functools.cache
def compiler_options() -> dict[str, Any]:
    """Those that this XLA knows: they only tune, and come and go between its releases."""
    known: dict[str, Any] = {}
    if jax.default_backend() == "cpu":
        trivial = jax.jit(lambda: 0).lower()
        for name, value in _CPU_OPTIONS.items():
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                trivial.compile({name: value})
                known[name] = value
    return known


def lowered(traced: Any) -> Any:
    """Lower with x64 on; otherwise JAX fails on the `argmax` of a part traced in float64."""
    with jax.enable_x64(True):
        return traced.lower()


def tuned_jit(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit(fn)`, with those options wherever it is the outermost."""
    nested = jax.jit(fn)
    outermost = functools.cache(lambda: jax.jit(fn, compiler_options=compiler_options()))
    return lambda *arguments: (outermost() if is_plain_call() else nested)(*arguments)
