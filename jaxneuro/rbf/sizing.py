"""Fitting at a given size, and choosing the size when none is given."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxneuro.core.result import status_where
from jaxneuro.core.tracing import require_plain_call
from jaxneuro.execution import run_compiled
from jaxneuro.rbf.descent import clear_margin, held_out, shuffled
from jaxneuro.rbf.kernel_ridge import POSITIVE_KERNELS, KernelFit, kernel_ridge
from jaxneuro.rbf.kernels import Kernel
from jaxneuro.rbf.method import FitMethod, Inputs, Targets, Training
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.projection import HELD_OUT
from jaxneuro.rbf.ridge import LeastSquares

_COMPACT, _MIDDLING, _LARGE = 96, 320, 768
_SMALL_RIDGE = 1e-3
_MOST_KERNEL_ROWS = 4096


class Form(eqx.Module):
    """Everything about a network but its size and its numbers."""

    outputs: tuple[int, ...] = eqx.field(static=True)
    kernel: Kernel = eqx.field(static=True)
    normalised: bool = eqx.field(static=True)

    def blank(self, units: int, scales: Array) -> RBF:
        centres, weights = jnp.zeros((units, len(scales))), jnp.zeros((units, *self.outputs))
        return RBF(
            centres, 1, weights, scales=scales, kernel=self.kernel, normalised=self.normalised
        )


def train_sized(*arguments: PyTree) -> Training:
    """Fit standardised data with so many units, starting from these scales."""
    return run_compiled(_train, *arguments)


def _train(
    method: FitMethod,
    form: Form,
    z: Inputs,
    t: Targets,
    key: PRNGKeyArray,
    progress: bool,
    units: int,
    scales: Array | None = None,
) -> Training:
    scales = jnp.ones(z.shape[1]) if scales is None else scales / scales.max()
    return method.train(form.blank(units, scales), z, t, key, progress)


def choose_size(
    method: FitMethod, form: Form, z: Inputs, t: Targets, key: PRNGKeyArray, progress: bool
) -> Training:
    """The better of a compact network that adapts its units, and one with a centre on every row.

    Both are judged on the same rows. The compact one chose its best step by those rows, so
    against a leave-one-out error it has to win clearly.
    """
    require_plain_call("Choosing a network's size", "pass units=")
    rows, held = len(z), held_out(len(z), HELD_OUT)
    data = form, z, t, key, progress
    few = max(min(_COMPACT, rows // 3), 1)
    if rows > _MOST_KERNEL_ROWS or form.kernel not in POSITIVE_KERNELS or form.normalised:
        compact = train_sized(method, *data, few)
        large = train_sized(method, *data, max(min(_LARGE, rows // 2), 1), compact.net.scales)
        return min(compact, large, key=_held_out_error)

    fit = run_compiled(_kernel_ridge, *data)
    left_out, scales = np.asarray(fit.left_out), fit.net.scales
    losses = jnp.array([[float(fit.error)], [left_out.mean()]])
    large = Training(fit.net, *losses, status=status_where(jnp.isfinite(losses).all()))
    if held == 0:
        return large
    compact = train_sized(method, *data, few, scales)
    # Each error is taken as a share of the large network's on the same rows.
    lead = _held_out_error(compact) / (left_out[:held].mean() + 1e-300) / (1 - clear_margin(held))
    candidates = [(1.0, large), (lead, compact)]
    if fit.ridge < _SMALL_RIDGE and lead > 0.5:
        # Very smooth targets want weights too large for float32 from a unit on every row.
        middling = train_sized(LeastSquares(), *data, min(_MIDDLING, rows // 2), scales)
        candidates.append((_held_out_error(middling) / (left_out.mean() + 1e-300), middling))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _kernel_ridge(
    form: Form, z: Inputs, t: Targets, key: PRNGKeyArray, progress: bool
) -> KernelFit:
    return kernel_ridge(form.blank(len(z), jnp.ones(z.shape[1])), *shuffled(z, t, key), progress)


def _held_out_error(training: Training) -> float:
    return np.nanmin(np.hstack([training.validation_losses, np.inf]))
