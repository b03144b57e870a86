"""What all Hopfield dynamics share: outputs that spell a solution to a problem."""

import abc
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PyTree

from jaxneuro.core.arrays import ArrayLike, as_real
from jaxneuro.problems import Encoding, Search


class Network(Search):
    """Hopfield dynamics on a problem."""

    problem: Any
    steps_in_lanes: ClassVar[bool] = False
    """Whether `step` gives the same for many runs along one more trailing axis."""

    @abc.abstractmethod
    def output(self, state: PyTree) -> Array:
        """The neurons' outputs `v`."""

    def reading(self, state: PyTree) -> Array:
        """The outputs as a solution is read from them, with "on" above ½."""
        return self.output(state)

    def energy(self, state: PyTree) -> Float[Array, ""]:
        """The problem's energy at the state's outputs."""
        return self.problem.energy(self.output(state))

    def expected_energy(self, state: PyTree) -> Float[Array, ""]:
        """The mean energy if each binary neuron were on with the probability of its output."""
        if (own_weights := self.problem.self_weights()) is None:
            return self.energy(state)
        v = jnp.clip(self.output(state), 0, 1)
        return self.problem.energy(v) - jnp.sum(own_weights.astype(v.dtype) * v * (1 - v)) / 2

    def answer(self, state: PyTree) -> tuple[Array, Float[Array, ""], Bool[Array, ""]]:
        x, valid = self.problem.decode(self.reading(state))
        return x, self.problem.value(x).astype(self.problem.dtype), valid

    def level(self, state: PyTree) -> Float[Array, ""]:
        return self.energy(state)

    def repair(self, state: PyTree) -> tuple[Array, Float[Array, ""]]:
        x = self.problem.repair(self.reading(state))
        return x, self.problem.value(x).astype(self.problem.dtype)

    @property
    def takes_lanes(self) -> bool:
        # Asked of the class itself: one derived from ours may draw, stop, or mix its neurons.
        return self.problem.takes_lanes and vars(type(self)).get("steps_in_lanes", False)


def as_inputs(problem: Encoding, u: ArrayLike) -> Array:
    """Check that `u` holds one input for each of the problem's neurons."""
    u = jnp.asarray(as_real(u))
    if u.shape != problem.neurons:
        raise ValueError(
            f"The state has shape {u.shape}, but the network has {problem.neurons} neurons: "
            "start from network.init(key), and use jax.vmap for a batch."
        )
    return u
