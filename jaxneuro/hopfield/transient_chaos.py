"""Chaotic simulated annealing (Chen and Aihara, 1995)."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, cast, optional_parameter, parameter, trailing
from jaxneuro.core.checks import require_scalars
from jaxneuro.core.draws import uniform
from jaxneuro.hopfield.activations import Activation, Sigmoid
from jaxneuro.hopfield.network import Network
from jaxneuro.hopfield.spins import Spins
from jaxneuro.problems import TSP, Method, Problem, Quadratic

_QUADRATIC_GAIN = 1.7  # makes the default `gain`, which is the one for tours, suit spins too


class TransientChaos(Method):
    """Each neuron inhibits itself, which makes the network chaotic until the inhibition fades.

        y <- k y + gain · drive(v) - z (v - bias),   v = activation(y),   z <- (1 - beta) z

    For tours of up to a few dozen cities, and for quadratic problems.

    From Chen and Aihara (1995).

    Args:
        activation: By default `Sigmoid(mu0=0.004)`; a `Fourier` should be as steep.
        k: The share of its input that a neuron keeps.
        gain: The weight of the problem.
        bias: The output at which the inhibition vanishes; 0.65 for a tour, and else 0.5.
        z0: The first inhibition.
        beta: The share of it lost in each step.

    Example:
        >>> path = jn.problems.max_cut([(0, 1), (1, 2)])
        >>> float(jn.trials(path, jn.hopfield.TransientChaos(), key=key, runs=4).value.min())
        -2.0
    """

    activation: Activation = eqx.field(default_factory=lambda: Sigmoid(mu0=0.004))
    k: Scalar = parameter(0.9)
    gain: Scalar = parameter(0.015)
    bias: Scalar | None = optional_parameter()
    z0: Scalar = parameter(0.08)
    beta: Scalar = parameter(0.001)

    def __check_init__(self) -> None:
        require_scalars(k=self.k, gain=self.gain, bias=self.bias, z0=self.z0, beta=self.beta)

    def system(self, problem: Problem, steps: int | None = None) -> ChaoticNetwork:
        spins = self.choose(problem, {TSP: lambda _: None, Quadratic: Spins})(problem)
        return ChaoticNetwork(problem, self, spins)

    def default_steps(self, problem: Problem) -> int:
        return 3000


class Inhibited(NamedTuple):
    """The neurons' inputs, and the strength of their self-inhibition."""

    y: Array
    z: Float[Array, ""]


class ChaoticNetwork(Network):
    """`TransientChaos` on a problem."""

    method: TransientChaos
    spins: Spins | None
    steps_in_lanes = True

    def init(self, key: PRNGKeyArray) -> Inhibited:
        y = uniform(key, self.problem.neurons, self.problem.dtype, -1, 1)
        return Inhibited(y, jnp.asarray(self.method.z0, y.dtype))

    def step(self, state: Inhibited) -> Inhibited:
        (y, z), v, own = state, self.output(state), cast(self.method, state.y.dtype)
        bias = own.bias if own.bias is not None else 0.5 if self.spins else 0.65
        y = own.k * y + own.gain * self._force(v) - trailing(z, v) * (v - bias)
        return Inhibited(y, (1 - own.beta) * z)

    def output(self, state: Inhibited) -> Array:
        return self.method.activation(state.y).astype(state.y.dtype)

    def reading(self, state: Inhibited) -> Array:
        v = self.output(state)
        return v if self.spins else v - v.mean() + 0.5  # in a tour, "on" is above the mean

    def _force(self, v: Array) -> Array:
        if self.spins:
            return _QUADRATIC_GAIN * self.spins.force(v) / self.spins.repulsion
        A, B, D = cast((self.problem.A, self.problem.B, self.problem.D), v.dtype)
        elsewhere, others = v.sum(axis=1, keepdims=True) - v, v.sum(axis=0, keepdims=True) - v
        return (A + B) / 2 - A * elsewhere - B * others - D * self.problem.distance_around(v)
