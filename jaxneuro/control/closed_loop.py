"""A map under control, as a map in its own right."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxneuro.control.controller import Controller, perturbed
from jaxneuro.core.arrays import ArrayLike, cast
from jaxneuro.core.system import Needs
from jaxneuro.maps import DiscreteMap
from jaxneuro.maps.adapters import as_unclocked_map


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

    map: DiscreteMap = eqx.field(converter=as_unclocked_map)
    controller: Controller

    def start(self, x0: ArrayLike) -> Array:
        """The loop's state when the map is at `x0`."""
        x = jnp.ravel(jnp.asarray(self.map.prepare(x0)))
        return jnp.concatenate([x, cast(self.controller, x.dtype).start(x)])

    def apply(self, state: Array, **given: Array) -> Array:
        flat = state.ravel()
        x, memory = jnp.split(flat, [len(flat) - len(self.controller.start(flat))])
        p, memory = self.controller.act(x, memory)
        return jnp.concatenate(
            [perturbed(self.map, self.controller.parameter, p, x, **given), memory]
        )

    @property
    def needs(self) -> Needs:
        return self.map.needs

    costly_step = property(lambda self: self.map.costly_step)  # type: ignore[assignment]
    precision = property(lambda self: self.map.precision)

    def get(self, name: str) -> PyTree:
        return super().get(name) if name.startswith(("map.", "controller.")) else self.map.get(name)

    @property
    def parameters(self) -> dict[str, PyTree]:
        return self.map.parameters
