"""Mean-field annealing: each neuron holds a probability, and the temperature falls."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxneuro.core.arrays import Scalar, cast, parameter, trailing
from jaxneuro.core.checks import require_positive, require_scalars
from jaxneuro.core.control_flow import scan
from jaxneuro.core.draws import normal
from jaxneuro.core.numerics import argmin
from jaxneuro.hopfield.activations import Activation, Sigmoid
from jaxneuro.hopfield.annealing import Annealing, softassign
from jaxneuro.hopfield.constrained import ConstrainedField
from jaxneuro.hopfield.matching import MatchingField
from jaxneuro.hopfield.network import Network
from jaxneuro.hopfield.spins import Spins
from jaxneuro.problems import TSP, Assignment, Constrained, Method, Problem, Quadratic
from jaxneuro.problems.kinds import is_of_kind

_LOOP_PENALTY = 0.3, 4.0  # first and last
_SELF_AMPLIFICATION = 0.6
_JITTER = 0.02  # breaks ties, and sets the runs apart
_RESTARTS: dict[type, Callable] = {
    TSP: lambda tour: 4 if tour.cities <= 300 else 2,
    Quadratic: lambda _: 16,
    Constrained: lambda _: 16,
    Assignment: lambda _: 8,
}


class MeanField(Method):
    """Anneal from `hot` to `cold`, in units set by the problem.

    For a tour, `V[x, y]` is the probability that city `y` follows city `x`, normalised over rows
    and columns (softassign). An edge is penalised by the chance that following it leads back to
    its start without passing city 0, which keeps loops from closing early. For a quadratic
    problem, `v = activation(force / temperature)`. Constraints shift each group's forces until
    its sum is right, and price the other rows. An assignment is a softassign of its own forces.

    After Peterson and Söderberg (1989), with the softassign of Gold and Rangarajan (1996).

    Args:
        hot: The first temperature.
        cold: The last.
        activation: For bits; softassign leaves no room for one.

    Example:
        >>> path = jn.problems.max_cut([(0, 1), (1, 2)])
        >>> float(jn.trials(path, jn.hopfield.MeanField(), key=key, runs=4).value.min())
        -2.0
    """

    hot: Scalar = parameter(0.7)
    cold: Scalar = parameter(0.02)
    activation: Activation = eqx.field(default_factory=Sigmoid)

    def __check_init__(self) -> None:
        require_scalars(hot=self.hot, cold=self.cold)
        require_positive("hot", self.hot)
        require_positive("cold", self.cold)

    def system(self, problem: Problem, steps: int | None = None) -> Network:
        field: PyTree = self.choose(
            problem,
            {
                TSP: EdgeField.on,
                Quadratic: BitField.on,
                Constrained: ConstrainedField.on,
                Assignment: MatchingField.on,
            },
        )
        return field(problem, self, max(self.default_steps(problem) if steps is None else steps, 1))

    def default_steps(self, problem: Problem) -> int:
        return 600

    def default_restarts(self, problem: Problem) -> int:
        return self.choose(problem, _RESTARTS)(problem)

    def before_polish(self, problem: Problem) -> tuple[int, int]:
        if not problem.polish_branches:
            return super().before_polish(problem)
        return 30 if is_of_kind(problem, TSP) else 200, 2


class Bits(NamedTuple):
    """The smoothed forces, and how much of the run has passed."""

    u: Array
    time: Float[Array, ""]


class BitField(Annealing):
    """`MeanField` on a quadratic problem."""

    spins: Spins
    steps_in_lanes = True

    @classmethod
    def on(cls, problem: Quadratic, method: MeanField, steps: int) -> Network:
        return cls(problem, method, steps, Spins(problem))

    def init(self, key: PRNGKeyArray) -> Bits:
        u = normal(key, self.problem.neurons, self.problem.dtype)
        return Bits(u, jnp.zeros((), u.dtype))

    def step(self, state: Bits) -> Bits:
        # Any faster, and the most repelled mode would flip back and forth.
        stiffness = self.spins.repulsion / (
            2 * self.spins.attraction * self.temperature(state.time)
        )
        rate = jnp.maximum(1 / (1 + stiffness), 0.05)
        force = self.spins.force(self.output(state)) / self.spins.attraction
        return Bits(
            state.u + trailing(rate, force) * (force - state.u), state.time + 1 / self.steps
        )

    def output(self, state: Bits) -> Array:
        temperature = trailing(self.temperature(state.time), state.u)
        return self.method.activation(state.u / temperature).astype(state.u.dtype)


class Edges(NamedTuple):
    """The edges' inputs and probabilities, each city's price of entry, the time, and a noise."""

    u: Float[Array, "cities cities"]
    v: Float[Array, "cities cities"]
    prices: Float[Array, " cities"]
    time: Float[Array, ""]
    jitter: Float[Array, "cities cities"]


class EdgeField(Annealing):
    """`MeanField` on a tour. Its outputs are edges, and its energy is their expected length."""

    costs: Float[Array, "cities cities"]
    lateness: float = eqx.field(default=1.0, static=True)  # how far the push to one tour grows

    @classmethod
    def on(cls, problem: TSP, method: MeanField, steps: int) -> Network:
        distances = jnp.asarray(problem.capped(), problem.dtype)
        allowed = problem.ceiling is None or distances < cast(problem.ceiling, distances.dtype)
        return cls(problem, method, steps, _in_local_units(distances, allowed))

    def init(self, key: PRNGKeyArray) -> Edges:
        n, zeros = self.problem.cities, jnp.zeros_like(self.costs)
        jitter = _JITTER * normal(key, (n, n), zeros.dtype)
        return Edges(
            zeros,
            self._allowed().astype(zeros.dtype) / max(n - 1, 1),
            zeros[0],
            zeros[0, 0],
            jitter,
        )

    def step(self, state: Edges) -> Edges:
        u, v, prices, time, jitter = state
        temperature, (first, last) = self.temperature(time), _LOOP_PENALTY
        penalty = first * (last / first) ** (self.lateness * jnp.minimum(time, 1))
        force = (
            jitter
            - self.costs
            + penalty * _log_chance_of_no_loop(v)
            + _SELF_AMPLIFICATION * self.lateness * time * v
        )
        u += jnp.minimum(2 * (temperature / penalty) ** 0.7, 1) * (force - u)

        logits = jnp.where(self._allowed(), (u + prices[None]) / temperature, -jnp.inf)
        v, scales = softassign(logits)
        prices += temperature * scales
        return Edges(u, v, prices - prices.mean(), time + 1 / self.steps, jitter)

    def output(self, state: Edges) -> Array:
        return state.v

    def energy(self, state: Edges) -> Float[Array, ""]:
        return jnp.sum(state.v * jnp.asarray(self.problem.capped(), state.v.dtype))

    expected_energy = energy

    def answer(self, state: Edges) -> tuple[Array, Float[Array, ""], Bool[Array, ""]]:
        successors = argmin(-state.v, 1)
        start, cities = jnp.int32(0), len(successors)
        _, tour = scan(lambda city, _: (successors[city], city), start, length=cities)
        value = self.problem.value(tour).astype(state.v.dtype)
        return tour, value, jnp.isfinite(value) & jnp.all(state.v[tour, jnp.roll(tour, -1)] > 0.5)

    def repair(self, state: Edges) -> tuple[Int[Array, " cities"], Float[Array, ""]]:
        """Follow the likeliest edge to a city not yet visited or, failing that, the shortest."""
        likely = jnp.where(state.v > 1e-3, state.v, -1 - jnp.abs(self.costs))

        def follow(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
            city, unused = carry[0], carry[1].at[carry[0]].set(False)
            return (argmin(jnp.where(unused, -likely[city], jnp.inf)), unused), city

        start = jnp.int32(0), jnp.ones(len(likely), bool)
        tour = scan(follow, start, length=len(likely))[1]
        return tour, self.problem.value(tour).astype(state.v.dtype)

    def _allowed(self) -> Bool[Array, "cities cities"]:
        return ~jnp.eye(len(self.costs), dtype=bool) | (len(self.costs) == 1)


def _in_local_units(distances: Array, allowed: Array | bool) -> Array:
    """Distances beyond the shortest, as multiples of a typical one between near neighbours."""
    stays = jnp.eye(len(distances), dtype=bool)
    shortest = jnp.where(stays, distances.max(), distances).min()
    distances = jnp.where(stays, 0, distances - shortest)
    apart = jnp.where(allowed & (distances > 0), distances, jnp.inf)
    nearest = -lax.top_k(-apart, min(4, len(distances)))[0]
    found = jnp.isfinite(nearest)
    unit = jnp.where(found, nearest, 0).sum() / jnp.maximum(found.sum(dtype=nearest.dtype), 1)
    return distances / jnp.where(unit > 0, unit, 1)


def _log_chance_of_no_loop(v: Array) -> Array:
    """For each edge x → y, that a walk from y along `v` reaches city 0 before it reaches x."""
    away = jnp.ones_like(v[:1]).at[0, 0].set(0)
    visits = jnp.linalg.inv(jnp.eye(len(v), dtype=v.dtype) - (1 - 1e-5) * v * away)
    returns = (visits / jnp.diagonal(visits)[None]).T * (away * away.T)
    return jnp.log(jnp.clip(1 - returns, 1e-3, 1))
