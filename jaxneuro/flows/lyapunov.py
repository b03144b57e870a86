"""Lyapunov exponents of a flow."""

from typing import Any

import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxneuro.core.arrays import ArrayLike, Scalar, as_parameter
from jaxneuro.execution import run_compiled, run_in_precision
from jaxneuro.flows.flow import FlowLike, as_flow
from jaxneuro.flows.integration import Integrator
from jaxneuro.flows.sections import MOST_STEPS
from jaxneuro.flows.spectra import spectrum
from jaxneuro.flows.trajectory import require_times
from jaxneuro.maps.spectra import Spectrum, exponent_count


def lyapunov_spectrum(
    flow: FlowLike,
    x0: ArrayLike,
    duration: Scalar = 10_000.0,
    *,
    burn_in: Scalar | None = None,
    count: int | None = None,
    tolerance: float = 1e-5,
    max_steps: int = MOST_STEPS,
    solver: Any = None,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Spectrum:
    """The average rates at which a flow stretches and shrinks.

    Tangent vectors follow `dv/dt = J v`, and are orthonormalised after each step of the
    integrator: the method of Benettin and others (1980).

    Args:
        flow: The flow.
        x0: The starting point, at the time 0.
        duration: The time to average over.
        burn_in: The time to run first; by default a twentieth of the duration.
        count: How many exponents to compute, from the largest; by default, all.
        tolerance: As for `sampled`. It also bounds the relative error of each vector.
        max_steps: The most steps to a twentieth of the duration.
        solver: As for `sampled`.
        dtype: The precision of the computation; the result has the caller's.
        progress: Show a progress bar.

    Returns:
        A `Spectrum`, with the `exponents` in nats a unit of time, and their standard `error`.

    Example:
        >>> spectrum = jn.flows.lyapunov_spectrum(jn.flows.Lorenz(), [1, 1, 1])
        >>> [abs(round(float(x), 1)) for x in spectrum.exponents]
        [0.9, 0.0, 14.6]
    """
    require_times(duration, burn_in)
    flow = as_flow(flow)
    x0, duration = flow.prepare(x0), as_parameter(duration)
    times = duration, as_parameter(duration / 20 if burn_in is None else burn_in)
    arguments = Integrator(tolerance, max_steps, solver), flow, x0, *times
    options = exponent_count(count, x0), progress
    return run_in_precision(run_compiled, spectrum, *arguments, *options, dtype=dtype, like=x0)
