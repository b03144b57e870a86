"""A map under control, as a map in its own right."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxneuro.control.controller import Controller, perturbed
from jaxneuro.core.arrays import ArrayLike, cast
from jaxneuro.maps import DiscreteMap
from jaxneuro.maps.map import as_map


class ClosedLoop(DiscreteMap):
    """A map under control, as a map: for `lyapunov_spectrum`, `bifurcation_diagram` and the rest.

    Its state is the map's, followed by the controller's memory if it has one; `start` builds it.

    Args:
        map: The map.
        controller: Its controller.

    Example:
        >>> push = jn.control.custom(lambda x: -1.0, "r", max_perturbation=1)
        >>> float(jn.control.ClosedLoop(jn.maps.Logistic(r=4), push).step(0.5))
        0.75
    """

    map: DiscreteMap = eqx.field(converter=as_map)
    controller: Controller

    def start(self, x0: ArrayLike) -> Array:
        """The loop's state when the map is at `x0`."""
        x = jnp.ravel(jnp.asarray(self.map.prepare(x0)))
        return jnp.concatenate([x, cast(self.controller, x.dtype).start(x)])

    def apply(self, state: Array) -> Array:
        flat = state.ravel()
        x, memory = jnp.split(flat, [len(flat) - len(self.controller.start(flat))])
        p, memory = self.controller.act(x, memory)
        return jnp.concatenate([perturbed(self.map, self.controller.parameter, p, x), memory])

    @property
    def parameters(self) -> dict[str, PyTree]:
        return self.map.parameters
