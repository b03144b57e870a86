"""`learn`: a controller trained by differentiating through the closed loop."""

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray
lazy import optax

from jaxneuro.control.linear import OGY
from jaxneuro.control.ogy import in_float64, linear_law
from jaxneuro.control.recorded import RecordedMap
from jaxneuro.control.steering_network import Learnt, trained_network
from jaxneuro.core.arrays import ArrayLike, Scalar, cast, is_traced
from jaxneuro.core.checks import require_count, require_key
from jaxneuro.execution import run_compiled
from jaxneuro.maps import Orbit, trajectory
from jaxneuro.maps.adapters import MapLike

_SAMPLE_STEPS = 20_000


def learn(
    map: MapLike,
    parameter: str,
    target: Orbit | ArrayLike,
    *,
    max_perturbation: Scalar,
    key: PRNGKeyArray,
    x0: ArrayLike | None = None,
    units: int = 200,
    horizon: int = 6,
    steps: int = 2000,
    optimizer: optax.GradientTransformation | None = None,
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

    Returns:
        A `Learnt` controller.

    Example:
        >>> henon, target = jn.maps.OGYHenon(), [0.884, 0.884]
        >>> brief = {"units": 20, "steps": 10}
        >>> jn.control.learn(henon, "a", target, max_perturbation=0.05, key=key, **brief).net.units
        20
    """
    require_key(key)
    linear = linear_law(map, parameter, target, max_perturbation)
    units, horizon = require_count("units", units, 1), require_count("horizon", horizon, 1)
    steps = require_count("steps", steps, 1)

    def build(linear: OGY) -> Learnt:
        assert linear.map is not None and linear.target is not None and linear.units is not None
        beside = linear.target[0] + 1e-4 * jnp.minimum(linear.radii[0], 1) * linear.units
        run = trajectory(linear.map, beside if x0 is None else x0, _SAMPLE_STEPS, burn_in=200)
        if not is_traced(run) and not run.ok:
            raise ValueError(
                "The orbit to learn from escaped: pass an x0 that leads to the attractor."
            )
        sample = run.trace.reshape(_SAMPLE_STEPS, -1)
        if isinstance(linear.map, RecordedMap):
            sample = linear.map.with_kicks(sample, linear.max_perturbation)
        margin = 0.02 * jnp.ptp(sample, axis=0)
        box = jnp.stack([sample.min(axis=0) - margin, sample.max(axis=0) + margin])
        settings = units, horizon, steps, optimizer, progress
        net = run_compiled(trained_network, linear, box, sample, key, *settings)
        return linear.extended(Learnt, net=cast(net, sample.dtype), box=box)

    return in_float64(build, linear)
