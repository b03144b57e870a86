"""What all Hopfield dynamics share: outputs that spell a solution to a problem."""

import abc
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxneuro.core.arrays import as_real
from jaxneuro.problems import Problem, Search


class Network(Search):
    """Hopfield dynamics on a problem."""

    problem: Any
    steps_in_lanes: ClassVar[bool] = False
    """Whether `step` gives the same for many runs along one more trailing axis."""

    @abc.abstractmethod
    def output(self, state: Any) -> Array:
        """The neurons' outputs `v`."""

    def reading(self, state: Any) -> Array:
        """The outputs as a solution is read from them, with "on" above ½."""
        return self.output(state)

    def energy(self, state: Any) -> Float[Array, ""]:
        """The problem's energy at the state's outputs."""
        return self.problem.energy(self.output(state))

    def answer(self, state: Any) -> tuple[Array, Float[Array, ""], Bool[Array, ""]]:
        x, valid = self.problem.decode(self.reading(state))
        return x, self.problem.value(x).astype(self.problem.dtype), valid

    def level(self, state: Any) -> Float[Array, ""]:
        return self.energy(state)

    def repair(self, state: Any) -> tuple[Array, Float[Array, ""]]:
        x = self.problem.repair(self.reading(state))
        return x, self.problem.value(x).astype(self.problem.dtype)

    @property
    def takes_lanes(self) -> bool:
        # Asked of the class itself: one derived from ours may draw, stop, or mix its neurons.
        return self.problem.takes_lanes and vars(type(self)).get("steps_in_lanes", False)


def require_kind(method: Any, problem: Any, *kinds: type) -> None:
    """Refuse a problem that the method cannot work on."""
    if not isinstance(problem, kinds):
        raise ValueError(
            f"{type(method).__name__} needs a {' or a '.join(k.__name__ for k in kinds)}, not a "
            f"{type(problem).__name__}: leave method out, and minimize picks one."
        )


def as_inputs(problem: Problem, u: Any) -> Array:
    """Check that `u` holds one input for each of the problem's neurons."""
    u = jnp.asarray(as_real(u))
    if u.shape != problem.neurons:
        raise ValueError(
            f"The state has shape {u.shape}, but the network has {problem.neurons} neurons: "
            "start from network.init(key), and use jax.vmap for a batch."
        )
    return u
