"""Second-order dynamics with walls, as in simulated bifurcation."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro.core.arrays import Scalar, optional_parameter, parameter, rounded_size, trailing
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.core.draws import uniform
from jaxneuro.core.numerics import clip
from jaxneuro.hopfield.activations import Activation
from jaxneuro.hopfield.network import Network
from jaxneuro.hopfield.spins import Spins
from jaxneuro.problems import Method, Quadratic
from jaxneuro.problems.sparse import SparseMatrix

_LONGEST_STEP = 1.1
_STIFFEST = 1.6  # dt × the fastest frequency; a linear network would turn unstable at 2
_STEEPEST = 30.0
_MOST_LOPSIDED = 8.0  # as in a dense cut
_LARGE = 20_000  # variables


class Momentum(Method[Quadratic]):
    """Each neuron is a ball between walls at ±1, on a spring that slackens over the run.

        y <- y + dt (-(1 - t / steps) x + coupling · force(v)),   x <- x + dt y

    A ball that meets a wall stops there. For quadratic problems.

    After the ballistic simulated bifurcation of Goto and others (2021).

    Args:
        activation: From `x` to `v`; such as `Fourier(mu0=0.2)`. By default it is a ramp whose
            steepness each run draws anew: gentle ramps suit dense problems, steep ones sparse.
        dt: The step; by default as long as the matrix's spectrum allows.
        coupling: The strength of the forces, as a multiple of that at which order sets in.

    Example:
        >>> path = jn.problems.max_cut([(0, 1), (1, 2)])
        >>> float(jn.trials(path, jn.hopfield.Momentum(), key=key, runs=4).value.min())
        -2.0
    """

    activation: Activation | None = None
    dt: Scalar | None = optional_parameter()
    coupling: Scalar = parameter(0.8)

    def __check_init__(self) -> None:
        require_scalars(dt=self.dt, coupling=self.coupling)
        require_positive("dt", self.dt)

    def system(self, problem: Quadratic, steps: int | None = None) -> MomentumNetwork:
        self.require_kind(problem, Quadratic)
        steps = self.default_steps(problem) if steps is None else steps
        return MomentumNetwork(problem, self, Spins(problem), max(steps, 1))

    def default_steps(self, problem: Quadratic) -> int:
        self.require_kind(problem, Quadratic)
        size, weights = problem.neurons[0], problem.weights
        degree = weights.width if isinstance(weights, SparseMatrix) else size
        most = min(200 + 10 * size, max(100_000 // (12 + degree), 1000), max(10**8 // size, 500))
        return rounded_size(most)  # which divides into equal blocks, so a step is compiled once

    def default_restarts(self, problem: Quadratic) -> int:
        # Two cores then have 32 runs each, which vectorise better than 16.
        return 64 if problem.neurons[0] <= _LARGE else 32

    def before_polish(self, problem: Quadratic) -> tuple[int, int]:
        if problem.polish_branches:
            return 200, 2
        return super().before_polish(problem)  # on a large problem it is as quick as annealing


class Motion(NamedTuple):
    """Positions, velocities, how much of the run has passed, and the ramp's steepness."""

    x: Array
    y: Array
    time: Float[Array, ""]
    steepness: Float[Array, ""]


class MomentumNetwork(Network):
    """`Momentum` on a problem."""

    method: Momentum
    spins: Spins
    steps: int = eqx.field(static=True)
    steps_in_lanes = True

    def init(self, key: PRNGKeyArray) -> Motion:
        start_key, steepness_key = jax.random.split(key)
        x, y = uniform(start_key, (2, *self.problem.neurons), self.problem.dtype, -0.1, 0.1)
        draw = uniform(steepness_key, (), x.dtype)
        # Mostly steep where the spectrum is even, and mostly gentle where it is lopsided.
        share = (draw + 1e-6) ** (self._lopsidedness**2 / 4) / self._lopsidedness
        return Motion(x, y, jnp.zeros((), x.dtype), _STEEPEST**share)

    def step(self, state: Motion) -> Motion:
        x, y, time, steepness = (trailing(part, state.x) for part in state)
        strength = jnp.asarray(self.method.coupling, x.dtype) / self.spins.attraction
        # Such a mode feels the ramp's whole slope, and would swing the network from wall to wall.
        slope = jnp.minimum(steepness * (1 + time**2), jnp.maximum(self._lopsidedness / 2, 1))
        stable = jnp.minimum(
            _LONGEST_STEP, _STIFFEST / jnp.sqrt(1 + strength * slope * self.spins.repulsion)
        )
        # A penalty's mode is so stiff that even a stable step leaves it swinging through the walls.
        stable *= jnp.clip(_MOST_LOPSIDED / self._lopsidedness, 0.4, 1)
        dt = stable if self.method.dt is None else jnp.asarray(self.method.dt, x.dtype)
        y = y + dt * (strength * self.spins.force(self.output(state)) - (1 - time) * x)
        x = x + dt * y
        y = jnp.where(jnp.abs(x) > 1, 0, y)
        return Motion(clip(x, -1, 1), y, state.time + 1 / self.steps, state.steepness)

    @property
    def _lopsidedness(self) -> Array:
        """Large where one repelled mode stands far out, as in a dense cut."""
        return jnp.maximum(self.spins.repulsion / self.spins.attraction, 1)

    def output(self, state: Motion) -> Array:
        x, activation = state.x, self.method.activation
        if activation is not None:
            return activation(x).astype(x.dtype)
        return clip(0.5 + trailing(0.5 * state.steepness * (1 + state.time**2), x) * x, 0, 1)
