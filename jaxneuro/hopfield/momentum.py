"""Second-order dynamics with walls, as in simulated bifurcation."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, optional_parameter, parameter
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.hopfield.activations import Activation
from jaxneuro.hopfield.network import Network, require_kind
from jaxneuro.hopfield.spins import Spins
from jaxneuro.problems import Method, Quadratic


class Momentum(Method):
    """Each neuron is a ball between walls at ±1, on a spring that slackens over the run.

        y <- y + dt (-(1 - t / steps) x + coupling · force(v)),   x <- x + dt y

    A ball that meets a wall stops there. For quadratic problems.

    Args:
        activation: From `x` to `v`; by default a hard step. A steep smooth one, such as
            `Fourier(mu0=0.05)`, makes the run differentiable.
        dt: The step; by default as long as the matrix's spectrum allows.
        coupling: The strength of the forces, as a multiple of that at which order sets in.
    """

    activation: Activation | None = None
    dt: Scalar | None = optional_parameter()
    coupling: Scalar = parameter(1.0)

    def __check_init__(self) -> None:
        require_scalars(dt=self.dt, coupling=self.coupling)
        require_positive("dt", self.dt)

    def system(self, problem: Any, steps: int | None = None) -> "MomentumNetwork":
        require_kind(self, problem, Quadratic)
        steps = self.default_steps(problem) if steps is None else steps
        return MomentumNetwork(problem, self, Spins(problem), max(steps, 1))

    def default_steps(self, problem: Any) -> int:
        size = problem.neurons[0]
        return min(200 + 10 * size, 3000, max(10**8 // size, 500))

    def default_restarts(self, problem: Any) -> int:
        return 32


class Motion(NamedTuple):
    """Positions, velocities, and how much of the run has passed."""

    x: Array
    y: Array
    time: Float[Array, ""]


class MomentumNetwork(Network):
    """`Momentum` on a problem."""

    method: Momentum
    spins: Spins
    steps: int = eqx.field(static=True)

    def init(self, key: PRNGKeyArray) -> Motion:
        x, y = jax.random.uniform(key, (2, *self.problem.neurons), self.problem.dtype, -0.1, 0.1)
        return Motion(x, y, jnp.zeros((), x.dtype))

    def step(self, state: Motion) -> Motion:
        x, y, time = state
        strength = jnp.asarray(self.method.coupling, x.dtype) / self.spins.attraction
        stable = jnp.minimum(float(__import__("os").environ.get("DM",1.25)), float(__import__("os").environ.get("DS",1.8)) / jnp.sqrt(1 + strength * self.spins.repulsion))
        dt = stable if self.method.dt is None else jnp.asarray(self.method.dt, x.dtype)
        y = y + dt * (strength * self.spins.force(self.output(state)) - (1 - time) * x)
        x = x + dt * y
        return Motion(jnp.clip(x, -1, 1), jnp.where(jnp.abs(x) > 1, 0, y), time + 1 / self.steps)

    def output(self, state: Motion) -> Array:
        x, activation = state.x, self.method.activation
        return (x > 0 if activation is None else activation(x)).astype(x.dtype)
