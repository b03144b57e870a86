"""SACPSO-RBF: a swarm chooses a network's size, centres and widths."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxneuro import swarm
from jaxneuro.core.arrays import is_traced, select, widen
from jaxneuro.core.checks import require_choice, require_count
from jaxneuro.core.draws import uniform
from jaxneuro.core.driver import run_steps
from jaxneuro.core.result import status_where
from jaxneuro.problems import Box
from jaxneuro.rbf.gradient import Gradient
from jaxneuro.rbf.kernels import squared_distances
from jaxneuro.rbf.lms import LMS
from jaxneuro.rbf.method import (
    FitMethod,
    Inputs,
    RowWeights,
    Targets,
    Training,
    mean_square_error,
)
from jaxneuro.rbf.network import RBF
from jaxneuro.rbf.ridge import solve
from jaxneuro.rbf.rows import sample_rows

_MOST_ROWS = 1024  # in a particle's fitness
_NARROWEST, _WIDEST = 0.1, 30.0  # times the typical distance from the data's centre
_ROWS_TIMES_STEPS = 200_000


class Swarm(FitMethod):
    """Each particle holds an on/off bit, a centre and a width for every unit.

    Output weights are solved for each particle, and the whole swarm is evaluated as one batch.
    `units` is the size limit; the network is pruned to the units that are on, except under `jit`
    or `vmap`, where the others stay with a weight of 0.

    From Zhang, Tian and Han (2015).

    Args:
        method: The swarm; by default `SACPSO(particles=30)`.
        steps: Its rounds; by default 2,500, or fewer with many rows or with LMS weights.
        fitness: `"loo"` is the leave-one-out error, raised for every number that the swarm
            chose. `"training"` is the paper's training error, which overfits.
        weights: `"ridge"` solves them; `"lms"` learns them as the paper does, and goes with
            `fitness="training"`.
        refine: Finish the winner by gradient descent, if that improves its fitness.

    Example:
        >>> x = np.linspace(0, 3, 40)
        >>> net = jn.rbf.fit(x, x**2, jn.rbf.Swarm(steps=50), key=key, units=10)
        >>> round(float(net(2.0)))
        4
    """

    method: swarm.Swarm = eqx.field(default_factory=lambda: swarm.SACPSO(particles=30))
    steps: int | None = eqx.field(default=None, static=True)
    fitness: str = eqx.field(default="loo", static=True)
    weights: str = eqx.field(default="ridge", static=True)
    refine: bool = eqx.field(default=False, static=True)

    def __check_init__(self) -> None:
        require_count("steps", 1 if self.steps is None else self.steps, 1)
        require_choice("fitness", self.fitness, ("loo", "training"))
        require_choice("weights", self.weights, ("ridge", "lms"))
        if self.weights == "lms" and self.fitness == "loo":
            raise ValueError(
                "LMS weights have no leave-one-out error: pass fitness='training' too."
            )

    def default_units(self, rows: int, dim: int, outputs: int) -> int:
        """The paper's √(inputs + outputs) + m, at its largest m."""
        return round(math.sqrt(dim + outputs)) + 10

    def train(
        self,
        net: RBF,
        z: Inputs,
        t: Targets,
        key: PRNGKeyArray,
        progress: bool,
        w: RowWeights = None,
    ) -> Training:
        if net.normalised:
            raise ValueError(
                "A normalised network's units cannot be switched off: use another method."
            )
        row_key, start_key, swarm_key, fit_key = jax.random.split(key, 4)
        few = lax.stop_gradient(sample_rows(row_key, _MOST_ROWS, z, t, w))
        few_z = few[0]
        box = Box(
            lambda particle: self._judge(*_decode(net, particle), few, fit_key)[1],
            *_bounds(net, few_z),
        )
        start = _starts(net, few_z, self.method.batch_size(len(box.lower)), start_key)
        affordable = _ROWS_TIMES_STEPS // (len(few_z) * (10 if self.weights == "lms" else 1))
        steps = int(self.steps or min(max(affordable, 100), 2500))
        state = self.method.init(box, key=swarm_key, steps=steps, start=start)
        run = run_steps(
            self.method.system(box, steps), state, steps, record=True, progress=progress
        )
        net, gates = _decode(net, run.state.x)
        best = self._judge(net, gates, (z, t, w), fit_key)
        if self.refine:
            moved = Gradient(validation=0.0).descend(net, z, t, w, fit_key, gates).net
            refined = self._judge(moved, gates, (z, t, w), fit_key)
            best = select(refined[1] < best[1], refined, best)
        unseen = jnp.full_like(run.trace, jnp.nan)
        return Training(best[0], run.trace, unseen, status=status_where(jnp.isfinite(best[1])))

    def finish(self, net: RBF) -> RBF:
        if is_traced(net):
            return net
        on = np.flatnonzero(np.reshape(net.weights, (net.units, -1)).any(axis=1))
        kept = on if len(on) else np.arange(1)
        parts = {
            name: np.asarray(getattr(net, name))[kept] for name in ("centres", "widths", "weights")
        }
        return net.replace(**jax.device_put(parts))

    def _judge(
        self, net: RBF, gates: Array, data: tuple[Inputs, Targets, RowWeights], key: PRNGKeyArray
    ) -> tuple[RBF, Float[Array, ""]]:
        """The network with its weights, and its fitness."""
        if self.weights == "lms":
            net = LMS(epochs=30).teach(net, *data, key, gates).net
            fitness = mean_square_error(
                net.replace(weights=net.weights * widen(gates, net.weights)), *data
            )
        elif self.fitness == "training":
            net, fitness, _, _ = solve(net, *data, 1e-10, gates=gates)
        else:
            net, _, left_out, _ = solve(net, *data, gates=gates)
            # Leaving a row out does not unchoose the centres and widths, so they are paid for.
            chosen = gates.sum() * (net.dimension + 1)
            price = 1 + 3 * jnp.minimum(left_out, 1)  # dearer where there is noise to chase
            fitness = left_out * jnp.exp(price * chosen / data[1].size)
        return net.replace(weights=net.weights * widen(gates, net.weights)), fitness


def _decode(net: RBF, particle: Array) -> tuple[RBF, Array]:
    table = particle.reshape(net.units, -1)
    gates = (table[:, 0] > 0.5).astype(particle.dtype)
    return net.replace(widths=jnp.exp(table[:, 1]), centres=table[:, 2:]), gates


def _bounds(net: RBF, z: Inputs) -> tuple[Array, Array]:
    radius = math.sqrt(net.dimension)
    lower = jnp.hstack([0.0, math.log(_NARROWEST * radius), z.min(axis=0)])
    upper = jnp.hstack([1.0, math.log(_WIDEST * radius), z.max(axis=0)])
    return jnp.tile(lower, net.units), jnp.tile(upper, net.units)


def _starts(net: RBF, z: Inputs, particles: int, key: PRNGKeyArray) -> Array:
    """The paper's: centres are random samples, and σ = their largest distance / √(2 units)."""
    row_key, bit_key = jax.random.split(key)
    centres = z[jax.random.randint(row_key, (particles, net.units), 0, len(z), jnp.int32)]
    largest = jax.vmap(lambda c: squared_distances(c, c).max())(centres)
    log_widths = jnp.log(largest / (2 * net.units) + 1e-12)[:, None, None] / 2
    bits = uniform(bit_key, (particles, net.units, 1), z.dtype)
    table = jnp.concatenate([bits, jnp.broadcast_to(log_widths, bits.shape), centres], axis=2)
    return table.reshape(particles, -1)
