"""The Hopfield network on any box, with no step to choose."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxneuro.core.arrays import is_traced
from jaxneuro.hopfield.activations import Activation, Sigmoid
from jaxneuro.hopfield.network import Network
from jaxneuro.problems import Box, Method

_LONGEST_STRIDE = 0.5
_WIDEST_IN_FLOAT32 = 2000.0  # its outputs then mark points 1e-4 apart


class Adaptive(Method[Box]):
    """du/dt = -dE/dv, with the outputs stretched over the box and a stride for each neuron.

    A stride grows while the drive keeps its sign and halves when that flips, so the scale of the
    function plays no part. Each run is a local descent from a start anywhere in the box.

    The rule for the strides is that of Rprop (Riedmiller and Braun, 1993).

    Args:
        activation: Any elementwise function of `u` that spans about (0, 1).

    Example:
        >>> bool(jn.minimize(jn.problems.sphere(2), jn.hopfield.Adaptive(), key=key).value < 1e-6)
        True
    """

    activation: Activation = eqx.field(default_factory=Sigmoid)

    def system(self, problem: Box, steps: int | None = None) -> AdaptiveNetwork:
        self.require_kind(problem, Box)
        return AdaptiveNetwork(
            Box(problem.fn, problem.lower, problem.upper) if problem.direct else problem, self
        )

    def works_in_float64(self, problem: Box) -> bool:
        self.require_kind(problem, Box)
        if problem.searched_in_float64 or is_traced((problem.lower, problem.upper)):
            return problem.searched_in_float64
        return bool(np.subtract(problem.upper, problem.lower).max() > _WIDEST_IN_FLOAT32)

    def default_restarts(self, problem: Box) -> int:
        return 64


class Striding(NamedTuple):
    """The inputs, each one's stride, and the way that it last moved."""

    u: Array
    stride: Array
    heading: Array


class AdaptiveNetwork(Network):
    """`Adaptive` on a problem."""

    method: Adaptive

    def init(self, key: PRNGKeyArray) -> Striding:
        u = jax.random.logistic(key, self.problem.neurons, self.problem.dtype)
        return Striding(u, jnp.full_like(u, 0.05), jnp.zeros_like(u))

    def step(self, state: Striding) -> Striding:
        heading = jnp.sign(self.problem.drive(self.output(state)))
        flipped = heading * state.heading < 0
        stride = jnp.clip(state.stride * jnp.where(flipped, 0.5, 1.2), 1e-14, _LONGEST_STRIDE)
        largest = 36 if state.u.dtype == jnp.float64 else 18  # where the outputs saturate
        u = jnp.clip(state.u + stride * heading, -largest, largest)
        return Striding(u, stride.astype(u.dtype), heading)

    def output(self, state: Striding) -> Array:
        return self.method.activation(state.u).astype(state.u.dtype)
