"""A controller that steers by an RBF network, and its training through the closed loop."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray
lazy import optax

from jaxneuro import rbf
from jaxneuro.control.controller import Memory, State
from jaxneuro.control.linear import OGY
from jaxneuro.control.targeting import Steering
from jaxneuro.core.arrays import cast
from jaxneuro.core.control_flow import scan, times
from jaxneuro.core.descent import Descent, Iterate, Slope
from jaxneuro.core.numerics import clip
from jaxneuro.core.system import StepNumber
from jaxneuro.rbf.scaling import Standardiser

_BATCH = 256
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
        x = times(_GUARD_STEPS, lambda x: self.following(x, jnp.zeros((), x.dtype)), x)
        return jnp.all((self.box[0] <= x) & (x <= self.box[1]))


def trained_network(
    linear: OGY,
    box: Array,
    sample: Array,
    key: PRNGKeyArray,
    units: int,
    horizon: int,
    steps: int,
    optimizer: optax.GradientTransformation | None,
    progress: bool,
) -> rbf.RBF:
    """The network whose kicks bring states of the `sample` nearest to the target."""
    # A few steps of the loop lose little to rounding, so the training can afford float32.
    linear, box, sample = cast(lax.stop_gradient((linear, box, sample)), jnp.float32)
    place_key, batch_key = jax.random.split(key)
    silent = jnp.zeros(len(sample), sample.dtype)
    net = rbf.fit(sample, silent, rbf.LeastSquares(1.0, overlap=1), key=place_key, units=units)
    net = net.replace(outputs=Standardiser.identity(1, sample.dtype))
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(0.1, steps))
    training = _Training(optimizer, linear.extended(Learnt, net=net, box=box), sample, horizon)
    run = training.descend(net.weights, steps, key=batch_key, progress=progress)
    return net.replace(weights=run.state.parameters)


class _Training(Descent):
    """Descends by the network's weights, along a gradient of unit length."""

    controller: Learnt
    sample: Float[Array, "steps dim"]
    horizon: int

    def slope(self, state: Iterate, step_number: StepNumber, key: PRNGKeyArray) -> Slope:  # type: ignore[override]
        starts = self.sample[jax.random.randint(key, (_BATCH,), 0, len(self.sample), jnp.int32)]
        slope = jax.grad(lambda w: jax.vmap(self._loss, (None, 0))(w, starts).mean())
        gradient = jnp.nan_to_num(slope(state.parameters))
        return Slope(gradient / (jnp.linalg.norm(gradient) + 1e-12))

    def _loss(self, weights: Array, x: State) -> Float[Array, ""]:
        controller = eqx.tree_at(lambda p: p.net.weights, self.controller, weights)
        low, high = controller.box
        wide = 2 * low - high, 2 * high - low

        def advance(x: State, _: None) -> tuple[State, Array]:
            x = clip(controller.following(x, controller.steer(x)), *wide)  # an escape stays finite
            return x, (1 + controller.miss(x) / 4) ** -0.5

        return -scan(advance, x, length=self.horizon, unroll=8)[1].mean()
