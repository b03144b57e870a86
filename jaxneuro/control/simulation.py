"""Running a closed loop, with noise, and measuring its capture and hold."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Int, PRNGKeyArray

from jaxneuro.control.controller import Controller, custom
from jaxneuro.control.measuring import Loop, Noises, Simulation, simulated
from jaxneuro.control.observing import for_measurements
from jaxneuro.control.recorded import RecordedMap
from jaxneuro.core.arrays import (
    ArrayLike,
    Scalar,
    as_parameter,
    as_real,
    is_traced,
)
from jaxneuro.core.checks import require_count, require_finite, require_key, require_positive
from jaxneuro.core.draws import batchable, fold_in
from jaxneuro.execution import Job, run_batch, run_compiled, run_recorded
from jaxneuro.maps.adapters import MapLike, as_map


def simulate(
    map: MapLike,
    controller: Controller | Callable[[Array], ArrayLike] | None,
    x0: ArrayLike,
    steps: int,
    *,
    start: int | Int[Array, ""] = 0,
    observe: Callable[[Array], ArrayLike] | None = None,
    delay: int = 0,
    parameter: str | None = None,
    noise: Scalar | None = None,
    measurement_noise: Scalar | None = None,
    dither: Scalar | None = None,
    key: PRNGKeyArray | None = None,
    tolerance: Scalar | None = None,
    record: bool = True,
    dtype: DTypeLike = jnp.float64,
    progress: bool = False,
) -> Simulation:
    """Run a map under a controller.

    Args:
        map: The map.
        controller: A controller. A bare function of the state perturbs the `parameter`
            without a bound, and `None` leaves it alone; see `custom` for more.
        x0: The starting point, or one to a row for many loops at once.
        steps: Steps to take.
        start: The step at which the controller is switched on.
        observe: What the controller sees, as a JAX function of the state; by default, all of it.
        delay: Steps by which its measurements come late; see `delayed`.
        parameter: The one to perturb without a controller; by default, the map's first.
        noise: The standard deviation of Gaussian noise added to the state at each step.
        measurement_noise: That of noise added to what the controller sees.
        dither: Add a uniform random perturbation of at most this, to probe the map for `identify`.
        key: The source of the noise, and of a random map's steps.
        tolerance: The distance from the target that counts as captured. By default it is
            0.001, in the controller's `units`.
        record: Keep the states and perturbations; without them, memory is constant.
        dtype: The precision of the computation; the result has the caller's.
        progress: Show a progress bar.

    Returns:
        A `Simulation`, led by an axis of loops if `x0` has one.

    Example:
        >>> henon, target = jn.maps.OGYHenon(), [0.884, 0.884]
        >>> law = jn.control.ogy(henon, "a", target, max_perturbation=0.05)
        >>> run = jn.control.simulate(henon, law, [0.89, 0.88], 50)
        >>> round(float(run.state[0]), 3)
        0.884
    """
    require_key(key, optional=True)
    map, x0 = as_map(map, key), as_real(x0)
    if not isinstance(controller, Controller):
        names = map.names()
        if not names:
            raise ValueError("The map has no parameter to perturb: build it as Map(fn, a=...).")
        law = _idle if controller is None else controller
        controller = custom(law, parameter or names[0], max_perturbation=np.inf)
    elif parameter not in (None, controller.parameter):
        raise ValueError(f"The controller perturbs {controller.parameter!r}: leave parameter out.")
    if not isinstance(map, RecordedMap):
        controller = for_measurements(controller)
    map.get(controller.parameter)
    dim = map.dimension if controller.target is None or observe else controller.target.shape[-1]
    many = x0.ndim == 2 or (
        x0.ndim == 1 and dim == 1 and len(x0) > 1 and map.dimension in (None, 1)
    )
    require_finite("x0", x0)
    if dim not in (None, map.prepare(x0[0] if many else x0).size):
        raise ValueError(
            f"x0 has shape {x0.shape}, but the target has {dim} coordinates: if the "
            "controller sees only part of the state, pass observe=."
        )
    require_positive("tolerance", tolerance)
    noises = Noises(*(_amplitude(a, key) for a in (noise, measurement_noise, dither)))
    steps, tolerance = (
        require_count("steps", steps),
        None if tolerance is None else as_parameter(tolerance),
    )
    settings = (
        jnp.asarray(start, jnp.int32),
        tolerance,
        noises,
        observe,
        require_count("delay", delay),
    )

    def run(stored: np.dtype, loop: Loop, x0: Array) -> Simulation:
        kept = stored if record else None
        if not many:
            return run_compiled(simulated, loop, x0, key, steps, kept, progress)
        job = _Loops(loop, x0, batchable(key), steps, kept)
        return run_batch(job, len(x0), progress=progress, unit="loop", remedy="pass record=False")

    return run_recorded(run, Loop(map, controller, *settings), x0, dtype=dtype, like=x0)


def _idle(x: Array) -> float:
    return 0.0


def _amplitude(value: Scalar | None, key: PRNGKeyArray | None) -> Scalar | None:
    if value is None or (not is_traced(value) and value == 0):
        return None
    if key is None:
        raise ValueError("Noise and dither are random: pass key=jax.random.key(0).")
    return as_parameter(value)


class _Loops(Job):
    loop: Loop
    starts: Array
    key: PRNGKeyArray | None
    steps: int
    stored: np.dtype | None

    def one(self, index: Int[Array, ""]) -> Simulation:
        key = None if self.key is None else fold_in(self.key, index)
        return simulated(self.loop, self.starts[index], key, self.steps, self.stored, False)
