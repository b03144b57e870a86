"""Calling a function as compiled code, from plain Python or inside the caller's transformation."""

import functools
from collections.abc import Callable

import jax
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import on_device
from jaxneuro.core.control_flow import varying, varying_axes
from jaxneuro.core.tracing import is_plain_call
from jaxneuro.execution.device import current_device
from jaxneuro.execution.forms import Form, split
from jaxneuro.execution.guards import guarded, unguarded
from jaxneuro.execution.lapack import in_small_batches
from jaxneuro.execution.late_rules import with_late_rules
from jaxneuro.execution.meshes import has_explicit_axes, unsharded, without_a_mesh
from jaxneuro.execution.spreading import free_devices, on_one_device
from jaxneuro.execution.stages import staged


def run_compiled[Outcome](fn: Callable[..., Outcome], *arguments: PyTree) -> Outcome:
    """`fn(*arguments)`, compiled once for each form of its arguments, as by `eqx.filter_jit`.

    A plain call also sees edits to the user's functions among the arguments, and can be
    interrupted. `fn` itself is ours, and is known by its identity.
    """
    call = fn, guarded(arguments)
    if not is_plain_call() or jax.config.jax_disable_jit:  # type: ignore[attr-defined]
        arrays, form = split(unsharded(on_device(call), only_explicit=True))
        # Under `shard_map`, a shared argument's gradient is then summed once, outside all loops.
        nested = functools.partial(_nested, varying(arrays, varying_axes(arrays)), form)
        is_late = has_explicit_axes() or free_devices(arrays) > 1
        outputs, outcome = with_late_rules(nested) if is_late else nested()
    else:
        with without_a_mesh():
            arrays, form = split(unsharded(on_device(call), only_explicit=True))
            program, outcome = compiled(form)
            outputs = program(*arrays)
    return unguarded(outcome.filled(outputs))


@jax.jit
def _nested(arrays: list[Array], call: Form) -> tuple[list[Array], Form]:
    fn, arguments = call.filled(arrays)
    return split(fn(*arguments))


@functools.lru_cache(maxsize=256)
def compiled(call: Form) -> tuple[Callable[..., list[Array]], Form]:
    """The program for `(fn, arguments)` of this form, from arrays to arrays; and its outcome's."""
    trace = jax.make_jaxpr(_nested.__wrapped__, return_shape=True)  # type: ignore[attr-defined, call-overload]
    with on_one_device():
        program, (_, outcome) = trace(call.types, call)
    device = current_device()
    return staged(in_small_batches(program) if device.is_cpu else program, device), outcome
