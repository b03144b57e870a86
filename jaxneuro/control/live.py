"""A controller that is run one step at a time, as beside an apparatus."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from jaxneuro.control.controller import Controller, Memory
from jaxneuro.control.observing import for_measurements
from jaxneuro.core.arrays import ArrayLike, as_real, cast, on_device
from jaxneuro.core.checks import require_finite


class Live:
    """Takes each measurement as it comes, and returns the perturbation to apply.

    It keeps the controller's memory, and computes in float64. Code is compiled at the first call;
    `reset` after a dummy one if that must not wait.

    Args:
        controller: Any controller.

    Example:
        >>> law = jn.control.ogy(jn.maps.OGYHenon(), "a", [0.884, 0.884], max_perturbation=0.05)
        >>> round(jn.control.Live(law)([0.89, 0.88]), 4)
        0.0129
    """

    def __init__(self, controller: Controller) -> None:
        with jax.enable_x64(True):
            own = cast(on_device(for_measurements(controller)), np.float64)
        arrays, rest = eqx.partition(own, eqx.is_array)
        self._controller, (self._arrays, structure) = own, jax.tree.flatten(arrays)

        def act(arrays: list, x: Array, memory: Memory, last: Array) -> tuple[Array, Memory]:
            own = eqx.combine(jax.tree.unflatten(structure, arrays), rest)
            return own.act(x, own.applied(last, memory))

        self._act = jax.jit(act)
        self.reset()

    def reset(self) -> None:
        """Forget all measurements so far."""
        self._memory: Memory | None = None
        self._last = 0.0

    def __call__(self, measurement: ArrayLike, applied: float | None = None) -> float:
        """Return the perturbation for this step.

        Args:
            measurement: The newest one.
            applied: The perturbation of the step before, if it was not the one returned.
        """
        x, target = np.asarray(as_real(measurement), float).ravel(), self._controller.target
        require_finite("measurement", x, "apply no perturbation, and reset()")
        if target is not None and x.size != target.shape[1]:
            raise ValueError(f"The controller takes {target.shape[1]} number(s), not {x.size}.")
        last = np.float64(self._last if applied is None else applied)
        with jax.enable_x64(True):
            if self._memory is None:
                self._memory = self._controller.start(on_device(x))  # type: ignore[arg-type]
            p, self._memory = self._act(self._arrays, x, self._memory, last)
            self._last = float(p)
        return self._last
