"""An RBF controller trained by differentiating through the closed loop."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxneuro import rbf
from jaxneuro.control.controller import Memory, State
from jaxneuro.control.ogy import OGY, in_float64, linear_law
from jaxneuro.control.targeting import Steering
from jaxneuro.core.arrays import Scalar, cast, is_traced
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.core.driver import drive
from jaxneuro.core.system import System
from jaxneuro.maps import trajectory
from jaxneuro.rbf.scaling import Standardiser

_SAMPLE_STEPS, _BATCH = 20_000, 256
_GUARD_STEPS = 10
_TRYING, _RESTING = 32, 8


class Learnt(Steering):
    """`p = bound · tanh(net(x))` on the way, and OGY near the target.

    Two guards stand round the network. A kick that the model shows leaving the attractor's box
    is withheld. And after 32 steps without capture it rests for 8, so that it cannot trap the
    state on a cycle of its own making.

    Attributes:
        net: The network.
        box: The lower and upper corners of a box round the attractor.
    """

    net: rbf.RBF
    box: Float[Array, "2 dim"]

    def start(self, x: State) -> Memory:
        return jnp.zeros(1, x.dtype)

    def steer(self, x: State) -> Float[Array, ""]:
        """The perturbation before the guards."""
        kick = self.max_perturbation * jnp.tanh(self.net(x))
        return jnp.where(self.captured(x), self.feedback(x)[0], kick)

    def decide(self, x: State, memory: Memory) -> tuple[Float[Array, ""], Memory]:
        p, captured = self.steer(x), self.captured(x)
        allowed = captured | ((memory[0] < _TRYING) & self._stays(self.following(x, p)))
        waited = jnp.where(captured | (memory + 1 >= _TRYING + _RESTING), 0, memory + 1)
        return jnp.where(allowed, p, 0), waited

    def _stays(self, x: State) -> Bool[Array, ""]:
        # A loop: written out, XLA would recompute each step for every use of its result.
        x = lax.fori_loop(
            0, _GUARD_STEPS, lambda _, x: self.following(x, jnp.zeros((), x.dtype)), x
        )
        return jnp.all((self.box[0] <= x) & (x <= self.box[1]))


def learn(
    map: Any,
    parameter: str,
    target: Any,
    *,
    max_perturbation: Scalar,
    key: PRNGKeyArray,
    x0: Any = None,
    units: int = 200,
    horizon: int = 6,
    steps: int = 2000,
    optimizer: Any = None,
    progress: bool = False,
) -> Learnt:
    """`ogy`, with an RBF network that has learnt to steer towards the target.

    Args:
        map: The map.
        parameter: The name of the parameter to perturb.
        target: As for `ogy`.
        max_perturbation: The bound on the perturbation.
        key: The source of all randomness.
        x0: A point that leads to the attractor; by default, one beside the target.
        units: The network's size.
        horizon: Steps of the loop to differentiate through. Gradients through chaos grow
            exponentially, so a longer one soon does worse.
        steps: Steps of the optimiser.
        optimizer: Any optax optimiser; by default Adam, with a cosine decay.
        progress: Show a progress bar.
    """
    require_key(key)
    linear = linear_law(map, parameter, target, max_perturbation)
    units, horizon = require_count("units", units, 1), require_count("horizon", horizon, 1)
    steps = require_count("steps", steps, 1)

    def build(linear: OGY) -> Learnt:
        assert linear.target is not None and linear.units is not None
        beside = linear.target[0] + 1e-4 * jnp.minimum(linear.radii[0], 1) * linear.units
        run = trajectory(linear.map, beside if x0 is None else x0, _SAMPLE_STEPS, burn_in=200)
        if not is_traced(run) and not run.ok:
            raise ValueError(
                "The orbit to learn from escaped: pass an x0 that leads to the attractor."
            )
        sample = run.trace.reshape(_SAMPLE_STEPS, -1)
        margin = 0.02 * jnp.ptp(sample, axis=0)
        box = jnp.stack([sample.min(axis=0) - margin, sample.max(axis=0) + margin])
        net = _trained(linear, box, sample, key, units, horizon, steps, optimizer, progress)
        return linear.extended(Learnt, net=cast(net, sample.dtype), box=box)

    return in_float64(build, linear)


@eqx.filter_jit
def _trained(
    linear: OGY,
    box: Array,
    sample: Array,
    key: PRNGKeyArray,
    units: int,
    horizon: int,
    steps: int,
    optimizer: Any,
    progress: bool,
) -> rbf.RBF:
    # A few steps of the loop lose little to rounding, so the training can afford float32.
    linear, box, sample = cast(lax.stop_gradient((linear, box, sample)), jnp.float32)
    place_key, batch_key = jax.random.split(key)
    silent = jnp.zeros(len(sample), sample.dtype)
    net = rbf.fit(sample, silent, rbf.LeastSquares(1.0, overlap=1), key=place_key, units=units)
    net = net.replace(outputs=Standardiser.identity(1, sample.dtype))
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(0.1, steps))
    school = _School(linear.extended(Learnt, net=net, box=box), sample, optimizer, horizon)
    start = net.weights, optimizer.init(net.weights)
    return net.replace(
        weights=drive(school, start, steps, key=batch_key, progress=progress).state[0]
    )


class _School(System):
    """One step of the optimiser on the network's weights."""

    pupil: Learnt
    sample: Float[Array, "steps dim"]
    optimizer: Any
    horizon: int

    def step(self, state: tuple[Array, Any], key: PRNGKeyArray) -> tuple[Array, Any]:
        weights, memory = state
        starts = self.sample[jax.random.randint(key, (_BATCH,), 0, len(self.sample), jnp.int32)]
        slope = jax.grad(lambda w: jax.vmap(self._loss, (None, 0))(w, starts).mean())(weights)
        slope = jnp.nan_to_num(slope)
        updates, memory = self.optimizer.update(
            slope / (jnp.linalg.norm(slope) + 1e-12), memory, weights
        )
        return (weights + updates).astype(weights.dtype), memory

    def _loss(self, weights: Array, x: State) -> Float[Array, ""]:
        pupil = eqx.tree_at(lambda p: p.net.weights, self.pupil, weights)
        wide = pupil.box + jnp.array([[-1], [1]], x.dtype) * (pupil.box[1] - pupil.box[0])

        def advance(x: State, _: None) -> tuple[State, Array]:
            x = jnp.clip(pupil.following(x, pupil.steer(x)), *wide)  # an escape must stay finite
            return x, (1 + pupil.miss(x) / 4) ** -0.5

        return -lax.scan(advance, x, length=self.horizon)[1].mean()
